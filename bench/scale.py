"""Time evalmake alone, as installed, at the sizes that it promises. Prints a JSON line for each step.

python bench/scale.py rows --count 100000    ask, rerun with nothing to do, and rescore
python bench/scale.py wide                   a dry run of 10 models by 250 datasets
python bench/scale.py flight                 2,000 requests in flight under a limit of 1,024 open files
python bench/scale.py judged                 ten judged datasets, with the watcher and without
python bench/scale.py pairwise --count 800   twelve models judged pairwise: check, run, and rescore from the store
"""

import argparse
import json
import resource
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from race import finish, provider, start, stats
from workloads import Workload

TASK = {"prompt": "{{ question }}", "target": "{{ answer }}", "scorer": "number"}


def timed(step: str, folder: Path, config: dict[str, Any], *words: str, command: str = "run") -> float:
    (folder / "eval.yaml").write_text(json.dumps(config))
    began = time.monotonic()
    usage = finish(start(["evalmake", command, "eval.yaml", *words], folder, Path(sys.executable).parent), limit=3600)
    seconds = round(time.monotonic() - began, 2)
    print(json.dumps({"step": step, "wall_s": seconds, **usage}), flush=True)
    return seconds


def datasets(work: Workload, folder: Path, **keys: object) -> dict[str, Any]:
    return {name: {"path": str(path), **TASK, **keys} for name, path in work.write(folder / "data").items()}


def rows(folder: Path, count: int) -> None:
    # Written as a stream: a child's peak memory is never reported as less than its parent's.
    with (folder / "sums.jsonl").open("w") as file:
        for i in range(count):
            file.write(json.dumps({"question": f"Count the crates. What is {i} + 7?", "answer": str(i + 7)}) + "\n")
    with provider({}) as url:
        model = {"base_url": url, "model": "sim", "max_workers": 256}
        config: dict[str, Any] = {"models": {"sim": model}, "datasets": {"sums": {"path": "sums.jsonl", **TASK}}}
        timed("ask", folder, config)
    timed("nothing to do", folder, config)
    config["datasets"]["sums"]["scorer"] = ["number"]  # The same scorer, written so that it counts as a change.
    timed("rescore", folder, config)


def wide(folder: Path, count: int) -> None:
    models = {f"m{i}": {"base_url": "http://127.0.0.1:9/v1", "model": f"m{i}"} for i in range(10)}
    timed("dry run", folder, {"models": models, "datasets": datasets(Workload(250, 20, 1), folder)}, "--dry-run")
    print(json.dumps({"lines_of_output": len((folder / "log.txt").read_text().splitlines())}))


def flight(folder: Path, count: int) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, hard))
    with provider({"latency": 4}) as url:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
        model = {"base_url": url, "model": "sim", "max_workers": 2000}
        timed("ask", folder, {"models": {"sim": model}, "datasets": datasets(Workload(1, 4000, 1), folder)})
        print(json.dumps({"peak_in_flight": stats(url)["peak_in_flight"]}))


def judged(folder: Path, count: int) -> None:
    seconds = {}
    for watch in (True, False):
        with provider({"latency": 0.5}) as url:
            config = {
                "models": {"sim": {"base_url": url, "model": "sim", "max_workers": 20}},
                "judges": {"judge": {"base_url": url, "model": "judge", "max_workers": 20}},
                "datasets": datasets(Workload(10, 100, 1), folder / str(watch), scorer="judge"),
                "watch": watch,
            }
            seconds[watch] = timed(f"watch: {watch}".lower(), folder / str(watch), config)
    print(json.dumps({"speedup": round(seconds[False] / seconds[True], 2)}))


def pairwise(folder: Path, count: int) -> None:
    data = datasets(Workload(1, count, 1), folder, scorer={"name": "judge", "mode": "pairwise"})
    [dataset] = data
    models = {f"m{number}": {"replay": f"m{number}.jsonl"} for number in range(12)}
    for name in models:
        with (folder / f"{name}.jsonl").open("w") as file:
            for i in range(count):
                response = f"{name} on question {i}. " + "Add each column from the right, and carry as needed. " * 25
                file.write(json.dumps({"dataset": dataset, "id": i, "response": response}) + "\n")
    with provider({}) as url:
        config = {"models": models, "judges": {"judge": {"base_url": url, "model": "judge"}}, "datasets": data}
        timed("check", folder, config, command="check")
        began = time.time()
        timed("judge", folder, config)
        seen = stats(url)
        print(json.dumps({"first_call_s": round(seen["first_request_at"] - began, 2), "calls": seen["requests"]}))
        shutil.rmtree(folder / "results" / "metrics")
        timed("rescore", folder, config)


def main() -> None:
    workloads = {workload.__name__: workload for workload in (rows, wide, flight, judged, pairwise)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=workloads)
    parser.add_argument("--count", type=int, default=800, help="samples, for `rows` and `pairwise`")
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        workloads[options.workload](folder.absolute(), options.count)


if __name__ == "__main__":
    main()
