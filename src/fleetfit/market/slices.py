"""MIG slices on rented machines, where price lists show whole cards only."""

from msgspec.structs import replace

from fleetfit.explain import make_note
from fleetfit.match.sizing import Sized
from fleetfit.model.devices import MIG, DeviceRequest
from fleetfit.model.need import Unit

# A card has 7 compute parts and 8 memory parts. A slice takes the larger of its two shares, which
# admits only layouts that the card supports.
_PROFILES = {
    "A100-40GB": "1g.5gb:142 1g.10gb:250 2g.10gb:285 3g.20gb:500 4g.20gb:571 7g.40gb:1000",
    "A100-80GB|H100-80GB": (
        "1g.10gb:142 1g.20gb:250 2g.20gb:285 3g.40gb:500 4g.40gb:571 7g.80gb:1000"
    ),
    "H100-94GB": "1g.12gb:142 1g.24gb:250 2g.24gb:285 3g.47gb:500 4g.47gb:571 7g.94gb:1000",
    "H200": "1g.18gb:142 1g.35gb:250 2g.35gb:285 3g.71gb:500 4g.71gb:571 7g.141gb:1000",
    "B200": "1g.23gb:142 1g.45gb:250 2g.45gb:285 3g.90gb:500 4g.90gb:571 7g.180gb:1000",
    "A30": "1g.6gb:250 2g.12gb:500 4g.24gb:1000",
}
# 1g.10gb exists on two sizes of A100; the later row, where it is a seventh, stands.
_SHARES = {
    profile: DeviceRequest(name="nvidia/gpu", share_millis=int(share), models=(*cards.split("|"),))
    for cards, row in _PROFILES.items()
    for profile, share in (entry.split(":") for entry in row.split())
}


def wants_slices(sized: Sized) -> bool:
    return any(request.type == MIG for unit in sized.units for request in unit.need.devices)


def slices_as_shares(sized: Sized) -> Sized:
    """Ask for each slice as a share of a card that can be cut into it."""
    units, notes = [], []
    for unit in sized.units:
        requests: list[DeviceRequest] = []
        for request in unit.need.devices:
            share = _SHARES.get(request.model) if request.type == MIG else None
            requests += [share] * request.count if share else [request]
            if share:
                notes.append(
                    make_note(
                        "market.slice-as-share",
                        unit.name,
                        unit.source,
                        profile=request.model,
                        share=share,
                    )
                )
        units.append(Unit(replace(unit.need, devices=tuple(requests)), unit.count, unit.members))
    return sized._replace(units=tuple(units), assumptions=(*sized.assumptions, *notes))
