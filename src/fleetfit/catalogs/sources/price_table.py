"""A CSV of names and prices, such as a site's own rates, for types described elsewhere."""

from functools import cache

from fleetfit.catalogs.sources import table
from fleetfit.catalogs.sources.hardware import guess_provider
from fleetfit.catalogs.sources.listing import Listing
from fleetfit.model.errors import Invalid
from fleetfit.model.units import quoted
from fleetfit.text.figures import decimal_mark, plain_figure
from fleetfit.text.files import SourceFile
from fleetfit.text.header import find_header

_NAMES = ("instance_type", "name", "type")
_PRICES = ("usd_per_hour", "price_per_hour", "hourly_price", "price")


def _column(choices: tuple[str, ...], names: set[str]) -> str | None:
    return next((choice for choice in choices if table.column_key(choice) in names), None)


def _is_header(names: set[str]) -> bool:
    return bool(_column(_NAMES, names) and _column(_PRICES, names))


def recognises(file: SourceFile) -> bool:
    if table.find_header(file, _is_header) is None:
        return False
    own = find_header(file)
    return not (own and own.is_ours)


def read(file: SourceFile, provider: str | None) -> Listing:
    header = table.find_header(file, _is_header)
    assert header
    columns = [_column(choices, set(header.names)) or "" for choices in (_NAMES, _PRICES)]
    listing = Listing(file.name, provider)
    with table.rows(file, header, columns, ("spot_price",)) as rows:
        mark = decimal_mark({cell for row in rows for cell in row[1:]})
    plain = cache(lambda cell: plain_figure("price", cell, "", mark, header.delimiter))
    with table.rows(file, header, columns, ("spot_price", "region", "currency")) as rows:
        for name, price, spot_price, region, currency in rows:
            if currency.upper() not in ("", "USD", "$"):
                raise Invalid(f"the currency is {quoted(currency)}; convert it to US dollars")
            listing.add_prices(name, region or None, plain(price), plain(spot_price))
    _keep_cheapest(listing)
    listing.provider = guess_provider((price.name for price in listing.prices), provider, file.name)
    return listing


def _keep_cheapest(listing: Listing) -> None:
    """Two prices for one offer may mean a column that is not read, such as a term or a system."""
    distinct = sorted(dict.fromkeys(listing.prices), key=lambda price: -price.nanos)
    listing.prices = list({(p.name.lower(), p.region, p.spot): p for p in distinct}.values())
    if dearer := len(distinct) - len(listing.prices):
        listing.left_out["dearer than another for the same type and region"] += dearer
