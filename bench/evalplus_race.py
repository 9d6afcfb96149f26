"""CPU time to score HumanEval+ or MBPP+, beside the evalplus package in an environment of its own.

    python bench/evalplus_race.py humaneval HumanEvalPlus.jsonl.gz other-venv/bin/python [--every 4]

The programs are the reference solutions, because evalplus has no sandbox.
"""

import argparse
import gzip
import json
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path


def write_lines(path: Path, rows: list[dict[str, object]]) -> None:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(label: str, command: list[str], folder: Path, environment: dict[str, str]) -> None:
    before = cpu_seconds()
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    scores = [line for line in done.stdout.splitlines() if line.startswith(("pass@1", "m "))]
    print(f"{label}: {cpu_seconds() - before:.1f} s", *scores, sep="\n    ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", choices=["humaneval", "mbpp"])
    parser.add_argument("file", help="the makers' .jsonl.gz file")
    parser.add_argument("python", help="a Python that has evalplus")
    parser.add_argument("--every", type=int, default=1, help="take every n-th problem")
    options = parser.parse_args()
    with gzip.open(options.file) as file:
        problems = [json.loads(line) for line in file][:: options.every]
    programs = {row["task_id"]: row["prompt"] + row["canonical_solution"] for row in problems}

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_lines(folder / "problems.jsonl", problems)
        write_lines(folder / "replies.jsonl", [{"dataset": "d", "id": i, "response": p} for i, p in programs.items()])
        config = {
            "models": {"m": {"replay": "replies.jsonl"}},
            "datasets": {"d": {"task": f"{options.dataset}_plus", "path": "problems.jsonl"}},
        }
        (folder / "eval.yaml").write_text(json.dumps(config))
        environment = {
            "EVALMAKE_CACHE": str(folder / "cache"),
            "XDG_CACHE_HOME": str(folder / "cache"),
            f"{options.dataset.upper()}_OVERRIDE_PATH": str(folder / "problems.jsonl"),
        }
        evalmake = [str(Path(sys.executable).with_name("evalmake")), "run", "eval.yaml", "--forceall"]
        for run in ("first", "cached"):
            measure(f"evalmake, {run} run", evalmake, folder, environment)
            write_lines(folder / f"{run}.jsonl", [{"task_id": i, "solution": p} for i, p in programs.items()])
            command = [os.path.abspath(options.python), "-m", "evalplus.evaluate", options.dataset, f"{run}.jsonl"]
            measure(f"evalplus, {run} run", command, folder, environment)


if __name__ == "__main__":
    main()
