"""`catalog export`: a catalog as one file that `--catalog` reads back."""

import re

from fleetfit.catalogs import snapshot
from fleetfit.model.catalog import Catalog
from fleetfit.model.errors import Invalid

# JSON escapes only the first 32 controls. A terminal obeys these too, or reorders text by them.
_CONTROL = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def export_catalog(catalog: Catalog) -> bytes:
    """Types, prices, dates and GPU facts, so that no later release or update changes an answer."""
    if catalog.rule:
        raise Invalid(
            f"{catalog.source} sizes work by its site's own rule, which an export cannot carry; "
            "commit that file itself"
        )
    text = snapshot.encode(catalog).decode()
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text).encode()
