"""Validate a config and every row of its data, show each dataset's first prompt as it would be sent, count the
requests that are stored and those that are new, and estimate the cost. Nothing is asked and nothing is spent."""

import asyncio
import json
from argparse import ArgumentParser
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from evalmake.config.variants import model_label, split_dataset
from evalmake.files import read_lines
from evalmake.lmeval.asking import LmEvalMethod
from evalmake.models.money import planned_usage
from evalmake.plan.cost import USUAL_REPLY_TOKENS, estimate_cost, mean_reply_lengths
from evalmake.plan.detectable import detectable_differences
from evalmake.plan.parse import load_config
from evalmake.plan.plan import Plan, make_plan
from evalmake.plan.requests import model_settings, request_maker
from evalmake.plan.reuse import contested_folders, reuse_offers
from evalmake.plan.samples import prepare
from evalmake.plan.until import check_can_run_together
from evalmake.records import Sample, words_of
from evalmake.store.folders import find_folder
from evalmake.store.journals import Journals, check_format
from evalmake.store.spending import ledgers
from evalmake.terminal_text import aligned, printable

_CHARACTERS_SHOWN = 3000


def main(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("config", type=Path)
    parser.add_argument("--full", action="store_true", help="show long prompts whole")
    options = parser.parse_args(words)
    config = load_config(options.config)
    for notice in config.notices:
        print(printable(notice))
    backends = config.backends
    check_format(config.store)
    for backend in backends.values():
        backend.check_files()

    check_can_run_together(config)
    if any(task.until and task.until.baseline for task in config.datasets.values()):
        from evalmake.stages.until.baseline import check_baselines  # It needs NumPy.

        check_baselines(config)

    # Samples are rendered into a temporary folder, so that the user's results stay as they are.
    with TemporaryDirectory() as scratch:
        plan = make_plan(replace(config, results=Path(scratch)))
        for dataset in dict.fromkeys(dataset for _, dataset in config.pairs()):
            _show_first_prompt(plan, dataset, options.full)
        if any(config.models[model].stored for model, _ in config.pairs()):
            asyncio.run(_show_costs(plan))
        else:
            print("Replayed replies cost nothing.")
        if any(task.until for task in config.datasets.values()):
            print("A dataset with `until` is counted in full, which is the most that it can take.")
        if config.judges:
            print("Judges' calls are not estimated.")
        if config.environments:
            print("An episode is counted only up to its first new reply. It may take up to `max_steps` of them.")
        for line in detectable_differences(plan):
            print(printable(line))
        for offer in reuse_offers(plan.config, backends):
            print(printable(offer))

    problems = [f"{name}: {why}" for name, backend in backends.items() if (why := backend.missing_credentials())]
    print("\n".join(problems) or "The config is valid.")
    return 1 if problems else 0


def _show_first_prompt(plan: Plan, dataset: str, full: bool) -> None:
    """Render and check every sample of the dataset, and print the first as its first model would get it."""
    model, backend = next(iter(plan.config.runners(dataset).items()))
    task = plan.config.datasets[dataset]
    prepared = prepare(plan, dataset)
    sample = next(read_lines(plan.results.samples(dataset), Sample))
    request = request_maker(backend, dataset, task)(sample, 0)
    if task.lm_eval:
        request = next(LmEvalMethod(backend, model_settings(backend, dataset)).requests(task, sample, request))
    scorers = ", ".join(scorer.name() for scorer in plan.config.scorers[dataset])
    lines = [f"== {dataset}: {prepared.questions} of {prepared.rows} rows, {task.method}, scored by {scorers}"]
    for message in request.messages:
        text = words_of(message)
        if len(text) > _CHARACTERS_SHOWN and not full:
            text = f"{text[:1000]}\n[... --full shows the rest ...]\n{text[-2000:]}"
        lines += [f"[{message['role']}]", text]
    extras = {
        "choices to weigh": not task.generates() and sample.choices,
        "later turns": sample.turns,
        "tools": [tool["function"]["name"] for tool in sample.tools] + task.functions,
        "environment": task.environment,
        "brief of the simulated user": sample.brief,
        "target": sample.target,
        f"parameters for {model}": task.generates() and request.defaults | request.params,
    }
    lines += [f"[{name}] {json.dumps(value, ensure_ascii=False)}" for name, value in extras.items() if value]
    print(printable("\n".join(lines)), end="\n\n")


async def _show_costs(plan: Plan) -> None:
    config = plan.config
    rows = [["model", "dataset", "stored", "new", "input tokens", "output tokens", "cost"]]
    costs = []
    counted_keys: dict[Path, set[str]] = defaultdict(set)
    contested = contested_folders(config)
    for model, backend in config.models.items():
        if not backend.stored:
            continue
        folder = find_folder(config.store, backend.identity())
        if folder in contested:
            folder = plan.results.root / model  # An empty folder, because a run would not reuse those replies.
        with closing(Journals(folder)) as journals:
            reply_lengths = mean_reply_lengths(journals)
            for dataset in (dataset for name, dataset in config.pairs() if name == model):
                samples = read_lines(plan.results.samples(dataset), Sample)
                name, variant = split_dataset(dataset)
                length = reply_lengths.get(dataset) or reply_lengths.get(name)
                estimate = await estimate_cost(plan, model, dataset, samples, journals, counted_keys[folder], length)
                usage = planned_usage(estimate.input_tokens, round(estimate.output_tokens), backend.in_batches())
                counts = (len(estimate.stored), len(estimate.new), usage.input_tokens, usage.output_tokens)
                cost = ""
                if backend.price:
                    costs.append(backend.price.of(usage))
                    cost = f"{costs[-1]:.4f}"
                rows.append([model_label(model, variant), name, *map("{:,}".format, counts), cost])
    print("\n".join(aligned(rows)), end="\n\n")
    print(f"Estimated cost: {sum(costs):.4f}." if costs else "Give a model's `price` to see costs.")
    print(f"Replies are taken to be as long as stored ones, else max_tokens, else {USUAL_REPLY_TOKENS} tokens.")
    if config.budget:
        spent = sum(ledger.spent() for ledger in ledgers(config.store, config.backends.values()).values())
        print(f"Of the top-level budget of {config.budget:g}, {max(0, config.budget - spent):.4g} is left.")
