"""How long Kubernetes manifests take to read, beside plain PyYAML on the same file.

    python -m benchmarks.read [--manifests 5000] [--scale 10]
    python -m benchmarks.read --repository [--manifests 500]

Each figure is a fresh process, from start to exit. PyYAML only parses, with its C loader, and
keeps what it parsed; fleetfit also works out each workload and prints it as JSON. With
`--repository` the manifests are the files of an overlay or a chart, and the peer is the renderer.
"""

import argparse
import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import FLEETFIT, measure

MOST_SECONDS = 5  # for 5,000 manifests
MOST_OWN_SECONDS = 3  # for a repository of 500, beyond its renderer's
MOST_GROWTH = 1.5  # in the time of one manifest, from the small file to the large

PEER = "import sys, yaml; print(len(list(yaml.load_all(open(sys.argv[1]), yaml.CSafeLoader))))"
MANIFEST = """\
---
# Source: chart/templates/app.yaml
apiVersion: apps/v1
kind: {kind}
metadata:
  name: app-{n}
  namespace: team-{team}
  labels:
    app.kubernetes.io/name: app-{n}
    app.kubernetes.io/managed-by: Helm
spec:
  replicas: {replicas}
  selector:
    matchLabels:
      app.kubernetes.io/name: app-{n}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: app-{n}
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      containers:
        - name: main
          image: "example/app:{n}"
          args: ["--port", "8080"]
          env:
            - name: MODE
              value: production
          ports:
            - containerPort: 8080
          resources:
            requests:
              cpu: {cpu}m
              memory: {memory}Mi
            limits:
              memory: {memory}Mi
"""
APART = """\
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: app-{n}
"""


FLUX = """\
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: apps}
spec: {path: ./overlays/prod, sourceRef: {kind: GitRepository, name: flux-system}}
"""


def release(manifests: int) -> str:
    """Every fifth workload is a StatefulSet whose copies stay apart."""
    rng = random.Random(0)
    return "".join(
        (MANIFEST + (APART if n % 5 == 0 else "")).format(
            n=n,
            kind="StatefulSet" if n % 5 == 0 else "Deployment",
            team=n % 40,
            replicas=rng.randint(1, 6),
            cpu=rng.randrange(50, 4000, 10),
            memory=rng.randrange(64, 8192, 32),
        )
        for n in range(manifests)
    )


def repositories(manifests: int) -> int:
    """Time a chart, and an overlay that Flux applies, each of one file for each manifest."""
    texts = release(manifests).split("---\n")[1:]
    names = [f"app-{n}.yaml" for n in range(manifests)]
    files = {
        "chart/Chart.yaml": "{apiVersion: v2, name: apps, version: 1.0.0}",
        "kustomize/base/kustomization.yaml": json.dumps({"resources": names}),
        "kustomize/overlays/prod/kustomization.yaml": "{namePrefix: p-, resources: [../../base]}",
        "kustomize/clusters/prod/apps.yaml": FLUX,
    }
    for folder in ("chart/templates", "kustomize/base"):
        files |= {f"{folder}/{name}": text for name, text in zip(names, texts, strict=True)}
    print("| Input | Seconds | CPU seconds | The renderer alone | Its CPU seconds |")
    print("|---|---:|---:|---:|---:|")
    own = []
    with tempfile.TemporaryDirectory() as top:
        for name, text in files.items():
            Path(top, name).parent.mkdir(parents=True, exist_ok=True)
            Path(top, name).write_text(text)
        for name, *renderer in (
            ("chart", "helm", "template", f"{top}/chart"),
            ("kustomize", "kustomize", "build", f"{top}/kustomize/overlays/prod"),
        ):
            ours, peer = measure(FLEETFIT, "show", Path(top, name), "--json"), measure(*renderer)
            if len(json.loads(ours.output)["workloads"]) != manifests:
                raise SystemExit(f"the {name} did not give {manifests:,} workloads")
            figures = (f"{run.seconds:.2f} | {run.cpu_seconds:.2f}" for run in (ours, peer))
            print(f"| {name} | {' | '.join(figures)} |", flush=True)
            own.append(ours.seconds - peer.seconds)
    return 0 if manifests > 500 or max(own) <= MOST_OWN_SECONDS else 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--manifests", type=int)
    parser.add_argument("--repository", action="store_true", help="needs helm and kustomize")
    parser.add_argument("--scale", type=int, default=10, help="how much larger the second file is")
    options = parser.parse_args()
    if options.repository:
        return repositories(options.manifests or 500)
    options.manifests = options.manifests or 5000

    print("| Manifests | File, MB | Reader | Seconds | CPU seconds | Peak MB |")
    print("|---:|---:|---|---:|---:|---:|")
    seconds = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "release.yaml")
        for count in (options.manifests, options.manifests * options.scale):
            size = path.write_text(release(count)) / 1e6
            ours = measure(FLEETFIT, "show", path, "--json")
            peer = measure(sys.executable, "-c", PEER, path)
            if not len(json.loads(ours.output)["workloads"]) == int(peer.output) == count:
                raise SystemExit(f"the readers did not both find {count:,} manifests")
            for name, run in (("`fleetfit show --json`", ours), ("PyYAML", peer)):
                figures = f"{run.seconds:.2f} | {run.cpu_seconds:.2f} | {run.megabytes:.0f}"
                print(f"| {count:,} | {size:.1f} | {name} | {figures} |", flush=True)
            seconds.append(ours.seconds)

    small, large = seconds
    print(f"\n{options.scale} times the manifests took {large / small:.1f} times as long.")
    quick = options.manifests > 5000 or small < MOST_SECONDS
    return 0 if quick and large / small <= options.scale * MOST_GROWTH else 1


if __name__ == "__main__":
    raise SystemExit(main())
