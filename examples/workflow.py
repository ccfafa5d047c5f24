"""A small workflow system on `fleetfit.Engine`: split a text, count each part, add the counts up.

How many parts there are is known only once the first task has ended.

    python examples/workflow.py FILE
"""

import asyncio
import sys
from datetime import timedelta
from pathlib import Path

import fleetfit

WORK = Path("word-counts")


def task(name: str, script: str, *words: Path, **more) -> fleetfit.Task:
    command = ["sh", "-c", script, "sh", *words]
    limits = {"cpus": 0.5, "memory": "64MiB", "time": timedelta(minutes=1)}
    return fleetfit.Task(name=name, command=command, **limits, **more)


async def tell(event: fleetfit.Event) -> None:
    if event.kind == "ended" and event.task:
        print(f"{event.task.workload}: {event.task.state}", file=sys.stderr)


async def count_words(text: Path) -> int:
    async with fleetfit.Engine(name="word-counts", logs=WORK / "logs", on_event=tell) as engine:
        parts = engine.folder / "parts"
        script = 'mkdir "$2" && split -l 20 "$1" "$2/"'
        split = await engine.submit(task("split", script, text, parts, inputs=[text]))
        if split.state != "succeeded":
            sys.exit(f"split {split.state}: {split.reason or split.stderr}")

        counts = {part: part.with_suffix(".count") for part in sorted(parts.iterdir())}
        counting = [
            engine.submit(task("count", 'wc -w <"$1" >"$2"', part, count, outputs=[count]))
            for part, count in counts.items()
        ]
        script = "cat /dev/null \"$@\" | awk '{ sum += $1 } END { print sum + 0 }'"
        total = await engine.submit(task("total", script, *counts.values(), after=counting))
        if total.state != "succeeded" or not total.stdout:
            sys.exit(f"total {total.state}: {total.reason}")
        return int(total.stdout.read_text())


if __name__ == "__main__":
    print(asyncio.run(count_words(Path(sys.argv[1]))))
