"""What one published file says, before it is joined to the others."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from fleetfit.model.errors import Invalid
from fleetfit.model.machine import Machine
from fleetfit.model.notes import Reason
from fleetfit.model.units import MAX_PRICE_NANOS, NANOS, parse_number, quoted, within

NO_PRICE = "with no usable price"
NO_SPECIFICATION = "with no specification"
_NOT_A_PRICE = ("", "-", "na", "n/a", "n/a*", "nan", "none", "null")


class Price(NamedTuple):
    """One price of a list that does not describe the types."""

    name: str
    region: str | None
    spot: bool
    nanos: int


@dataclass
class Listing:
    name: str  # of the file
    provider: str | None
    date: str | None = None
    offers: list[Machine] = field(default_factory=list)  # described and priced; at most one zone
    types: list[Machine] = field(default_factory=list)  # described only
    prices: list[Price] = field(default_factory=list)  # priced only
    zones: list[tuple[str, str, str]] = field(default_factory=list)  # type, region, zone
    left_out: Counter[str] = field(default_factory=Counter)  # rows, by reason
    doubt: Reason | None = None  # what is known to be wrong with its own prices
    assumption: str | None = None

    def add_prices(
        self, name: str, region: str | None, on_demand: str = "", spot: str = ""
    ) -> None:
        """One row of a price list, which is counted if neither price is usable."""
        prices = (False, feed_price(on_demand)), (True, feed_price(spot))
        usable = [Price(name, region, is_spot, nanos) for is_spot, nanos in prices if nanos]
        self.prices += usable
        if not usable:
            self.left_out[NO_PRICE] += 1


@lru_cache(maxsize=65536)
def feed_price(text: str) -> int | None:
    """Nano-dollars, or None for the ways in which feeds say "unknown", zero among them."""
    if text.strip().lower() in _NOT_A_PRICE:
        return None
    try:
        dollars = parse_number(text.strip().removeprefix("$"))
    except Invalid:
        raise Invalid(f"{quoted(text)} is not a price; write USD an hour like 0.526") from None
    # To the nearest, since feeds are made with floats: 0.30000000000000004 is 0.3.
    return within(max(0, round(dollars * NANOS)), MAX_PRICE_NANOS, text) or None
