"""Tasks as containers of one daemon, each with the cards that the engine chose."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from fleetfit.model.devices import GPU, MIG, DeviceRequest
from fleetfit.model.errors import BackendError
from fleetfit.model.machine import Inventory
from fleetfit.model.workload import Workload
from fleetfit.systems.backend import (
    ADMITTED,
    DEVICES_VARIABLE,
    Attempt,
    Backend,
    News,
    Status,
    all_ids,
    cards_of,
    each,
    exited,
    warn_of_replaced,
)
from fleetfit.systems.docker.backend_base import CONFLICT, DockerBackend, DockerSettings, Refused
from fleetfit.systems.docker.nodes import live_daemon
from fleetfit.systems.docker.records import Info, convert
from fleetfit.systems.docker.render import KEEPS, container
from fleetfit.systems.features import F
from fleetfit.systems.target import RenderNotes, RenderOptions
from fleetfit.systems.writing import json_text

_REPLACED = ("NVIDIA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")
_GONE = Status("lost", reason="its container was removed")


class Settings(DockerSettings, frozen=True, kw_only=True):
    disk_quota: bool = True


def create(settings: Settings) -> Backend:
    return Containers(settings)


class Containers(DockerBackend):
    max_tasks = 256
    interval = 0.5
    admits = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._options = RenderOptions(disk_quota=settings.disk_quota)

    def review(self, workload: Workload, notes: RenderNotes) -> None:
        resources = workload.resources
        disk = resources.disk_bytes if self._options.disk_quota else None  # else only admitted
        plain = replace(resources, devices=None, disk_bytes=disk)
        container(replace(workload, resources=plain), self._options, notes)
        warn_of_replaced(workload, _REPLACED, notes)
        for request in resources.devices or ():
            if request.type not in (GPU, MIG) or request.vendor not in ("", "nvidia", "amd"):
                notes.lose(workload, F.GPUS if request.type == GPU else F.OTHER_DEVICES)
        notes.lose_all_but(workload, ADMITTED | KEEPS)

    def preview(self, attempts: Sequence[Attempt]) -> str:
        return json_text(self._body(attempts[0]))

    async def nodes(self, *, empty: bool) -> Inventory:
        """As on `local`, only the cards of other work count as taken."""
        info = convert(await self.call(lambda client: client.info()), Info)
        idle = await self.call(partial(live_daemon, info=info, empty=True))
        now = idle if empty else await self.call(partial(live_daemon, info=info, empty=False))
        return Inventory((replace(idle.machines[0], devices=now.machines[0].devices),))

    async def connect(self, workloads: Sequence[Workload], tell: Callable[[str], None]) -> None:
        await self.call(lambda client: client.ping())
        for image in dict.fromkeys(str(workload.image) for workload in workloads):
            if not await self.call_if_there(partial(_inspect_image, image)):
                tell(f"pulling {image}")
                try:
                    await self.call(partial(_pull, image))
                except BackendError as error:
                    raise BackendError(f"cannot pull {image}: {error.message}") from None

    async def submit(self, attempts: Sequence[Attempt]) -> News:
        (attempt,) = attempts
        body, name = self._body(attempt), self.name_of(attempt)
        try:
            await self.call(lambda client: client.create_container_from_config(body, name))
        except Refused as error:
            if error.status != CONFLICT:  # else an earlier request for it did arrive
                return self.refusal(attempt, error)
        return await self.find(attempts)

    async def find(self, attempts: Sequence[Attempt]) -> News:
        (attempt,) = attempts
        name = self.name_of(attempt)
        state = await self._state(attempt)
        if state and state["Status"] == "created":
            try:
                await self.call(lambda client: client.start(name))
            except Refused as error:
                code = (await self._state(attempt) or {}).get("ExitCode")
                return self.refusal(attempt, error, code if code in (126, 127) else None)
        return {attempt: Status("running", handle=name)} if state else {}

    async def poll(self, attempts: Sequence[Attempt]) -> News:
        listed = await self.call(lambda client: client.containers(filters=self.ours))
        running = {name.lstrip("/") for found in listed for name in found["Names"]}
        news = {attempt: Status("running") for attempt in attempts if attempt.handle in running}

        async def ask(attempt: Attempt) -> None:
            state = await self._state(attempt)
            if state is None:
                news[attempt] = _GONE
            elif attempt in self.stopped and not state["Running"]:
                news[attempt] = Status("canceled", state["ExitCode"])
            elif not state["Running"]:
                starved = state["OOMKilled"] and state["ExitCode"]
                reason = "ran out of memory" if starved else state["Error"] or None
                news[attempt] = exited(state["ExitCode"], reason)

        await each(ask, [attempt for attempt in attempts if attempt not in news], self.concurrency)
        return news

    async def cancel(self, attempts: Sequence[Attempt]) -> None:
        def kill(client: Any, attempt: Attempt) -> None:
            client.kill(attempt.handle, "KILL" if attempt.cancels else "TERM")
            self.stopped.add(attempt)

        await self.for_each(kill, attempts)

    async def logs(self, attempts: Sequence[Attempt]) -> None:
        def save(client: Any, attempt: Attempt) -> None:
            self.save_logs(attempt, partial(client.logs, attempt.handle, stream=True, follow=False))

        await self.for_each(save, attempts)

    async def release(self, attempts: Sequence[Attempt]) -> None:
        def remove(client: Any, attempt: Attempt) -> None:
            client.remove_container(self.name_of(attempt), v=True, force=True)

        await self.for_each(remove, attempts if self.cleanup else ())
        self.stopped.difference_update(attempts)

    async def _state(self, attempt: Attempt) -> dict[str, Any] | None:
        name = self.name_of(attempt)
        return await self.call_if_there(lambda client: client.inspect_container(name)["State"])

    def _body(self, attempt: Attempt) -> dict[str, Any]:
        workload = attempt.workload
        nvidia, amd = (cards_of(attempt.devices, vendor) for vendor in ("nvidia", "amd"))
        # CUDA images ask for every card, and get them where NVIDIA's runtime is the default.
        env = dict(workload.env) | {"NVIDIA_VISIBLE_DEVICES": ",".join(nvidia) or "void"}
        if attempt.devices:
            env[DEVICES_VARIABLE] = ",".join(all_ids(attempt.devices))
        if amd:
            env["ROCR_VISIBLE_DEVICES"] = ",".join(amd)
        requests = (
            *((DeviceRequest(name="nvidia/gpu", ids=tuple(nvidia)),) if nvidia else ()),
            *((DeviceRequest(name="amd/gpu"),) if amd else ()),
        )
        resources = replace(workload.resources, devices=requests)
        pinned = replace(workload, resources=resources, env=tuple(env.items()))
        return container(pinned, self._options, RenderNotes()) | {"Labels": self.labels}


def _inspect_image(image: str, client: Any) -> object:
    return client.inspect_image(image)


def _pull(image: str, client: Any) -> None:
    for step in client.pull(image, stream=True, decode=True):
        if "error" in step:
            raise BackendError(step["error"])
