# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp"]
# ///
"""Race on perplexity and on generation with a local model, and check that the results agree.

    uv run bench/local_text.py perplexity wiki.test.raw      # WikiText-2's raw test file
    uv run bench/local_text.py generation test.jsonl         # GSM8K's

Both tools run in one environment, in float32, on the same prompts.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path
from typing import Any

from local import install, timed

LM_EVAL = """
import json
import lm_eval
from lm_eval.tasks import TaskManager

run = lm_eval.simple_evaluate("hf", "pretrained={model},dtype=float32", tasks=["items"], batch_size={batch},
                              device="cpu", apply_chat_template={chat}, bootstrap_iters=0,
                              task_manager=TaskManager(include_path="tasks", include_defaults=False))
rows = sorted(run["samples"]["items"], key=lambda row: row["doc_id"])
json.dump([row["filtered_resps"][0] for row in rows], open("lm-eval.json", "w"))
"""
Work = tuple[str, list[dict[str, str]], dict[str, Any], dict[str, Any]]
"""The model, the items, lm-eval's task and ours."""


def lines(path: Path) -> list[Any]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def perplexity(data: Path, count: int | None) -> Work:
    """The first 9,000 characters of the first long articles: two or three windows each."""
    pages = re.split(r"\n(?= = [^=\n]+ = \n)", data.read_text())
    items = [{"text": page[:9000].strip()} for page in pages if len(page) > 9000][: count or 4]
    metrics = [{"metric": name} for name in ("word_perplexity", "byte_perplexity", "bits_per_byte")]
    peer = {"output_type": "loglikelihood_rolling", "doc_to_text": "", "doc_to_target": "text", "metric_list": metrics}
    return "openai-community/gpt2", items, peer, {"method": "perplexity"}


def generation(data: Path, count: int | None) -> Work:
    """Zero-shot and greedy, through the chat template."""
    rows = lines(data)[: count or 96]
    items = [{"text": f"Question: {row['question']}\nAnswer:", "gold": row["answer"].split("#### ")[1]} for row in rows]
    peer = {
        "output_type": "generate_until",
        "doc_to_text": "text",
        "doc_to_target": "gold",
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
        "generation_kwargs": {"until": ["Question:"], "do_sample": False, "max_gen_toks": 128},
    }
    ours = {"target": "{{ gold }}", "scorer": "number", "params": {"max_tokens": 128, "stop": ["Question:"]}}
    return "HuggingFaceTB/SmolLM2-135M-Instruct", items, peer, ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=["perplexity", "generation"])
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, help="items")
    options = parser.parse_args()
    generating = options.workload == "generation"
    model, items, peer_task, task = (generation if generating else perplexity)(options.data, options.count)
    programs, folder = install(Path.cwd(), model), Path(tempfile.mkdtemp(prefix="race-local-"))
    (folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items))
    (folder / "tasks").mkdir()
    source = {"task": "items", "dataset_path": "json", "dataset_kwargs": {"data_files": {"test": "items.jsonl"}}}
    (folder / "tasks/items.yaml").write_text(json.dumps({**source, "test_split": "test", **peer_task}))
    (folder / "run.py").write_text(LM_EVAL.format(model=model, batch=len(items) if generating else 1, chat=generating))
    dataset = {"path": "items.jsonl", "prompt": "{{ text }}", **task}
    (folder / "eval.yaml").write_text(json.dumps({"models": {"m": {"local": model}}, "datasets": {"items": dataset}}))

    peer = timed(["python", "run.py"], folder, programs)
    print(json.dumps({"tool": "lm-eval", **peer, "folder": str(folder)}), flush=True)
    ours = timed(["evalmake", "run", "eval.yaml", "--cores", "4"], folder, programs)
    expected = json.loads((folder / "lm-eval.json").read_text())
    both = list(zip(lines(folder / "results/predictions/m/items_0.jsonl"), expected, strict=True))
    if generating:
        agreement = {"identical_replies": sum(row["response"].strip() == text.strip() for row, text in both)}
    else:
        agreement = {"largest_difference": max(abs(row["loglikelihoods"][0] - value) for row, value in both)}
    print(json.dumps({"tool": "evalmake", **ours, "speedup": round(peer["wall_s"] / ours["wall_s"], 2), **agreement}))


if __name__ == "__main__":
    main()
