"""`fleetfit nodes`: what the user owns."""

from click import Argument, Option

from fleetfit.cli import flags, output
from fleetfit.cli.command import command
from fleetfit.inputs.inventory import load_nodes
from fleetfit.model.units import MHZ_PER_CPU
from fleetfit.report.nodes import nodes_summary
from fleetfit.systems.native.machines import dump_machines, machines_yaml


@command(
    Argument(["source"], default="local"),
    flags.EMPTY,
    Option(["--mhz-per-cpu"], type=flags.COUNT, default=MHZ_PER_CPU, help="Nomad: MHz in one CPU."),
    flags.JSON,
    example="fleetfit nodes local\nfleetfit nodes slurm > nodes.yaml",
)
def nodes(source: str, empty: bool, mhz_per_cpu: int, as_json: bool) -> None:
    """List the machines that you own, in the form that --nodes reads.

    SOURCE is local (the default), slurm, kubernetes, nomad or docker; or a file, which is a
    machine list or a saved dump of one of those systems.
    """
    inventory = load_nodes(source, empty=empty, mhz_per_cpu=mhz_per_cpu)
    machines, notes = inventory.machines, (inventory.assumptions, inventory.warnings)
    if as_json:
        output.print_json(dump_machines(machines, source=inventory.source), *notes)
    else:
        listed = machines_yaml(machines, source=inventory.source)
        output.print_text(f"{listed}\n{nodes_summary(inventory)}")
        output.print_notes(*notes)
