"""Running the user's own `helm` and `kustomize`, within bounds and away from their cluster."""

import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryFile

from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.units import MIB

MAX_SECONDS = 60  # for one chart or overlay
MAX_OUTPUT_BYTES = 64 * MIB
_MOST_SAID = 400  # characters of a renderer's own complaint
_INSTALL = "brew install {0}, or conda install -c conda-forge {1}"
_PACKAGES = {"helm": "kubernetes-helm", "kustomize": "kustomize"}
# Remote sources are taken out before a renderer starts. Should one be missed, it meets a proxy on
# a port that cannot exist, and a git that knows no protocol.
_OFFLINE = {
    **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), "http://127.0.0.1:0"),
    "GIT_ALLOW_PROTOCOL": "none",
    "KUBECONFIG": os.devnull,
}
_WITHHELD = re.compile(r"HELM_|KUSTOMIZE_|(?:https?|no|all)_proxy$", re.IGNORECASE)


class NotRendered(Invalid):
    """One chart or overlay gives nothing. The rest of the input can still be counted."""


def helm(needed_by: str) -> list[str]:
    """Return the start of the command that renders a chart."""
    if found := shutil.which("helm"):
        return [found, "template"]
    raise _not_installed("helm", "a chart", needed_by)


def kustomize(needed_by: str) -> list[str]:
    """Return the start of the command that builds an overlay."""
    for name, verb in (("kustomize", "build"), ("kubectl", "kustomize")):
        if found := shutil.which(name):
            return [found, verb]
    raise _not_installed("kustomize", "a kustomization", needed_by)


def _not_installed(tool: str, what: str, path: str) -> Invalid:
    install = _INSTALL.format(tool, _PACKAGES[tool])
    message = f"is {what}, and {tool} is not on the path; install it with: {install}"
    return Invalid(message, Source(path))


def run(command: Sequence[str], scratch: str) -> str:
    """Return what a renderer prints. `scratch` is a folder that holds no plugin.

    Raises:
        NotRendered: It failed, ran for too long or printed too much.
    """
    tool = os.path.basename(command[0])
    environment = {key: value for key, value in os.environ.items() if not _WITHHELD.match(key)}
    environment |= _OFFLINE | {"HELM_PLUGINS": os.path.join(scratch, "no-plugins")}
    with TemporaryFile() as out, TemporaryFile() as err:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            env=environment,
            start_new_session=True,
        )
        try:
            _wait(process, tool, out.fileno(), err.fileno())
        finally:
            if process.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise NotRendered(f"{tool} says: {_complaint(err.read().decode(errors='replace'))}")
        return out.read().decode(errors="replace")


def _wait(process: subprocess.Popen[bytes], tool: str, *outputs: int) -> None:
    deadline = time.monotonic() + MAX_SECONDS
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.01)
        if sum(os.fstat(output).st_size for output in outputs) > MAX_OUTPUT_BYTES:
            raise NotRendered(f"{tool} printed more than {MAX_OUTPUT_BYTES // MIB} MiB")
        if process.returncode is not None:
            return
        if time.monotonic() > deadline:
            raise NotRendered(f"{tool} took more than {MAX_SECONDS} seconds")


def _complaint(text: str) -> str:
    """The error alone, on one line. Kustomize quotes whole objects, which may hold secrets."""
    found = re.search(r"^error: ", text, re.IGNORECASE | re.MULTILINE)
    said = text[found.end() :] if found else text
    said = re.sub(r" with config: `.*`| from \[patch.*", "", said, flags=re.DOTALL)
    said = re.split(r"\nUse --debug|\\?\"?\{\\?\"|map\[|\napiVersion:", said)[0]
    said = " ".join(re.sub(r"^(?:accumulating resources: .*': )+", "", said).split())
    return said[:_MOST_SAID] or "nothing"
