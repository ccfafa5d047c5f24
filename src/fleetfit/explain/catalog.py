"""The words for what catalogs assume and warn of."""

WORDS = {
    "unknown-gpu-model": "--gpu-model {model:quoted} matches no type{hint}",
    "no-spot-prices": "this catalog has no spot prices; `fleetfit catalog update` fetches them",
    "old-prices": "prices are over {stale_days} days old{advice}",
    "one-provider": "only AWS has prices here; `fleetfit catalog update gcp azure` adds others",
    "one-region": "only {regions} has prices here; `fleetfit catalog update` adds the others",
    "discount": "{percent}% off the on-demand price of {glob} ({count:#type})",
    "undated": "{name} states no date; taking {date}, when it was last changed",
    "source-assumption": "{remark}",  # a stored catalog keeps its assumptions as sentences
    "skypilot-gcp": (
        "SkyPilot's Google Cloud prices can be far off for A2, A3 and shared-core types; `fleetfit "
        "catalog update gcp` corrects them"
    ),
    "unpriced": (
        "{origin}: it has no prices; add a second --catalog with columns instance_type and "
        "usd_per_hour"
    ),
    "rows-left-out": "{origin}: left out {counts}",
    "no-such-type": "--type {glob:quoted} matches no type{hint}",
    "none-to-exclude": "--exclude {glob:quoted} matches no type{hint}",
    "none-to-discount": "--discount {glob:quoted} matches no type{hint}",
    "see-list": "; `fleetfit catalog list` shows the names",
    "empty": "the catalog is empty: {cause}",
    "all-excluded": "--exclude leaves no type",
    "bad-discount": (
        "--discount {text:quoted} is not GLOB=PERCENT, with a percentage from 0 to 100; write it "
        "like 'm7i.*=28'"
    ),
}
