"""What `until` saves, in whole runs against a stand-in that answers from real models' verdicts on MMLU-Pro.

python bench/until.py best verdicts.csv.gz --seeds 10    all models, with `goal: best`
python bench/until.py pairs verdicts.csv.gz --seeds 3    each pair of models, with `margin: 0.01`

The file has a column `category`, and a column of 0 and 1 for each model. The stand-in counts every request that reaches
it, so those in flight at the stop are included. Its right answers take longer than its wrong ones.
"""

import argparse
import asyncio
import json
import random
import socket
import sys
import tempfile
from collections import Counter
from itertools import combinations
from pathlib import Path
from statistics import fmean, median

import pandas as pd
from aiohttp import web

RUNS_AT_ONCE = 3


class StandIn:
    def __init__(self, verdicts: pd.DataFrame) -> None:
        self.right = {model: verdicts[model].tolist() for model in verdicts.columns.drop("category")}
        self.requests = Counter[str]()
        """By run."""
        self.socket = socket.create_server(("127.0.0.1", 0), backlog=4096)

    async def start(self) -> None:
        app = web.Application()
        app.router.add_post("/{run}/v1/chat/completions", self.answer)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.SockSite(runner, self.socket).start()

    async def answer(self, request: web.Request) -> web.Response:
        self.requests[request.match_info["run"]] += 1
        body = await request.json()
        question = int(body["messages"][-1]["content"].split()[-1])
        is_right = self.right[body["model"]][question]
        await asyncio.sleep(random.expovariate(1 / (0.06 if is_right else 0.03)))
        message = {"role": "assistant", "content": f"Answer: {question if is_right else -1 - question}"}
        usage = {"prompt_tokens": 10, "completion_tokens": 5}
        return web.json_response({"choices": [{"message": message, "finish_reason": "stop"}], "usage": usage})


async def run(stand_in: StandIn, data: Path, models: list[str], until: dict, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        url = f"http://127.0.0.1:{stand_in.socket.getsockname()[1]}/{folder.name}/v1"
        dataset = {"prompt": "Question {{ id }}", "target": "{{ id }}", "subset": "{{ category }}", "scorer": "number"}
        config = {
            "models": {model: {"base_url": url, "model": model} for model in models},
            "datasets": {"pro": dataset | {"path": str(data), "until": until, "seed": seed}},
        }
        (folder / "eval.yaml").write_text(json.dumps(config))
        command = [sys.executable, "-m", "evalmake", "run", "eval.yaml"]
        process = await asyncio.create_subprocess_exec(
            *command, cwd=folder, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT
        )
        screen, _ = await process.communicate()
        if process.returncode:
            raise SystemExit(screen.decode())
        summary = json.loads((folder / "results/summary.json").read_text())
    correct = {model: sum(stand_in.right[model]) for model in models}
    stops = {entry["model"]: entry["stopping"] for entry in summary["entries"]}
    result = {
        "seed": seed,
        "decision": summary["decisions"][0]["text"],
        "share": stand_in.requests[folder.name] / sum(len(stand_in.right[model]) for model in models),
        "questions": max(stop["questions"] for stop in stops.values()),
        "settled": all(stop["settled"] for stop in stops.values()),
        "wrong": any(correct[other] <= correct[model] for model in models for other in stops[model]["worse_than"]),
    }
    print(json.dumps(result), flush=True)
    return result


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=["best", "pairs"])
    parser.add_argument("verdicts", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    verdicts = pd.read_csv(options.verdicts)
    stand_in = StandIn(verdicts)
    await stand_in.start()
    if options.workload == "best":
        races, until, at_once = [list(stand_in.right)], {"goal": "best"}, 1
    else:
        races = [list(pair) for pair in combinations(stand_in.right, 2)]
        until, at_once = {"goal": "best", "margin": 0.01}, RUNS_AT_ONCE
    limit = asyncio.Semaphore(at_once)

    async def run_in_turn(models: list[str], seed: int) -> dict:
        async with limit:
            return await run(stand_in, data, models, until, seed)

    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "questions.csv")
        verdicts[["category"]].to_csv(data, index_label="id")
        results = await asyncio.gather(*(run_in_turn(each, seed) for seed in range(options.seeds) for each in races))
    shares = [result["share"] for result in results]
    print(f"{len(results)} runs took {fmean(shares):.1%} of the requests, from {min(shares):.1%} to {max(shares):.1%}.")
    print(f"The median run stopped after {median(result['questions'] for result in results):.0f} questions.")
    print(f"{sum(result['wrong'] for result in results)} named a wrong order.")
    print(f"{sum(not result['settled'] for result in results)} were not settled.")


if __name__ == "__main__":
    asyncio.run(main())
