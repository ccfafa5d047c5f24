"""Which types join their cards with NVLink, and which have a fast network. No price list says."""

import re
from fractions import Fraction
from functools import lru_cache

from msgspec.structs import replace

from fleetfit.model.catalog import Catalog
from fleetfit.model.devices import GPU, DeviceGroup
from fleetfit.model.units import decimal_text

# From the clouds' pages on their types: a pattern for the name, whether the cards have NVLink, and
# the Gbit/s of a network that cards can use directly (EFA, InfiniBand, RoCE or GPUDirect).
_TYPES: dict[str, tuple[tuple[str, bool, int], ...]] = {
    "aws": (
        (r"p3\..*", True, 0),
        (r"p3dn\..*", True, 100),
        (r"p4de?\..*", True, 400),
        (r"p5\.4xlarge", False, 100),
        (r"p5(e|en)?\..*|p6-b200\..*", True, 3200),
        (r"p6-b300\..*|p7-rubin\..*", True, 6400),
        (r"p6e-gb200\..*", True, 1600),
        (r"g7e\.48xlarge", False, 1600),
        (r"g7e\.24xlarge", False, 800),
        (r"g7\.(48xlarge|metal)", False, 700),
        (r"g7\.24xlarge", False, 350),
        (r"g7\.12xlarge", False, 175),
        (r"g6e\.48xlarge|g7e\.12xlarge", False, 400),
        (r"g6e\.24xlarge", False, 200),
        (r"g6e\.12xlarge|g7e?\.8xlarge|g[56]\.48xlarge|g4dn\.metal", False, 100),
    ),
    "gcp": (
        (r"a3-ultragpu-8g|a4-highgpu-8g", True, 3200),
        (r"a3-megagpu-8g|a4x-highgpu-4g", True, 1600),
        (r"a3-highgpu-8g", True, 800),
        (r"a[23]-.*", True, 0),
    ),
    "azure": (
        (r"(standard_)?nd96isr_h[12]00_v5", True, 3200),
        (r"(standard_)?nd96isr_mi300x_v5", False, 3200),
        (r"(standard_)?(nd96asr_v4|nd96amsr_a100_v4)", True, 1600),
        (r"(standard_)?nd40rs_v2", True, 100),
    ),
    "oci": (
        (r"bm\.gpu\.(h100|h200|b200)\.8", True, 3200),
        (r"bm\.gpu4\.8|bm\.gpu\.a100-v2\.8", True, 1600),
    ),
}
_ON_A_BOARD = re.compile(r"sxm|[hb]200|b300")  # cards that are only sold on boards with NVLink


def with_links(catalog: Catalog) -> Catalog:
    """Return the catalog with `nvlink` and `network_bandwidth` on the cards that have them."""
    machines = tuple(
        replace(m, devices=tuple(_linked(m.provider, m.name, group) for group in m.devices))
        if m.devices and m.cloud
        else m
        for m in catalog.machines
    )
    return replace(catalog, machines=machines)


@lru_cache(maxsize=4096)
def _linked(provider: str | None, name: str, group: DeviceGroup) -> DeviceGroup:
    rows = (row for row in _TYPES.get(provider or "", ()) if re.fullmatch(row[0], name.lower()))
    on_board = (
        bool(_ON_A_BOARD.search(f"{name} {group.model}".lower())) and "nvl" not in name.lower()
    )
    _, nvlink, gigabits = next(rows, ("", on_board, 0))
    facts = {"nvlink": "true"} if nvlink and len(group.instances) > 1 else {}
    if gigabits:
        facts["network_bandwidth"] = f"{decimal_text(Fraction(gigabits, 8))} GB/s"
    if group.type != GPU or not facts:
        return group
    return replace(group, attributes=tuple(sorted((facts | dict(group.attributes)).items())))
