"""The words for what catalogs assume and warn of."""

WORDS = {
    "unknown-gpu-model": "--gpu-model {model:quoted} matches no type{hint}",
    "no-spot-prices": "this catalog has no spot prices; `fleetfit catalog update` fetches them",
    "old-prices": "prices are over {stale_days} days old{advice}",
    "one-provider": "only AWS has prices here; `fleetfit catalog update gcp azure` adds others",
    "one-region": "only {regions} has prices here; `fleetfit catalog update` adds the others",
    "discount": "{percent}% off the on-demand price of {glob} ({count:#type})",
    "undated": "{name} states no date; taking {date}, when it was last changed",
    "source-assumption": "{remark}",
    "source-doubt": "{doubt}",
    "unpriced": (
        "{origin}: it has no prices; add a second --catalog with columns instance_type and "
        "usd_per_hour"
    ),
    "rows-left-out": "{origin}: left out {counts}",
    "no-such-type": "{flag} {glob:quoted} matches no type{hint}",
}
