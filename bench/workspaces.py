"""Memory with many workspaces open at once, and the CPU time of a shell step: `python bench/workspaces.py [COUNT]`."""

import asyncio
import json
import sys
from contextlib import AsyncExitStack

import psutil
import uvloop

from evalmake.environments.kinds.workspace import Workspace
from evalmake.records import ToolCall

STEPS = 20
STEP = ToolCall("1", "shell", json.dumps({"command": "echo line >> notes.txt; wc -l notes.txt"}))


def processes() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds() -> float:
    """Of this process and all below it, those that have ended included."""
    return sum(sum(process.cpu_times()[:4]) for process in processes())


async def main(count: int) -> None:
    async with AsyncExitStack() as stack:
        before = cpu_seconds()
        kind = Workspace(files={"notes.txt": ""})
        workspaces = [await stack.enter_async_context(kind.open({})) for _ in range(count)]
        await asyncio.gather(*(workspace.start() for workspace in workspaces))
        opened = cpu_seconds()
        for step in range(1, STEPS + 1):
            seen = await asyncio.gather(*(workspace.call(STEP) for workspace in workspaces))
            assert {observation.text for observation in seen} == {f"{step} notes.txt\n"}
        stepped = cpu_seconds()
        memory = [process.memory_full_info() for process in processes()]
    print(f"{count} workspaces, with this process:")
    print(f"  resident memory, summed:   {sum(each.rss for each in memory) >> 20} MB")
    print(f"  shared pages counted once: {sum(each.pss for each in memory) >> 20} MB")
    print(f"  CPU to open one:           {(opened - before) / count * 1000:.1f} ms")
    print(f"  CPU for a shell step:      {(stepped - opened) / count / STEPS * 1000:.1f} ms")


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]) if sys.argv[1:] else 64))
