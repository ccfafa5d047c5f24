"""Made-up clusters, as cAdvisor and kube-state-metrics describe them, in a real Prometheus."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

RIG = Path(__file__).parent / "rigs" / "prometheus"
MIB = 2**20


class Metrics:
    """Writes OpenMetrics."""

    def __init__(self, file):
        self.file = file

    def series(self, metric, times, values=1, **labels):
        head = metric + "{" + ",".join(f'{key}="{text}"' for key, text in labels.items()) + "} "
        pairs = zip(np.broadcast_to(values, len(times)).tolist(), times.tolist(), strict=True)
        self.file.writelines(f"{head}{value} {moment}\n" for value, moment in pairs)

    def use(self, times, cores, memory, **labels):
        """One life of a container: its counter starts at zero."""
        spent = np.cumsum(np.broadcast_to(cores, len(times)) * (times[1] - times[0])).round(3)
        self.series("container_cpu_usage_seconds_total", times, spent, **labels)
        self.series("container_memory_working_set_bytes", times, memory, **labels)

    def stated(self, times, field, cores, memory, part="container", **labels):
        metric = f"kube_pod_{part}_resource_{field}"
        for resource, amount in (("cpu", cores), ("memory", memory)):
            if amount:
                self.series(metric, times, amount, resource=resource, **labels)

    def owned(self, times, namespace, pod, *chain):
        """`chain` is the kind and name of its owner, and then of that one's."""
        metric, own = "kube_pod_owner", {"pod": pod}
        for kind, name in chain:
            self.series(metric, times, namespace=namespace, owner_kind=kind, owner_name=name, **own)
            metric = f"kube_{kind.lower()}_owner"
            own = {"job_name" if kind == "Job" else kind.lower(): name}


@contextmanager
def prometheus(write, **settings):
    """Yield the address of a server that holds what `write(Metrics)` wrote."""
    with tempfile.TemporaryDirectory(prefix="rig", dir="/tmp") as folder:
        with open(f"{folder}/metrics", "w") as file:
            write(Metrics(file))
            file.write("# EOF\n")
        environment = {**os.environ, "RIG_METRICS": file.name, **settings}
        try:
            said = subprocess.check_output([RIG, "up", f"{folder}/up"], env=environment, text=True)
            os.remove(file.name)
            yield said.strip().partition("=")[2]
        finally:
            subprocess.run([RIG, "down", f"{folder}/up"], check=True)
