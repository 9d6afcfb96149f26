"""CPU seconds and peak memory of each feature, at a usual size and at ten times it. Prints a Markdown table.

    python bench/features.py                          everything, in about ten minutes
    python bench/features.py classify json --via cli  some features, through one interface

Models are functions, replays or `provider.py`, which answer at once, so the figures are evalmake's own.
Through Python, the data is a DataFrame and the functions are objects, as in a notebook.
"""

import argparse
import json
import random
import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from race import finish, provider, start

import evalmake.files

Row = dict[str, Any]
Config = dict[str, Any]

APP = '''
import json, zlib
from evalmake import Scorer, verdict

def answer(prompt, row):
    right = zlib.crc32(prompt.encode()) % 4
    return {"response": row["good" if right else "bad"], "contexts": [prompt] * 3}

def judge(prompt):
    words = ["met", "not met"] if "<criterion" in prompt else ["supported", "unsupported"]
    return f"I compared them. Verdict: [[{words[len(prompt) % 5 == 0]}]]"

def numbers(response):
    return {"length": len(response)}

def longest(length):
    return length.max()

def has_stock(state):
    return state == 3

def add(count: int):
    """Add to the stock."""
    return count

class Shop:
    def __init__(self, row):
        self._stock = 0

    def add(self, count: int):
        """Add to the stock."""
        self._stock += count
        return self._stock

    def state(self):
        return self._stock

class Brief(Scorer):
    async def score(self, sample, prediction):
        return verdict(prediction.response, len(prediction.response) < 5)
'''
NOTEBOOK = """
import json, re, app, evalmake, pandas

def as_object(value):
    found = isinstance(value, str) and re.fullmatch(r"app.py:([a-z_]+)", value)
    return getattr(app, found[1]) if found else value

config = json.load(open("eval.yaml"), object_hook=lambda keys: {k: as_object(v) for k, v in keys.items()})
if "path" in config["datasets"]["d"]:
    config["datasets"]["d"]["path"] = pandas.DataFrame(map(json.loads, open("rows.jsonl")))
evalmake.evaluate(config)
"""
COMMANDS = {
    "cli": ["evalmake", "run", "eval.yaml"],
    "snakemake": ["snakemake", "-s", str(evalmake.files.BUNDLED / "Snakefile"), "-c2", "--configfile", "eval.yaml"],
    "python": ["python", "-c", NOTEBOOK],
}
WORDS = ["invoice", "parcel", "refund", "late", "the", "my", "account", "Zürich", "was", "order", "twice", "and"]
FUNCTION = {"python": "app.py:answer"}
JUDGES = {"j": {"python": "app.py:judge"}}


class Job:
    """Writes one feature's files, and gives its config."""

    def __init__(self, folder: Path, url: str) -> None:
        self.folder = folder
        self.url = url
        self.rng = random.Random()

    def write(self, name: str, rows: list[Row]) -> str:
        (self.folder / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return name

    def text(self, words: int) -> str:
        return " ".join(self.rng.choices(WORDS, k=words))

    def config(
        self, count: int, row: Callable[[int], Row] | None = None, model: Config = FUNCTION, **keys: Any
    ) -> Config:
        rows = []
        for i in range(count):
            usual = {"question": f"{self.text(60)}. What is {i} + 7?", "answer": i + 7, "good": str(i + 7), "bad": "0"}
            rows.append(usual | (row(i) if row else {}))
        dataset = {"path": self.write("rows.jsonl", rows), "target": "{{ answer }}", "scorer": "number", **keys}
        if "prompts" not in keys:
            dataset["prompt"] = "{{ question }}"
        return {"models": {"m": model}, "datasets": {"d": dataset}}

    def api(self, count: int, **keys: Any) -> Config:
        return self.config(count, model={"base_url": self.url, "model": "sim", **keys})

    def classes(self, count: int, classes: int, **keys: Any) -> Config:
        def row(i: int) -> Row:
            label = f"{WORDS[i % classes % 12]}_{i % classes * 7919}"
            return {"answer": label, "good": f"This one is for {label}.", "bad": "invoice_0"}

        config = self.config(count, row, scorer="classify", **keys)
        config["models"]["other"] = FUNCTION | {"revision": "2"}
        return config

    def fields(self, count: int, fields: int) -> Config:
        def row(i: int) -> Row:
            value = {f"field{number}": self.text(3) for number in range(fields)}
            return {"answer": value, "good": f"```json\n{json.dumps(value)}\n```", "bad": "{}"}

        return self.config(count, row, scorer="json")

    def judged(self, count: int, **keys: Any) -> Config:
        def row(i: int) -> Row:
            return {"good": self.text(150), "label": self.rng.choice(["yes", "yes", "yes", "no", "", "", "", ""])}

        return self.config(count, row, scorer={"name": "judge", **keys}) | {"judges": JUDGES}

    def episodes(self, count: int, steps: int, call: Row, **keys: Any) -> Config:
        turns = [{"tool_calls": [call]}] * steps + [{"response": "7"}]
        rows = [{"dataset": "d", "id": i, "turn": n, **turn} for i in range(count) for n, turn in enumerate(turns)]
        return self.config(count, model={"replay": self.write("replies.jsonl", rows)}, max_steps=steps + 1, **keys)

    def programs(self, count: int) -> Config:
        def row(i: int) -> Row:
            cases = [{"input": f"{i} {n}\n", "output": str(i + n)} for n in range(10)]
            return {"cases": cases, "good": "```python\nprint(sum(map(int, input().split())))\n```"}

        return self.config(count, row, scorer={"name": "code", "cases": "{{ cases }}"})

    def lm_eval(self, count: int) -> Config:
        config = self.api(count)
        task = {"task": "sums", "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "rows.jsonl"}}}
        task |= {"test_split": "test", "doc_to_text": "question", "doc_to_target": "good"}
        task |= {"output_type": "generate_until", "metric_list": [{"metric": "exact_match"}]}
        return config | {"datasets": {"d": {"lm_eval": self.write("task.yaml", [task])}}}

    def ruler(self, tokens: int) -> Config:
        dataset = {"task": "ruler", "arguments": {"lengths": [tokens], "count": 10}}
        return {"models": {"m": {"python": "app.py:judge"}}, "datasets": {"d": dataset}}


ADD = {"name": "add", "arguments": {"count": 1}}
SHOP = {"environment": "app.py:Shop", "scorer": "app.py:has_stock"}
SHELL = {"name": "shell", "arguments": {"command": "echo a >> notes; wc notes"}}
CRITERIA = {f"item{number}": f"Mentions {word}." for number, word in enumerate(WORDS[:5])}

# For each feature: what its size counts, the usual size, and its config at a size.
FEATURES: dict[str, tuple[str, int, Callable[[Job, int], Config]]] = {
    "budget": ("rows", 1000, lambda job, n: job.api(n, price={"input": 1, "output": 2}, budget=1000)),
    "plugins": ("rows", 1000, lambda job, n: job.config(n, scorer="brief") | {"plugins": ["app.py"]}),
    "http": ("rows", 1000, lambda job, n: job.config(n, model={
        "http": f"{job.url}/chat/completions",
        "body": {"model": "sim", "messages": "{{ messages }}"},
        "response": "{{ json.choices[0].message.content }}",
    })),
    "prompts": ("prompts", 3, lambda job, n: job.classes(200, 10, prompts={
        f"p{i}": f"Style {i}. {{{{ question }}}}" for i in range(n)
    })),
    "classify": ("rows", 1000, lambda job, n: job.classes(n, 10)),
    "classes": ("classes", 20, lambda job, n: job.classes(2000, n)),
    "json": ("rows", 1000, lambda job, n: job.fields(n, 8)),
    "fields": ("fields", 8, lambda job, n: job.fields(500, n)),
    "aggregate": ("rows", 1000, lambda job, n: job.config(n, scorer={
        "name": "app.py:numbers", "aggregate": "app.py:longest"
    })),
    "checklist": ("rows", 200, lambda job, n: job.judged(n, mode="checklist", criteria=CRITERIA)),
    "labels": ("rows", 500, lambda job, n: job.judged(n, mode="faithfulness", labels="label")),
    "lm_eval": ("rows", 500, Job.lm_eval),
    "code": ("programs", 20, Job.programs),
    "ruler": ("tokens", 12_800, Job.ruler),
    "environment": ("episodes", 100, lambda job, n: job.episodes(n, 3, ADD, **SHOP)),
    "steps": ("steps", 20, lambda job, n: job.episodes(20, n, ADD, **SHOP)),
    "functions": ("episodes", 100, lambda job, n: job.episodes(n, 1, ADD, functions=["app.py:add"])),
    "workspace": ("episodes", 10, lambda job, n: job.episodes(n, 3, SHELL, environment="workspace")),
}  # fmt: skip


def measure(feature: str, size: int, interface: str, folder: Path, url: str) -> str:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "app.py").write_text(APP)
    _, _, make_config = FEATURES[feature]
    (folder / "eval.yaml").write_text(json.dumps(make_config(Job(folder, url), size)))
    usage = finish(start(COMMANDS[interface], folder, Path(sys.executable).parent), limit=300)
    if usage["exit"]:
        return f"failed: {(folder / 'log.txt').read_text()[-300:]!r}"
    return f"{usage['cpu_s']} s, {usage['largest_process_mb']} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", help=", ".join(FEATURES))
    parser.add_argument("--via", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it")
    options = parser.parse_args()
    headings = ["Feature", "Usual size", *(f"{via}{times}" for via in options.via for times in ("", ", ten times"))]
    print("|", " | ".join(headings), "|\n" + "|---" * len(headings) + "|")
    with tempfile.TemporaryDirectory() as scratch, provider({}) as url:
        root = (options.keep or Path(scratch)).absolute()
        for feature in options.features or FEATURES:
            unit, usual, _ = FEATURES[feature]
            cells = [f"`{feature}`", f"{usual:,} {unit}"]
            for via in options.via:
                for size in (usual, 10 * usual):
                    cells.append(measure(feature, size, via, root / f"{feature}-{size}-{via}", url))
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
