"""Questions to a Nomad server, reached through the variables that the `nomad` command reads."""

import json
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fleetfit.model.errors import BackendError, Invalid
from fleetfit.text.documents import Node, tree

if TYPE_CHECKING:
    import httpx

DEFAULT_ADDRESS = "http://127.0.0.1:4646"
CONNECT_SECONDS, ANSWER_SECONDS = 5, 30


@contextmanager
def connect(environment: Mapping[str, str]) -> Iterator[Callable[[str], Node]]:
    """Gives a function that fetches one path of the API."""
    import httpx

    settings = {
        k.removeprefix("NOMAD_"): v for k, v in environment.items() if k.startswith("NOMAD_") and v
    }
    server_name = settings.get("TLS_SERVER_NAME")
    region = {"region": settings["REGION"]} if "REGION" in settings else {}
    with _client(settings) as client:
        where = f"Nomad at {client.base_url.netloc.decode()}"  # without any user and password

        def get(path: str) -> Node:
            try:
                response = client.get(
                    httpx.URL(path).copy_merge_params(region),
                    extensions={"sni_hostname": server_name} if server_name else {},
                )
            except httpx.HTTPError as error:
                cause = (
                    str(error) if isinstance(error, httpx.NetworkError) else type(error).__name__
                )
                raise BackendError(f"{where} did not answer ({cause}); check NOMAD_ADDR") from None
            if response.status_code != 200:
                denied = response.status_code in (401, 403)
                advice = "; set NOMAD_TOKEN to a token that reads nodes and jobs" if denied else ""
                raise BackendError(f"{where} answered {path} with {response.status_code}{advice}")
            try:
                return tree(json.loads(response.content), where)
            except (ValueError, RecursionError):
                raise BackendError(f"{where} did not answer in JSON; check NOMAD_ADDR") from None

        yield get


def _client(settings: Mapping[str, str]) -> "httpx.Client":
    import httpx

    address, socket = settings.get("ADDR", DEFAULT_ADDRESS), None
    if address.startswith("unix://"):
        address, socket = "http://localhost", address.removeprefix("unix://")
    token = settings.get("TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise Invalid("NOMAD_TOKEN holds characters that no token has")
    user, _, password = settings.get("HTTP_AUTH", "").partition(":")
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise Invalid("NOMAD_ADDR is not an address; write it like https://nomad.example:4646")
    return httpx.Client(
        base_url=url,
        headers={"X-Nomad-Token": token} if token else {},
        auth=(user, password) if user else None,
        timeout=httpx.Timeout(ANSWER_SECONDS, connect=CONNECT_SECONDS),
        transport=httpx.HTTPTransport(verify=_tls(settings), uds=socket),
    )


def _tls(settings: Mapping[str, str]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(
            cafile=settings.get("CACERT"), capath=settings.get("CAPATH")
        )
        if "CLIENT_CERT" in settings:
            context.load_cert_chain(
                settings["CLIENT_CERT"], settings.get("CLIENT_KEY"), password=""
            )
    except OSError as error:
        names = "NOMAD_CACERT, NOMAD_CLIENT_CERT or NOMAD_CLIENT_KEY"
        raise Invalid(f"the file of {names} cannot be used: {error.strerror}") from None
    if settings.get("SKIP_VERIFY", "").lower() in ("1", "t", "true"):
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
