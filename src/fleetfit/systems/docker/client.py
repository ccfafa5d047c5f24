"""A connection to the daemon that `DOCKER_HOST`, or else Docker's current context, names."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Any

from fleetfit.model.errors import BackendError, missing_extra
from fleetfit.systems.reader import shown

if TYPE_CHECKING:
    from docker import APIClient

TIMEOUT_SECONDS = 60


@contextmanager
def connect(environment: Mapping[str, str]) -> Iterator["APIClient"]:
    """The low-level client. A failure of a call within the block becomes a `BackendError`."""
    try:
        from docker import APIClient
    except ImportError:
        raise missing_extra("reaching Docker", "docker") from None

    settings = _settings(environment)
    with backend_errors(shown(settings["base_url"])):
        # With `use_ssh_client` the system's ssh checks the host key, and reads its configuration.
        client = APIClient(timeout=TIMEOUT_SECONDS, use_ssh_client=True, **settings)
        with closing(client):
            yield client


@contextmanager
def backend_errors(host: str | None = None) -> Iterator[None]:
    """Turn the client's failures into `BackendError`, for a caller that outlives one call."""
    from docker.errors import APIError, DockerException
    from urllib3.exceptions import HTTPError

    docker = f"Docker at {host}" if host else "Docker"
    try:
        yield
    except APIError as error:
        raise BackendError(f"{docker} refused: {error.explanation or error.status_code}") from None
    except (DockerException, HTTPError, OSError) as error:
        raise BackendError(f"cannot reach {docker}: {_cause(error)}") from None


def _settings(environment: Mapping[str, str]) -> dict[str, Any]:
    """Not `docker.from_env`, which takes a misspelt context for the local daemon."""
    from docker import ContextAPI
    from docker.context.config import get_current_context_name
    from docker.errors import DockerException
    from docker.utils import kwargs_from_env

    try:
        if environment.get("DOCKER_HOST"):
            return dict(kwargs_from_env(environment=environment))
        name = environment.get("DOCKER_CONTEXT") or get_current_context_name() or "default"
        context = ContextAPI.get_context(name)
    except (DockerException, OSError, KeyError) as error:
        raise BackendError(f"cannot use Docker's settings: {error}") from None
    if not (context and context.Host):
        raise BackendError(f"Docker has no context {name!r}; see `docker context ls`")
    return {"base_url": context.Host, "tls": context.TLSConfig or False}


def _cause(error: BaseException) -> str:
    """The innermost of the client's wrappings, such as "Permission denied"."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
