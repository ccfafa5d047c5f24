"""Google prices GPUs apart from machines. This joins them to the hosts that can carry them.

The pairings and limits are those of https://cloud.google.com/compute/docs/gpus.
"""

import re
from collections import defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from fleetfit.catalogs.sources.hardware import Cards, with_cards
from fleetfit.catalogs.sources.listing import Listing
from fleetfit.explain import because
from fleetfit.model.machine import Machine
from fleetfit.model.units import GIB, WHOLE

ATTACHED = "+"  # as in n1-standard-4+1xT4

_BUILT_IN_CARDS = {
    "a2-highgpu": "A100",
    "a2-megagpu": "A100",
    "a2-ultragpu": "A100-80GB",
    "a3-edgegpu": "H100",
    "a3-highgpu": "H100",
    "a3-megagpu": "H100-MEGA",
    "a3-ultragpu": "H200",
    "a4-highgpu": "B200",
    "a4x-highgpu": "GB200",
    "g2-standard": "L4",
    "g4-standard": "RTXPRO6000",
}
_G_SERIES_COUNTS = {
    **{f"g2-standard-{vcpus}": 1 for vcpus in (4, 8, 12, 16, 32)},
    **{f"g2-standard-{12 * count}": count for count in (2, 4, 8)},
    **{f"g4-standard-{48 * count}": count for count in (1, 2, 4, 8)},
}
# The most vCPUs and GiB of an N1 host, for each number of cards.
_N1_LIMITS = {
    "T4": {1: (48, 312), 2: (48, 312), 4: (96, 624)},
    "P4": {1: (24, 156), 2: (48, 312), 4: (96, 624)},
    "P100": {1: (16, 104), 2: (32, 208), 4: (64, 208)},  # four allow more in most zones
    "V100": {1: (12, 78), 2: (24, 156), 4: (48, 312), 8: (96, 624)},
}


class Extra(NamedTuple):
    """The price of some cards in one zone, without a host."""

    cards: Cards
    region: str
    zones: tuple[str, ...]
    spot: bool
    nanos: int


def attached_name(host: str, cards: Cards) -> str:
    return f"{host}{ATTACHED}{cards.number}x{cards.model}"


def attach(listing: Listing, extras: list[Extra]) -> None:
    """Price each GPU machine with its cards, and offer N1 hosts with each card that they take."""
    on_sale = defaultdict(list)
    for extra in extras:
        if not extra.cards.model.startswith("tpu"):
            on_sale[extra.region or None, extra.zones, extra.spot].append(extra)
    tpus = {(e.cards, e.zones) for e in extras if e.cards.model.startswith("tpu")}
    listing.left_out["for TPUs"] += len(tpus)

    hosts, listing.offers = listing.offers, []
    bare = set()
    for host in hosts:
        here = on_sale[host.region, host.zones, host.spot]
        model = _BUILT_IN_CARDS.get("-".join(host.name.split("-")[:2]))
        if host.name.endswith("-tpu"):
            continue
        if model and not host.devices:
            count = _built_in_count(host.name)
            fitting = (e for e in here if e.cards.model == model and int(e.cards.number) == count)
            if found := next(fitting, None):
                listing.offers.append(_joined(host, found, host.name))
            else:
                bare.add((host.name, host.zones))
            continue
        listing.offers.append(host)
        if host.name.startswith(("n1-standard", "n1-high")) and not host.devices:
            listing.offers += (
                _joined(host, extra, attached_name(host.name, extra.cards))
                for extra in here
                if _takes(host, extra.cards)
            )
    listing.left_out["for GPU machines whose cards have no price"] += len(bare)
    listing.doubt = because("catalog.skypilot-gcp")


def _built_in_count(name: str) -> int | None:
    counted = re.search(r"-([0-9]{1,2})g\b", name)
    return int(counted[1]) if counted else _G_SERIES_COUNTS.get(name)


def _takes(host: Machine, cards: Cards) -> bool:
    vcpus, gibs = _N1_LIMITS.get(cards.model, {}).get(int(cards.number), (0, 0))
    return host.cpu_millis <= vcpus * WHOLE and host.memory_bytes <= gibs * GIB


def _joined(host: Machine, extra: Extra, name: str) -> Machine:
    price = (host.price_nanos or 0) + extra.nanos
    return replace(with_cards(host, extra.cards), name=name, price_nanos=price)
