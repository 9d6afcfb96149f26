"""Race lm-eval on a GPU. The model has a real architecture and random weights, so nothing is downloaded.

    python bench/gpu.py TOKENIZER_FOLDER DATA_FOLDER 8b mmlu hellaswag greedy sampled

It needs `evalmake` and `lm_eval` in this environment, and a tokenizer of at most 49,152 tokens, such as SmolLM2's.
DATA_FOLDER holds mmlu/dev/ and mmlu/test/ from MMLU's data.tar, hellaswag/hellaswag.jsonl and gsm8k/test.jsonl.

Random weights cost what trained ones do. They seldom end a reply, so nearly all are as long as `max_tokens`.
Times are for the whole command. The workload `idle` is one item, and so measures start-up and loading.
"""

import argparse
import csv
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SHAPES = {  # Llama 3.2 1B and Llama 3.1 8B, with a smaller vocabulary. `toy` tries this script without a GPU.
    "toy": {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1},
    "1b": {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16},
    "8b": {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
}
MAKE_MODEL = """
import torch, transformers
config = transformers.LlamaConfig(vocab_size=49152, num_attention_heads=32, num_key_value_heads=8,
                                  max_position_embeddings=8192, **{shape})
torch.manual_seed(0)
with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
    transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).save_pretrained({folder!r})
"""
LM_EVAL = """
import json, lm_eval, torch
from lm_eval.tasks import TaskManager
torch.backends.cuda.enable_cudnn_sdp(False)  # This makes lm-eval faster: cuDNN builds a kernel for each new shape.
run = lm_eval.simple_evaluate("hf", "pretrained={model},dtype=bfloat16", tasks=["items"], batch_size={batch},
                              device="cuda" if torch.cuda.is_available() else "cpu", bootstrap_iters=0,
                              task_manager=TaskManager(include_path="tasks", include_defaults=False))
rows = sorted(run["samples"]["items"], key=lambda row: row["doc_id"])
json.dump([row["filtered_resps"] for row in rows], open("lm-eval.json", "w"))
"""
MAX_TOKENS = 256
Item = dict[str, Any]


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def mmlu(data: Path) -> list[Item]:
    """Five-shot, every fourth subject."""

    def rows(path: Path) -> list[list[str]]:
        with path.open(newline="") as file:
            return list(csv.reader(file))

    def ask(row: list[str]) -> str:
        choices = [f"{letter}. {text}" for letter, text in zip("ABCD", row[1:5], strict=True)]
        return "\n".join([row[0], *choices, "Answer:"])

    items = []
    for test in sorted(data.glob("mmlu/test/*.csv"))[::4]:
        dev = data / "mmlu/dev" / test.name.replace("_test", "_dev")
        shots = "".join(f"{ask(row)} {row[5]}\n\n" for row in rows(dev))
        for row in rows(test):
            items.append({"text": shots + ask(row), "choices": list("ABCD"), "label": "ABCD".index(row[5])})
    return items


def hellaswag(data: Path) -> list[Item]:
    """The first 1,000 questions, four times. A number in front keeps the copies from sharing a prefix."""
    rows = lines(data / "hellaswag/hellaswag.jsonl")[:1000]
    return [
        {"text": f"{copy}. {row['ctx'].strip()}", "choices": row["endings"], "label": row["label"]}
        for copy in range(4)
        for row in rows
    ]


def gsm8k(data: Path) -> list[Item]:
    rows = lines(data / "gsm8k/test.jsonl")[:1024]
    return [{"text": f"Question: {row['question']}\nAnswer:", "label": 1} for row in rows]


@dataclass(frozen=True)
class Workload:
    items: Callable[[Path], list[Item]]
    lm_eval_batch: int
    """The fastest that was found for the 8B shape on an H200."""
    sampling: dict[str, float] | None = None
    """None for log-likelihoods, and empty for greedy generation."""


WORKLOADS = {
    "idle": Workload(lambda data: hellaswag(data)[:1], 4),
    "mmlu": Workload(mmlu, 16),
    "hellaswag": Workload(hellaswag, 64),
    "greedy": Workload(gsm8k, 256, {}),
    "sampled": Workload(gsm8k, 256, {"temperature": 0.7, "top_p": 0.95}),
}


def make_model(shape: str, tokenizer: Path) -> Path:
    folder = Path(tempfile.gettempdir()) / f"random-llama-{shape}"
    if not folder.exists():
        subprocess.run([sys.executable, "-c", MAKE_MODEL.format(shape=SHAPES[shape], folder=str(folder))], check=True)
        for file in tokenizer.glob("*token*"):
            shutil.copy(file, folder)
    return folder


def timed(arguments: list[str], folder: Path, limit: float) -> float | str:
    """The seconds that Python took with these arguments, or else what went wrong."""
    began = time.time()
    with (folder / "log.txt").open("w") as log:
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        try:
            code = process.wait(limit)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return f"over {limit:.0f}"
    if code:
        return f"exit {code}: {(folder / 'log.txt').read_text()[-600:]}"
    return round(time.time() - began, 1)


def run_evalmake(folder: Path, model: dict[str, Any], work: Workload, limit: float) -> float | str:
    task: Item = {"path": "items.jsonl", "prompt": "{{ text }}", "target": "{{ label }}"}
    if work.sampling is None:
        task |= {"choices": "choices", "method": "loglikelihood", "target_is": "index"}
    else:
        task |= {"params": {"max_tokens": MAX_TOKENS, **work.sampling}, "scorer": "number"}
    (folder / "eval.yaml").write_text(json.dumps({"models": {"m": model}, "datasets": {"items": task}}))
    return timed(["-m", "evalmake", "run", "eval.yaml"], folder, limit)


def run_lm_eval(folder: Path, model: Path, work: Workload, batch: int, limit: float) -> float | str:
    task: Item = {"task": "items", "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "items.jsonl"}}}
    task |= {"test_split": "test", "doc_to_text": "text"}
    if work.sampling is None:
        task |= {"output_type": "multiple_choice", "doc_to_choice": "choices", "doc_to_target": "label"}
        task |= {"metric_list": [{"metric": "acc"}]}
    else:
        options = {"until": ["Question:"], "max_gen_toks": MAX_TOKENS, "do_sample": bool(work.sampling)}
        task |= {"output_type": "generate_until", "doc_to_target": "text", "metric_list": [{"metric": "exact_match"}]}
        task |= {"generation_kwargs": options | work.sampling}
    (folder / "tasks").mkdir()
    (folder / "tasks/items.yaml").write_text(json.dumps(task))
    (folder / "run.py").write_text(LM_EVAL.format(model=model, batch=batch))
    return timed(["run.py"], folder, limit)


def compare(folder: Path, work: Workload) -> dict[str, float]:
    """Evidence that both tools did the same work."""
    ours = lines(folder / "results/predictions/m/items_0.jsonl")
    theirs = json.loads((folder / "lm-eval.json").read_text())
    if work.sampling is not None:
        return {
            "evalmake_characters": sum(len(row.get("response", "")) for row in ours),
            "lm_eval_characters": sum(len(replies[0]) for replies in theirs),
        }
    got = [value for row in ours for value in row["loglikelihoods"]]
    expected = [float(reply[0]) for replies in theirs for reply in replies]
    differences = [abs(a - b) for a, b in zip(got, expected, strict=True)]
    return {
        "mean_loglikelihood": round(sum(got) / len(got), 1),
        "mean_difference": round(sum(differences) / len(got), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tokenizer", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--model-keys", type=json.loads, default={}, help='for evalmake, as {"dtype": "float32"}')
    parser.add_argument("--batch", type=int, help="lm-eval's batch size; by default the fastest that was found")
    parser.add_argument("--items", type=int, help="take only the first so many")
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--limit", type=float, default=300, help="seconds for each command")
    options = parser.parse_args()
    model = make_model(options.shape, options.tokenizer)
    keys = {"local": str(model), "chat_template": False, **options.model_keys}
    for name in options.workloads:
        work = WORKLOADS[name]
        items = work.items(options.data)[: options.items]
        folder = Path(tempfile.mkdtemp(prefix=f"race-gpu-{name}-"))
        (folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
        ours = run_evalmake(folder, keys, work, options.limit)
        result = {"workload": name, "items": len(items), "evalmake_s": ours}
        if not options.no_peer:
            batch = options.batch or work.lm_eval_batch
            theirs = run_lm_eval(folder, model, work, batch, options.limit)
            result |= {"lm_eval_s": theirs, "lm_eval_batch": batch}
            if isinstance(ours, float) and isinstance(theirs, float):
                result |= {"speedup": round(theirs / ours, 2), **compare(folder, work)}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
