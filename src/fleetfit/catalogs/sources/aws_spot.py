"""`spot.json`, the feed behind AWS's spot pricing page: one price for each type and region."""

from msgspec import Struct

from fleetfit.catalogs.sources.listing import Listing
from fleetfit.catalogs.sources.table import decode, is_json_with
from fleetfit.text.files import SourceFile


class _Column(Struct):
    name: str
    prices: dict[str, str]


class _Size(Struct, rename="camel"):
    size: str
    value_columns: list[_Column]


class _Family(Struct):
    sizes: list[_Size]


class _Region(Struct, rename="camel"):
    region: str
    instance_types: list[_Family]


class _Config(Struct):
    regions: list[_Region]


class _Feed(Struct):
    config: _Config


def recognises(file: SourceFile) -> bool:
    return is_json_with(file, "valueColumns")


def read(file: SourceFile, provider: str | None) -> Listing:
    listing = Listing(file.name, "aws")
    for region in decode(file, _Feed, "AWS's spot feed").config.regions:
        for size in (size for family in region.instance_types for size in family.sizes):
            linux = (c.prices.get("USD", "") for c in size.value_columns if c.name == "linux")
            listing.add_prices(size.size, region.region, spot=next(linux, ""))
    return listing
