"""`index.json`, the feed behind AWS's on-demand pricing page: one file for each region."""

import re

from msgspec import Struct, field

from fleetfit.catalogs.sources.listing import Listing
from fleetfit.catalogs.sources.table import decode, is_json_with
from fleetfit.model.errors import Invalid
from fleetfit.model.units import quoted
from fleetfit.text.files import SourceFile

# The feed says "US East (Ohio)", and never us-east-2.
_REGIONS = {
    "N. Virginia": "us-east-1",
    "Ohio": "us-east-2",
    "N. California": "us-west-1",
    "Oregon": "us-west-2",
    "US-East": "us-gov-east-1",
    "US": "us-gov-west-1",
    "US-West": "us-gov-west-1",
    "Cape Town": "af-south-1",
    "Hong Kong": "ap-east-1",
    "Taipei": "ap-east-2",
    "Tokyo": "ap-northeast-1",
    "Seoul": "ap-northeast-2",
    "Osaka": "ap-northeast-3",
    "Mumbai": "ap-south-1",
    "Hyderabad": "ap-south-2",
    "Singapore": "ap-southeast-1",
    "Sydney": "ap-southeast-2",
    "Jakarta": "ap-southeast-3",
    "Melbourne": "ap-southeast-4",
    "Malaysia": "ap-southeast-5",
    "New Zealand": "ap-southeast-6",
    "Thailand": "ap-southeast-7",
    "Canada (Central)": "ca-central-1",
    "Calgary": "ca-west-1",
    "Frankfurt": "eu-central-1",
    "Zurich": "eu-central-2",
    "Stockholm": "eu-north-1",
    "Milan": "eu-south-1",
    "Spain": "eu-south-2",
    "Ireland": "eu-west-1",
    "London": "eu-west-2",
    "Paris": "eu-west-3",
    "Tel Aviv": "il-central-1",
    "UAE": "me-central-1",
    "Bahrain": "me-south-1",
    "Mexico (Central)": "mx-central-1",
    "Sao Paulo": "sa-east-1",
}


class _Row(Struct):
    price: str
    name: str = field(name="Instance Type")
    system: str = field(name="Operating System", default="Linux")


class _Manifest(Struct):
    published: str = field(name="hawkFilePublicationDate", default="")
    currency: str = field(name="currencyCode", default="USD")


class _Feed(Struct):
    regions: dict[str, dict[str, _Row]]
    manifest: _Manifest = field(default_factory=_Manifest)


def recognises(file: SourceFile) -> bool:
    return is_json_with(file, "Instance Type")


def read(file: SourceFile, provider: str | None) -> Listing:
    feed = decode(file, _Feed, "AWS's on-demand feed")
    if feed.manifest.currency != "USD":
        raise Invalid(f"its prices are in {quoted(feed.manifest.currency)}; use the USD feed")
    day = re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", feed.manifest.published)
    listing = Listing(file.name, "aws", day[0] if day else None)
    for location, rows in feed.regions.items():
        region = region_code(location)
        for row in rows.values():
            if row.system == "Linux":
                listing.add_prices(row.name, region, row.price)
    return listing


def region_code(location: str) -> str:
    city = location.partition("(")[2].removesuffix(")")
    if code := _REGIONS.get(location) or _REGIONS.get(city):
        return code
    raise Invalid(
        f"{quoted(location)} is not a known AWS region; "
        "give its prices as a CSV of instance_type, usd_per_hour and region"
    )
