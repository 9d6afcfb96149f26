"""Set stored replies aside, so that the next run asks, and pays, for them again.

  evalmake forget eval.yaml --model qwen --outcome refused          says what it would forget
  evalmake forget eval.yaml --model qwen --outcome refused --yes    forgets it

Nothing is deleted: the replies move to the model's `forgotten` folder in the store, and still count towards a budget.
"""

import asyncio
import time
from argparse import ArgumentParser
from collections import Counter
from contextlib import closing
from pathlib import Path

from evalmake.errors import UserError, suggest
from evalmake.files import atomic_write
from evalmake.models.thinking import Markers, parse_reply
from evalmake.plan.config import load_config
from evalmake.plan.cost import estimate_cost
from evalmake.plan.plan import Plan, make_plan
from evalmake.plan.samples import SamplesInfo, checked_samples
from evalmake.progress.lock import locked
from evalmake.records import Request
from evalmake.store.folders import find_folder
from evalmake.store.journals import JournalEntry, Journals, decode
from evalmake.store.lease import live_leases


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("config", type=Path)
    parser.add_argument("--model", required=True, help="a model or judge of the config")
    parser.add_argument("--dataset", nargs="+", default=[], help="only replies to these datasets")
    parser.add_argument(
        "--outcome", nargs="+", choices=["ok", "truncated", "refused", "too_long", "empty"], help="only these"
    )
    parser.add_argument("--fingerprint", nargs="+", help="only replies with such a `system_fingerprint`")
    parser.add_argument("--yes", action="store_true", help="do it")
    options = parser.parse_args(words)
    plan = make_plan(config := load_config(options.config))
    everyone = config.models | config.judges
    for name, known in [(options.model, [*everyone]), *((dataset, [*config.datasets]) for dataset in options.dataset)]:
        if name not in known:
            raise UserError(f"'{name}' is not in this config. {suggest(name, known)}")
    folder = find_folder(config.store, everyone[options.model].identity())

    markers = everyone[options.model].reasoning_markers

    with locked(plan.results):
        if live_leases(folder / "leases"):
            raise UserError(f"A job is still asking {options.model}. Wait for it to end.")
        keys = _keys(plan, options.model, options.dataset, folder)

        def doomed(entry: JournalEntry | None) -> bool:
            return bool(
                entry
                and (not options.dataset or entry.dataset in options.dataset or entry.key in keys)
                and (not options.outcome or _kind(entry, markers) in options.outcome)
                and (not options.fingerprint or entry.reply.settings.get("system_fingerprint") in options.fingerprint)
            )

        counts = Counter[tuple[str, str]]()
        for journal in sorted(folder.glob("replies/*.jsonl")):
            with journal.open("rb") as file:
                here = Counter((e.dataset, _kind(e, markers)) for e in map(decode, file) if e and doomed(e))
            if here and options.yes:
                _expire(plan, options.model)
                aside = folder / f"forgotten/{time.time_ns()}.jsonl"
                with journal.open("rb") as file, atomic_write(journal) as kept, atomic_write(aside) as forgotten:
                    for line in file:
                        (forgotten if doomed(decode(line)) else kept).write(line)
            counts += here
    for (dataset, outcome), count in sorted(counts.items()):
        print(f"{options.model} on {dataset}: {count} {outcome}")
    print(
        f"Forgot {counts.total()} replies."
        if options.yes
        else f"Would forget {counts.total()} replies. Add --yes to do it."
    )


def _kind(entry: JournalEntry, markers: Markers) -> str:
    """The outcome as scoring sees it, but before any stop string, since the store does not keep the request."""
    reply = parse_reply(entry.reply, Request(), markers)
    empty = reply.outcome == "ok" and not (reply.text.strip() or reply.tool_calls) and reply.loglikelihood is None
    return "empty" if empty else reply.outcome


def _keys(plan: Plan, model: str, datasets: list[str], folder: Path) -> set[str]:
    """The replies that these datasets use, which may have been asked for under another name."""
    keys: set[str] = set()
    with closing(Journals(folder)) as journals:
        for dataset in datasets if model in plan.config.models else ():
            samples = checked_samples(plan, dataset, SamplesInfo(digest=""))
            keys |= asyncio.run(estimate_cost(plan, model, dataset, samples, journals, set())).stored
    return keys


def _expire(plan: Plan, name: str) -> None:
    """Results that may rest on the forgotten replies are to be made again."""
    config = plan.config
    for model, dataset in config.pairs():
        plan.results.metrics(model, dataset).unlink(missing_ok=True)
        if config.models[model].identity() == (config.models | config.judges)[name].identity():
            for shard in plan.shards(model):
                plan.results.status(model, dataset, shard).unlink(missing_ok=True)
