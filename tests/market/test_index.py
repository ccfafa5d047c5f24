"""The index against a plain sort of the catalog."""

from math import inf

from hypothesis import given
from hypothesis import strategies as st

from fleetfit.market.index import OfferIndex
from fleetfit.model.machine import Machine
from fleetfit.model.need import Need

FIGURE = st.integers(1, 3)
OFFERS = st.lists(st.tuples(FIGURE, FIGURE, st.none() | st.integers(0, 4), st.booleans()))


@given(OFFERS, FIGURE, FIGURE, st.booleans())
def test_candidates_come_by_price_and_then_in_the_catalogs_order(rows, cpu, memory, preemptible):
    offers = [
        Machine(name=str(n), cpu_millis=c, memory_bytes=m, price_nanos=price, spot=spot)
        for n, (c, m, price, spot) in enumerate(rows)
    ]
    fitting = (
        offer
        for offer in offers
        if offer.cpu_millis >= cpu and offer.memory_bytes >= memory and offer.spot <= preemptible
    )
    need = Need(cpu_millis=cpu, memory_bytes=memory, preemptible=preemptible)
    assert list(OfferIndex(offers, lambda offer: offer).candidates([need])) == sorted(
        fitting, key=lambda offer: inf if offer.price_nanos is None else offer.price_nanos
    )
