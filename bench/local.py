# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp"]
# ///
"""Race on log-likelihood scoring with a local model, and check that the numbers agree.

    uv run bench/local.py mmlu FOLDER    # FOLDER holds the dev/ and test/ of MMLU's data.tar
    uv run bench/local.py hellaswag hellaswag_val.jsonl --skip 500

Both tools run in one environment, in float32, on the same rendered prompts.
"""

import argparse
import csv
import json
import math
import subprocess
import tempfile
import time
from pathlib import Path

from race import ENVIRONMENTS, finish, start

Item = dict[str, object]

LM_EVAL = """
import json
import lm_eval
from lm_eval.tasks import TaskManager

run = lm_eval.simple_evaluate("hf", "pretrained={model},dtype=float32", tasks=["items"],
                              batch_size={batch}, device="cpu",
                              task_manager=TaskManager(include_path="tasks", include_defaults=False))
rows = sorted(run["samples"]["items"], key=lambda row: row["doc_id"])
json.dump([[float(reply[0]) for reply in row["filtered_resps"]] for row in rows], open("lm-eval.json", "w"))
"""


def mmlu(data: Path, skip: int, count: int | None) -> list[Item]:
    """Five-shot: a long shared prefix and one-token choices."""

    def rows(split: str, subject: str) -> list[list[str]]:
        with (data / f"{split}/{subject}_{split}.csv").open(newline="") as file:
            return list(csv.reader(file))

    def ask(row: list[str]) -> str:
        return "\n".join(
            [row[0], *(f"{letter}. {text}" for letter, text in zip("ABCD", row[1:5], strict=True)), "Answer:"]
        )

    items: list[Item] = []
    for subject in ("anatomy", "marketing", "philosophy"):
        shots = "".join(f"{ask(row)} {row[5]}\n\n" for row in rows("dev", subject))
        for row in rows("test", subject)[skip : skip + (count or 150) // 3]:
            items.append({"context": shots + ask(row), "choices": list("ABCD"), "label": "ABCD".index(row[5])})
    return items


def hellaswag(data: Path, skip: int, count: int | None) -> list[Item]:
    """Zero-shot: four long endings share one context."""
    with data.open() as file:
        rows = [json.loads(line) for line in file][skip : skip + (count or 250)]
    return [{"context": row["ctx"].strip(), "choices": row["endings"], "label": row["label"]} for row in rows]


def install(project: Path | None, model: str) -> Path:
    folder = ENVIRONMENTS / "local"
    python = str(folder / "bin/python")
    if not folder.exists():
        subprocess.run(["uv", "venv", "-q", "--seed", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "torch==2.13.0"], check=True)
    ours = ["--reinstall-package", "evalmake", f"{project}[local]"] if project else []
    subprocess.run(
        ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, "lm-eval[hf]==0.4.13", *ours], check=True
    )
    fetch = f"from transformers import pipeline; pipeline('text-generation', {model!r})"
    subprocess.run([python, "-c", fetch], check=True, capture_output=True)
    return folder / "bin"


def timed(command: list[str], folder: Path, programs: Path) -> dict[str, float]:
    began = time.time()
    usage = finish(start(command, folder, programs), limit=1800)
    return {"wall_s": round(time.time() - began, 1), **usage}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=["mmlu", "hellaswag"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--skip", type=int, default=0, help="start further on, for other items")
    parser.add_argument("--count", type=int, help="items; by default 150 of MMLU or 250 of HellaSwag")
    parser.add_argument("--batch", type=int, help="lm-eval's batch size; by default the fastest that was found")
    parser.add_argument("--peer-only", action="store_true")
    options = parser.parse_args()
    programs = install(None if options.peer_only else Path.cwd(), options.model)
    folder = Path(tempfile.mkdtemp(prefix="race-local-"))
    items = {"mmlu": mmlu, "hellaswag": hellaswag}[options.workload](options.data, options.skip, options.count)
    (folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))

    (folder / "tasks").mkdir()
    (folder / "tasks/items.yaml").write_text(
        json.dumps(
            {
                "task": "items",
                "dataset_path": "json",
                "dataset_kwargs": {"data_files": {"test": "items.jsonl"}},
                "test_split": "test",
                "output_type": "multiple_choice",
                "doc_to_text": "context",
                "doc_to_choice": "choices",
                "doc_to_target": "label",
                "metric_list": [{"metric": "acc"}],
            }
        )
    )
    batch = options.batch or {"mmlu": 1, "hellaswag": 32}[options.workload]
    (folder / "run.py").write_text(LM_EVAL.format(model=options.model, batch=batch))
    peer = timed(["python", "run.py"], folder, programs)
    print(json.dumps({"tool": "lm-eval", **peer, "folder": str(folder)}), flush=True)
    if options.peer_only:
        return

    task = {
        "path": "items.jsonl",
        "prompt": "{{ context }}",
        "choices": "choices",
        "target": "{{ label }}",
        "scorer": "choice",
        "method": "loglikelihood",
    }
    config = {"models": {"m": {"local": options.model, "dtype": "float32"}}, "datasets": {"items": task}}
    (folder / "eval.yaml").write_text(json.dumps(config))
    ours = timed(["evalmake", "run", "eval.yaml", "--cores", "4"], folder, programs)
    with (folder / "results/predictions/m/items_0.jsonl").open() as file:
        got = [value for line in file for value in json.loads(line)["loglikelihoods"]]
    expected = [value for row in json.loads((folder / "lm-eval.json").read_text()) for value in row]
    gap = max(abs(a - b) if math.isfinite(a) else math.inf for a, b in zip(got, expected, strict=True))
    print(
        json.dumps(
            {
                "tool": "evalmake",
                **ours,
                "speedup": round(peer["wall_s"] / ours["wall_s"], 2),
                "largest_difference": gap,
            }
        )
    )


if __name__ == "__main__":
    main()
