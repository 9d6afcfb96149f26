# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp"]
# ///
"""Race evalmake and Inspect on episodes with Python tools, and print a JSON line for each.

    uv run bench/episodes.py evalmake inspect     # from the project's root

In each episode a stand-in provider calls `deposit` nine times, and then answers. The score is whether the account's
final balance is right. The time is that of the whole command, and the CPU time includes its child processes.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from pathlib import Path

from aiohttp import web
from race import finish, install, start
from tools import evalmake_scores, listed_scores

STEPS = 10
CONCURRENCY = 64

ENVIRONMENT = '''
class Account:
    def __init__(self, row):
        self._balance = 0

    def deposit(self, amount: int):
        """Add money to the account, and return its balance."""
        self._balance += amount
        return self._balance

    def state(self):
        return self._balance


def check(state, row):
    return state == int(row["total"])
'''

INSPECT = '''
import json
from inspect_ai import Task, eval
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import Score, accuracy, scorer
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import tool
from inspect_ai.util import store

@tool
def deposit():
    async def execute(amount: int):
        """Add money to the account, and return its balance.

        Args:
            amount: How much.
        """
        store().set("balance", store().get("balance", 0) + amount)
        return store().get("balance")
    return execute

@scorer(metrics=[accuracy()])
def check():
    async def score(state, target):
        return Score(value=int(state.store.get("balance") == int(target.text)))
    return score

rows = json_dataset("rows.jsonl", FieldSpec(input="request", target="total"))
task = Task(rows, solver=[use_tools(deposit()), generate()], scorer=check())
[log] = eval(task, log_dir="out", model="openai-api/sim/sim", model_base_url={url!r},
             max_connections={concurrency}, display="none", log_realtime=False)
json.dump([log.results.scores[0].metrics["accuracy"].value], open("scores.json", "w"))
'''


def evalmake_command(folder: Path, url: str) -> list[str]:
    (folder / "account.py").write_text(ENVIRONMENT)
    dataset = {"path": "rows.jsonl", "prompt": "{{ request }}", "max_steps": STEPS}
    config = {
        "models": {"sim": {"base_url": url, "model": "sim", "max_workers": CONCURRENCY}},
        "datasets": {"account": dataset | {"environment": "account.py:Account", "scorer": "account.py:check"}},
    }
    (folder / "eval.yaml").write_text(json.dumps(config))
    return ["evalmake", "run", "eval.yaml"]


def inspect_command(folder: Path, url: str) -> list[str]:
    (folder / "run.py").write_text(INSPECT.format(url=url, concurrency=CONCURRENCY))
    return ["python", "run.py"]


RACERS = {"evalmake": (evalmake_command, evalmake_scores), "inspect": (inspect_command, listed_scores)}


class Provider:
    """Plays a perfect agent, with no delay."""

    def __init__(self) -> None:
        self.served = 0

    async def chat(self, request: web.Request) -> web.Response:
        messages = (await request.json())["messages"]
        self.served += 1
        deposits = sum(message["role"] == "tool" for message in messages)
        choice = {"message": {"role": "assistant", "content": "Done."}, "finish_reason": "stop"}
        if deposits < STEPS - 1:
            amount = int(messages[0]["content"].split()[1])
            function = {"name": "deposit", "arguments": json.dumps({"amount": amount})}
            calls = [{"id": f"call_{deposits}", "type": "function", "function": function}]
            message = {"role": "assistant", "content": None, "tool_calls": calls}
            choice = {"message": message, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
        header = {"id": f"chatcmpl-{self.served}", "object": "chat.completion", "created": 0, "model": "sim"}
        return web.json_response(header | {"choices": [{"index": 0, **choice}], "usage": usage})


async def race(name: str, programs: Path, episodes: int) -> dict[str, object]:
    folder = Path(tempfile.mkdtemp(prefix=f"episodes-{name}-"))
    with (folder / "rows.jsonl").open("w") as file:
        for amount in range(1, episodes + 1):
            row = {"request": f"Deposit {amount} nine times.", "total": str(amount * (STEPS - 1))}
            print(json.dumps(row), file=file)
    provider = Provider()
    app = web.Application()
    app.router.add_post("/v1/chat/completions", provider.chat)
    server = web.AppRunner(app, access_log=None)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    command, scores = RACERS[name]
    began = time.time()
    process = start(command(folder, f"http://127.0.0.1:{server.addresses[0][1]}/v1"), folder, programs)
    usage = await asyncio.to_thread(finish, process, 900)
    seconds = time.time() - began
    await server.cleanup()
    return {
        "tool": name,
        "episodes": episodes,
        "wall_s": round(seconds, 2),
        **usage,
        "served": provider.served,
        "score_is_right": not usage["exit"] and scores(folder) == [1],
        "load_average": round(os.getloadavg()[0], 1),
        "folder": str(folder),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tools", nargs="+", choices=RACERS)
    parser.add_argument("--episodes", type=int, default=500)
    parser.add_argument(
        "--programs", type=Path, help="the `bin` folder of an installed tool, in place of installing it"
    )
    options = parser.parse_args()
    for name in options.tools:
        programs = options.programs or install(name, Path.cwd())
        print(json.dumps(asyncio.run(race(name, programs, options.episodes))), flush=True)


if __name__ == "__main__":
    main()
