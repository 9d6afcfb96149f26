"""Run lm-eval's own task files through lm-eval and through `lm_eval:`, on the same rows and model, and compare.

    python bench/lm_eval_agreement.py DATA_FOLDER WORK_FOLDER [TASK ...]

The model is a tiny one with random weights and a small tokenizer of GPT-2's kind. Every metric is compared, and
so is each log-likelihood and each reply. That model gets no generated answer right, so tasks that generate are also
run on scripted replies, of which some are right.
"""

import json
import logging
import math
import os
import sys
from pathlib import Path

os.environ |= {"HF_DATASETS_OFFLINE": "1", "TQDM_DISABLE": "1", "HF_DATASETS_DISABLE_PROGRESS_BARS": "1"}

import torch
import transformers
from lm_eval import evaluator, simple_evaluate
from lm_eval.api.model import LM
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import postprocess_generated_text
from lm_eval.tasks import TaskManager
from lm_eval_data import read_lines, write_all

from evalmake.lmeval import catalogue
from evalmake.lmeval.worker.loading import installed_index
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import make_plan
from evalmake.stages.in_process import run_in_process

ROWS = 6
MAX_TOKENS = 8
TOLERANCE = 1e-4
TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>\n{{ m.content }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<assistant>\n{% endif %}"
)
CASES = [
    # The task, its shots, and whether it is also run with the chat template.
    ("hellaswag", 2, True),
    ("ai2_arc", 3, False),
    ("winogrande", 2, True),
    ("boolq", None, False),
    ("piqa", None, False),
    ("truthfulqa_mc2", None, False),
    ("mmlu_stem", 5, True),
    ("leaderboard_bbh_navigate", None, False),
    ("lambada_openai", None, True),
    ("wikitext", None, False),
    ("gsm8k", None, True),
    ("arc_challenge_chat", None, True),
    ("nq_open", 2, False),
    ("mgsm_direct_de", None, False),
    ("bbh_cot_fewshot_navigate", None, False),
    ("mmlu_pro_biology", 2, False),
    ("hendrycks_math500", None, False),
    ("aime24", None, False),
]
SCRIPTS = ("{}", "The answer is {}.", "I do not know.", "So the answer is ({}).", "$\\boxed{{{}}}$", "#### {}")


def save_model(folder):
    texts = [path.read_text() for path in sorted(Path("cais").glob("**/*.jsonl"))]
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2").train_new_from_iterator(texts, 2000)
    tokenizer.chat_template = TEMPLATE
    tokenizer.model_max_length = 4096
    tokenizer.save_pretrained(folder)
    sizes = {"n_embd": 16, "n_layer": 2, "n_head": 2, "n_positions": 4096, "initializer_range": 0.3}
    sizes |= {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0}
    torch.manual_seed(0)
    transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes)).save_pretrained(folder)


class Scripted(LM):
    """Gives replies that were written beforehand, by the document's number. It stops where any of lm-eval's do."""

    loglikelihood = loglikelihood_rolling = None

    def __init__(self, replies):
        super().__init__()
        self.replies = replies

    def generate_until(self, requests):
        return [postprocess_generated_text(self.replies[each.doc_id], each.args[1]["until"], None) for each in requests]


def scripted_replies(samples):
    replies = []
    for number, sample in enumerate(samples):
        target = sample["target"][0] if isinstance(sample["target"], list) else sample["target"]
        replies.append(SCRIPTS[number % len(SCRIPTS)].format(str(target).rpartition("#### ")[2]))
    return replies


def by_evalmake(name, shots, models):
    """For each model, its figures by task and metric, and its raw outputs by id."""
    dataset = {"lm_eval": name} if shots is None else {"lm_eval": name, "shots": shots}
    config = {"models": models, "datasets": {name: dataset}, "results_dir": f"results/{name}"}
    assert run_in_process(make_plan(parse_config(config, Path.cwd()))), f"{name} is incomplete"
    found = {}
    for entry in json.loads(Path(f"results/{name}/summary.json").read_text())["entries"]:
        figures = {(metric["subset"], metric["metric"]): metric["value"] for metric in entry["subsets"]}
        for metric in entry["metrics"]:
            task, _, label = metric["metric"].rpartition("/")
            figures[task or name, label] = metric["value"]
        rows = read_lines(Path(f"results/{name}/predictions/{entry['model']}/{name}_0.jsonl"))
        found[entry["model"]] = figures, {row["id"]: row.get("loglikelihoods") or [row["response"]] for row in rows}
    return found


def figures_and_outputs(results):
    """The same, from lm-eval's results."""
    figures = {
        (task, key.removesuffix(",none")): value
        for task, values in results["results"].items()
        for key, value in values.items()
        if "," in key and "_stderr" not in key
    }
    outputs = {}
    for task, samples in results["samples"].items():
        for sample in samples:
            key = f"{task}/{sample['doc_id']}" if len(results["samples"]) > 1 else sample["doc_id"]
            outputs[key] = [first[0] if isinstance(first, tuple) else first for first, *_ in sample["resps"]]
    return figures, outputs


def is_same(ours, theirs):
    if isinstance(theirs, list):
        return len(ours) == len(theirs) and all(map(is_same, ours, theirs))
    return ours == theirs if isinstance(theirs, str) else math.isclose(ours, theirs, rel_tol=TOLERANCE, abs_tol=1e-9)


def differences(ours, theirs):
    keys = ours.keys() | theirs.keys()
    return [key for key in keys if key not in ours or key not in theirs or not is_same(ours[key], theirs[key])]


def check(name, shots, with_chat, manager, model):
    """Prints a line for each model, and returns whether all agree."""
    options = {"tasks": [name], "num_fewshot": shots, "task_manager": manager, "bootstrap_iters": 0}
    short = {"gen_kwargs": {"max_gen_toks": MAX_TOKENS}}
    local = {"local": "tiny", "params": {"max_tokens": MAX_TOKENS}}
    theirs = {"text": simple_evaluate(model, **options, **short)}
    models = {"text": local | {"chat_template": False}}
    if with_chat:
        theirs["chat"] = simple_evaluate(model, apply_chat_template=True, **options, **short)
        models["chat"] = local | {"chat_template": True}
    output_type = next(iter(theirs["text"]["configs"].values()))["output_type"]
    if output_type == "generate_until":
        replies = scripted_replies(theirs["text"]["samples"][name][:ROWS])
        theirs["scripted"] = simple_evaluate(Scripted(replies), **options)
        rows = [json.dumps({"dataset": name, "id": i, "response": reply}) for i, reply in enumerate(replies)]
        Path(f"{name}.jsonl").write_text("\n".join(rows))
        models["scripted"] = {"replay": f"{name}.jsonl"}

    agrees = True
    for form, (figures, outputs) in by_evalmake(name, shots, models).items():
        expected_figures, expected_outputs = figures_and_outputs(theirs[form])
        differing = differences(figures, expected_figures) + differences(outputs, expected_outputs)
        agrees = agrees and not differing
        count = next(iter(theirs[form]["n-shot"].values()))
        verdict = f"DIFFERENT: {differing}" if differing else "same"
        sizes = f"{len(outputs)} rows, {len(figures)} figures, highest {max(figures.values()):.4g}"
        print(f"{name:26} {output_type:22} {count}-shot {form:9} {sizes}: {verdict}", flush=True)
    return agrees


def main():
    data, work, *names = sys.argv[1:]
    logging.getLogger("lm_eval").setLevel(logging.ERROR)
    evaluator.add_env_info = lambda results: None  # It runs `pip list` after each evaluation.
    torch.set_num_threads(1)
    write_all(Path(work), Path(data), ROWS)
    os.chdir(work)
    if not Path("tiny").exists():
        save_model("tiny")
    manager = TaskManager(include_defaults=False)
    manager.task_index.update(installed_index(str(catalogue.index_file())))  # lm-eval's own index, from the cache.
    model = HFLM("tiny", device="cpu", dtype="float32")
    agreed = [check(*case, manager, model) for case in CASES if not names or case[0] in names]
    print(f"{sum(agreed)} of {len(agreed)} tasks agree.")
    sys.exit(0 if all(agreed) else 1)


if __name__ == "__main__":
    main()
