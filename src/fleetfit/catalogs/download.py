"""One file over HTTP, with time-outs, retries and a limit on its size."""

import time
from collections.abc import Callable
from email.utils import parsedate
from typing import NamedTuple

import httpx

from fleetfit.model.errors import BackendError, Invalid
from fleetfit.model.units import MIB
from fleetfit.text.files import MAX_FILE_BYTES

SILENCE_SECONDS = 30.0  # to connect, and between two pieces of the body
WHOLE_FILE_SECONDS = 600.0
PAUSES = (1.0, 4.0)  # before the second and the third attempt
_LONGEST_PAUSE = 120  # that a server may ask for
_MOST_WAITS = 5  # that a server may ask for, beside those pauses
_WAIT_HEADERS = ("Retry-After", "x-ms-ratelimit-retailPrices-retry-after")
_WORTH_RETRYING = (408, 429, 500, 502, 503, 504)

# Called with what is being fetched, the bytes so far, and the bytes in all where they are known.
Progress = Callable[[str, int, int | None], None]


class Download(NamedTuple):
    body: bytes
    modified: str | None  # the day that the server gives


def shown(url: str) -> str:
    """The address without its password or query, which may be a signature."""
    try:
        return str(httpx.URL(url).copy_with(userinfo=b"", query=None, fragment=None))
    except httpx.InvalidURL:
        raise Invalid("--from has an address that is not valid") from None


def open_client() -> httpx.Client:
    headers = {"User-Agent": "fleetfit"}
    return httpx.Client(timeout=SILENCE_SECONDS, follow_redirects=True, headers=headers)


def fetch(client: httpx.Client, url: str, label: str, progress: Progress) -> Download:
    pauses, waits = list(PAUSES), 0
    while True:
        try:
            return _attempt(client, url, label, progress)
        except httpx.HTTPStatusError as error:
            answer = error.response
            cause = f"the server answered {answer.status_code} {answer.reason_phrase}".strip()
            if answer.status_code not in _WORTH_RETRYING:
                raise BackendError(f"{shown(url)}: {cause}") from None
            if waits < _MOST_WAITS and (asked := _wait_asked(answer)) is not None:
                waits += 1
                progress(f"{label}, after a wait of {asked:g}s that the server asked for", 0, None)
                time.sleep(asked)
                continue
        except httpx.TimeoutException:
            cause = f"the server was silent for {SILENCE_SECONDS:g} seconds"
        except (httpx.RemoteProtocolError, httpx.ReadError, httpx.DecodingError):
            cause = "the download was cut off"
        except httpx.HTTPError as error:
            cause = f"cannot connect: {error}"
        if not pauses:
            raise BackendError(f"{shown(url)}: {cause} ({len(PAUSES) + 1 + waits} attempts)")
        time.sleep(pauses.pop(0))


def _wait_asked(answer: httpx.Response) -> float | None:
    """Azure puts its header on every answer, so it counts only where the answer is to wait."""
    names = (
        _WAIT_HEADERS if answer.status_code == httpx.codes.TOO_MANY_REQUESTS else _WAIT_HEADERS[:1]
    )
    asked = [float(x) for name in names if (x := answer.headers.get(name, "")).isdecimal()]
    return min(max(asked), _LONGEST_PAUSE) if asked else None


def _attempt(client: httpx.Client, url: str, label: str, progress: Progress) -> Download:
    deadline = time.monotonic() + WHOLE_FILE_SECONDS
    body = bytearray()
    progress(label, 0, None)
    with client.stream("GET", url) as response:
        response.raise_for_status()
        length = response.headers.get("Content-Length", "")
        for piece in response.iter_bytes():
            body += piece
            if len(body) > MAX_FILE_BYTES:
                raise BackendError(f"{shown(url)}: over the limit of {MAX_FILE_BYTES // MIB} MiB")
            if time.monotonic() > deadline:
                raise BackendError(f"{shown(url)}: not done after {WHOLE_FILE_SECONDS:g} seconds")
            progress(label, response.num_bytes_downloaded, int(length) if length else None)
        modified = parsedate(response.headers.get("Last-Modified"))
    return Download(bytes(body), time.strftime("%Y-%m-%d", modified) if modified else None)
