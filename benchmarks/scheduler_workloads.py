"""Seeded Deployments for the scheduler's benchmark."""

from random import Random

CPU_MILLIS = (100, 250, 500, 750, 1000, 1500, 2000, 3500)
MEMORY_MIB = (128, 256, 512, 1024, 2048, 3072, 4096, 8192, 12288)


def deployments(count: int, seed: int) -> list[dict]:
    """Services of 1 to 9 replicas, 0.1 to 3.5 CPUs and 128 MiB to 12 GiB."""
    random = Random(seed)
    return [
        deployment(
            f"s{number}", random.randint(1, 9), random.choice(CPU_MILLIS), random.choice(MEMORY_MIB)
        )
        for number in range(count)
    ]


def deployment(name: str, replicas: int, cpu_millis: int, memory_mib: int) -> dict:
    requests = {"cpu": f"{cpu_millis}m", "memory": f"{memory_mib}Mi"}
    container = {"name": "main", "image": "example/app", "resources": {"requests": requests}}
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec}
