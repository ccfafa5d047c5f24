"""Measured use from a file or a server, each told from its content or its address."""

import os
import re

from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.usage import Usage
from fleetfit.systems import registry
from fleetfit.text.files import open_source

_KINDS = (
    "a Nextflow trace, the output of sacct, KRR's JSON, or a CSV with the columns"
    " workload,time,cpus,memory"
)


def read_usage(source: str, since_seconds: int) -> Usage:
    if re.match(r"https?://", source, re.IGNORECASE):
        from fleetfit.systems.prometheus import client, usage

        return usage.live(source, since_seconds, os.environ.get(client.TOKEN_VARIABLE))
    if re.fullmatch(r"[\w.-]+:[0-9]+(/.*)?", source) and not os.path.exists(source):
        raise Invalid(f"is not a file; for Prometheus, write http://{source}", Source(source))
    file = open_source(source)
    for module in map(registry.load, registry.USAGE_READERS):
        if module.recognises(file):
            found: Usage = module.usage(file, since_seconds)
            return found
    raise Invalid(
        f"is not {_KINDS}; workloads go after --files" if file.text.strip() else "is empty",
        Source(file.name),
    )
