"""Connecting to a cluster's API server, and listing its objects page by page.

A large cluster's list runs to tens of megabytes, so only the fields that bear on room are decoded.
The trees that result have no lines.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypedDict

import msgspec

from fleetfit.model.errors import BackendError, missing_extra
from fleetfit.systems.reader import shown

TIMEOUT_SECONDS = (10, 60)  # to connect, and between two reads; pass it as `_request_timeout`


@contextmanager
def connect(environment: Mapping[str, str]) -> Iterator[Any]:
    """The client's ApiClient. A failure of a call within the block becomes a `BackendError`."""
    try:
        from kubernetes.client import ApiClient, ApiException
        from urllib3.exceptions import HTTPError
    except ImportError:
        raise missing_extra("asking a Kubernetes cluster", "kubernetes") from None

    configuration = _configuration(environment.get("KUBECONFIG") or "~/.kube/config")
    where = f"Kubernetes at {shown(configuration.host)}"
    try:
        with ApiClient(configuration) as client:
            yield client
    except ApiException as error:
        advice = {401: "; log in again", 403: "; ask for a role that allows it"}
        answer = f"{error.status} {error.reason}{advice.get(error.status or 0, '')}"
        raise BackendError(f"{where} answered {answer}") from None
    except (HTTPError, OSError) as error:
        cause = getattr(error, "reason", None) or error
        raise BackendError(f"cannot reach {where}: {cause}") from None


def _configuration(path: str) -> Any:
    from kubernetes.client import Configuration
    from kubernetes.config import ConfigException, load_kube_config

    configuration = Configuration()
    try:
        load_kube_config(  # type: ignore[no-untyped-call]
            path, client_configuration=configuration, persist_config=False
        )
    except Exception as error:
        # Its parsers raise what they like, and quote the file, which holds credentials.
        cause = str(error) if isinstance(error, ConfigException) else "it is damaged"
        raise BackendError(f"cannot use the kubeconfig {path}: {cause}") from None
    configuration.retries = 1
    return configuration


class _Container(TypedDict, total=False):
    resources: Any
    ports: Any
    restartPolicy: Any


class _Affinity(TypedDict, total=False):
    podAntiAffinity: Any


class _Spec(TypedDict, total=False):
    unschedulable: Any
    taints: Any
    nodeName: Any
    hostNetwork: Any
    overhead: Any
    resources: Any
    affinity: _Affinity | None
    containers: list[_Container] | None
    initContainers: list[_Container] | None


class _Condition(TypedDict, total=False):
    type: Any
    status: Any


class _Status(TypedDict, total=False):
    phase: Any
    capacity: Any
    allocatable: Any
    conditions: list[_Condition] | None


_Metadata = TypedDict(
    "_Metadata",
    {"name": Any, "namespace": Any, "labels": Any, "ownerReferences": Any, "continue": Any},
    total=False,
)


class _Object(TypedDict, total=False):
    kind: Any
    metadata: _Metadata | None
    spec: _Spec | None
    status: _Status | None


class Listing(_Object, total=False):
    """A list of objects, or a single one."""

    items: list[_Object] | None


def decode(text: str | bytes) -> Listing:
    """Raises `ValueError` or `RecursionError` for what is not such JSON."""
    return msgspec.json.decode(text, type=Listing)
