"""`pricing.yml` of the Google Cloud Pricing and Cost Calculator. Its prices include GPUs."""

import datetime
from collections import defaultdict
from collections.abc import Iterator

from fleetfit.catalogs.sources.hardware import cloud_type, parse_cards
from fleetfit.catalogs.sources.listing import NO_SPECIFICATION, Listing
from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.units import parse_count
from fleetfit.text.files import SourceFile

_MAX_DEPTH = 20
_NOT_CARDS = {"cpu", "ram", "local-ssd", "type", "bandwidth"}
_CARD_NAMES = {"rtx6000": "RTX PRO 6000"}  # not the Turing card of that name
_GPU_FAMILIES = ("a2-", "a3-", "a4", "g2-", "g4-")


def recognises(file: SourceFile) -> bool:
    return "\ncompute:\n" in file.text and "\nabout:\n" in "\n" + file.text[:1000]


def read(file: SourceFile, provider: str | None) -> Listing:
    listing = Listing(file.name, "gcp")
    facts: dict[str, dict[str, str]] = defaultdict(dict)
    costs: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    where = "about.timestamp"
    try:
        for path, value in _values(file):
            match path:
                case ["about", "timestamp"]:
                    seconds = parse_count(value, 2**33)
                    moment = datetime.datetime.fromtimestamp(seconds, datetime.UTC)
                    listing.date = moment.date().isoformat()
                case ["compute", "instance", name, key]:
                    facts[name][key] = value
                case ["compute", "instance", name, "cost", region, key]:
                    costs[name, region][key] = value
        for name, stated in facts.items():
            where = name
            _add_type(listing, name, stated)
        for (name, region), cost in costs.items():
            where = f"{name} in {region}"
            if not name.startswith("custom-"):  # examples of custom machines, not types
                listing.add_prices(name, region, cost.get("hour", ""), cost.get("hour_spot", ""))
    except Invalid as error:
        if error.source:
            raise
        raise Invalid(f"{where}: {error.message}", Source(file.name)) from None
    return listing


def _add_type(listing: Listing, name: str, stated: dict[str, str]) -> None:
    if "cpu" not in stated or "ram" not in stated:
        listing.left_out[NO_SPECIFICATION] += 1
        return
    cards = None
    if name.startswith(_GPU_FAMILIES) and (keys := sorted(stated.keys() - _NOT_CARDS)):
        cards = parse_cards(_CARD_NAMES.get(keys[0], keys[0].upper()), stated[keys[0]], None)
    listing.types.append(cloud_type("gcp", name, stated["cpu"], stated["ram"], cards))


def _values(file: SourceFile) -> Iterator[tuple[list[str], str]]:
    """Each scalar with its path of keys. Events spare building a tree of 140,000 lines."""
    import yaml

    path: list[str] = []
    key: str | None = None
    try:
        for event in yaml.parse(file.text, yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent) and key is None:
                key = event.value
                continue
            if isinstance(event, yaml.ScalarEvent):
                yield [*path[1:], key or ""], event.value
            elif isinstance(event, yaml.CollectionStartEvent):
                path.append(key or "")
                if len(path) > _MAX_DEPTH:
                    raise Invalid(f"nested over {_MAX_DEPTH} deep", Source(file.name))
            elif isinstance(event, yaml.CollectionEndEvent):
                path.pop()
            key = None
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise Invalid(f"not valid YAML: {cause}", Source(file.name)) from None
