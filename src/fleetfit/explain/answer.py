"""The words for what `pick` and `plan` assume and warn of."""

WORDS = {
    "any-gpu": "states no GPU model or size; assumed any",
    "gpu-came-to": "states no GPU model or size; assumed any, which came to {cards:or}",
    "selector-not-applied": "{selector:foreign}",
    "no-zones": "the catalog lists no zones; check that the type is sold in this one",
    "other-region": (
        "your nodes are in {homes:list}, but the machines are priced in {region}, from where they "
        "may not be able to join them (--region)"
    ),
    "unknown-gpu": "no GPU model is called {model:quoted}; did you mean {meant}?",
    "daemon-runs-nowhere": "runs once on every machine that it matches, and none here does",
    "compute-only": "The total is compute only: no volumes, traffic or control plane's fee.",
    "dearer": "{type} fits, but costs {extra:hourly} an hour more than {best}",
    "passed-over": "passed over {types}, which would fit, as the catalog gives no price",
    "is-the-pick": "{type} is the pick",
    "no-price": "{type} fits, but has no price, and {best} comes before it",
    "loses-tie": "{type} fits at the same price, and {best} wins the tie",
    "any-card": "any one card",
    "any-cards": "any {count} cards of one machine",
    "named-card": "names device id {ids:list}; taken as {cards}",
    "named-card-shared": "names device id {ids:list}; taken as {cards}, shared by {copies} copies",
    "unpriced-types": "left out {count:#type} of the catalog with no price",
}
