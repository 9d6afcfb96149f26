"""Set stored replies aside, so that the next run asks, and pays, for them again.

  evalmake forget eval.yaml --model qwen --outcome refused          says what it would forget
  evalmake forget eval.yaml --model qwen --outcome refused --yes    forgets it

Nothing is deleted: the replies move to the model's `forgotten` folder in the store, and still count towards a budget.
"""

import asyncio
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from evalmake.config.variants import split_dataset, split_label
from evalmake.errors import UserError, suggest
from evalmake.files import atomic_write
from evalmake.models.thinking import Markers, parse_reply
from evalmake.plan.checks import check_known
from evalmake.plan.config import Config
from evalmake.plan.cost import estimate_cost
from evalmake.plan.parse import load_config
from evalmake.plan.plan import Plan, make_plan
from evalmake.plan.samples import SamplesInfo, checked_samples
from evalmake.progress.lock import locked
from evalmake.records import Request
from evalmake.store.folders import find_folder
from evalmake.store.journals import JournalEntry, Journals, decode, journal_paths, read_entries
from evalmake.store.lease import live_leases


def main(parser: ArgumentParser, words: list[str]) -> None:
    _add_arguments(parser)
    options = parser.parse_args(words)
    config = load_config(options.config)
    plan = make_plan(config)
    backends = config.backends
    model, variant = split_label(options.model)
    check_known(model, backends, "--model")
    datasets = _chosen_datasets(config, model, variant, options.dataset)
    folder = find_folder(config.store, backends[model].identity())
    markers = backends[model].reasoning_markers

    with locked(plan.results):
        if live_leases(folder / "leases"):
            raise UserError(f"A job is still asking {model}. Wait for it to end.")
        keys = _keys_used_by(plan, model, datasets, folder)

        def selected(entry: JournalEntry) -> bool:
            # Without a variant, a dataset's name also covers variants that the config no longer has.
            is_named = entry.dataset in datasets or (not variant and split_dataset(entry.dataset)[0] in options.dataset)
            if datasets and not is_named and entry.key not in keys:
                return False
            if entry.reply.step:
                # An episode's log is forgotten only if all of its replies are.
                return not (options.outcome or options.fingerprint)
            if options.outcome and _outcome(entry, markers) not in options.outcome:
                return False
            return not options.fingerprint or entry.reply.settings.get("system_fingerprint") in options.fingerprint

        counts = Counter[tuple[str, str]]()
        for journal in journal_paths(folder):
            entries = list(filter(selected, read_entries(journal)))
            counts.update((entry.dataset, _outcome(entry, markers)) for entry in entries if not entry.reply.step)
            if entries and options.yes:
                _invalidate_results(plan, model)
                _move_entries(journal, folder / f"forgotten/{time.time_ns()}.jsonl", selected)

    for (dataset, outcome), count in sorted(counts.items()):
        print(f"{model} on {dataset}: {count} {outcome}")
    if options.yes:
        print(f"Forgot {counts.total()} replies.")
    else:
        print(f"Would forget {counts.total()} replies. Add --yes to do it.")


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", type=Path)
    parser.add_argument("--model", required=True, help="a model or judge of the config, or MODEL/VARIANT")
    parser.add_argument("--dataset", nargs="+", default=[], help="only replies to these datasets")
    parser.add_argument(
        "--outcome",
        nargs="+",
        choices=["ok", "truncated", "refused", "too_long", "empty"],
        help="only replies with these outcomes",
    )
    parser.add_argument("--fingerprint", nargs="+", help="only replies with such a `system_fingerprint`")
    parser.add_argument("--yes", action="store_true", help="forget them; without it, they are only counted")


def _chosen_datasets(config: Config, model: str, variant: str, names: list[str]) -> list[str]:
    """The plan's datasets that have one of these names and this variant. Empty if neither was given."""
    known = {split_dataset(dataset)[0] for dataset in config.datasets}
    for name in names:
        check_known(name, known, "--dataset")
    chosen = [dataset for dataset in config.datasets if split_dataset(dataset)[0] in (names or known)]
    if not variant:
        return chosen if names else []
    own = [dataset for name, dataset in config.pairs() if name == model and dataset in chosen]
    variants = {split_dataset(dataset)[1] for dataset in own}
    if variant not in variants:
        raise UserError(f"{model} has no variant '{variant}' there. {suggest(variant, variants)}")
    return [dataset for dataset in own if split_dataset(dataset)[1] == variant]


def _move_entries(journal: Path, target: Path, selected: Callable[[JournalEntry], bool]) -> None:
    with journal.open("rb") as file, atomic_write(journal) as kept, atomic_write(target) as moved:
        for line in file:
            entry = decode(line)
            if entry and selected(entry):
                moved.write(line)
            else:
                kept.write(line)


def _outcome(entry: JournalEntry, markers: Markers) -> str:
    """The outcome as scoring sees it. Stop strings are not applied, because the store does not keep the request."""
    reply = parse_reply(entry.reply, Request(), markers)
    empty = reply.outcome == "ok" and not (reply.text.strip() or reply.tool_calls) and reply.loglikelihood is None
    return "empty" if empty else reply.outcome


def _keys_used_by(plan: Plan, model: str, datasets: list[str], folder: Path) -> set[str]:
    """The keys of the replies that these datasets use. Some may be stored under another dataset's name."""
    keys: set[str] = set()
    if model not in plan.config.models:  # It is a judge, whose requests are not known before scoring.
        return keys
    with closing(Journals(folder)) as journals:
        for dataset in datasets:
            samples = checked_samples(plan, dataset, SamplesInfo(digest=""))
            estimate = asyncio.run(estimate_cost(plan, model, dataset, samples, journals, set()))
            keys |= estimate.stored | estimate.steps
    return keys


def _invalidate_results(plan: Plan, name: str) -> None:
    """Delete the results that may rest on forgotten replies, so that the next run makes them again."""
    config = plan.config
    for model, dataset in config.pairs():
        plan.results.metrics(model, dataset).unlink(missing_ok=True)
        user = config.datasets[dataset].user
        speakers = [config.models[model], config.judges[user.model]] if user else [config.models[model]]
        if config.backends[name].identity() in [speaker.identity() for speaker in speakers]:
            for shard in plan.shards(model):
                plan.results.status(model, dataset, shard).unlink(missing_ok=True)
