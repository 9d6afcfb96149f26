"""The start of a run: check every sample, clear what is out of date, and freeze the plan."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from evalmake.errors import UserError
from evalmake.files import read_lines, write_json
from evalmake.plan.plan import Plan
from evalmake.plan.reuse import adopt_old_folders, reuse_offers
from evalmake.plan.samples import check_sample, prepare
from evalmake.progress.selection import Selection
from evalmake.records import Sample
from evalmake.store.journals import open_store


def begin(selection: Selection) -> list[str]:
    """Returns what the user should read before anything is spent."""
    plan, results = selection.plan, selection.plan.results
    open_store(plan.config.store)
    shutil.rmtree(plan.folder.root.parent, ignore_errors=True)
    asked = [dataset for job in (plan.jobs | plan.scoring_jobs).values() for dataset in job.datasets]
    scored = [dataset for _, dataset in set(selection.stale_scores).intersection(plan.to_score)]
    unasked = {dataset for _, dataset, _ in selection.stale_shards}.intersection(asked) if plan.may_ask else ()
    for name in {name for dataset in unasked for scorer in plan.config.scorers[dataset] for name in scorer.judges()}:
        if plan.to_score and (why := plan.config.judges[name].missing_credentials()):
            raise UserError(f"the judge '{name}': {why}")
    for name in dict.fromkeys(job.model for job in plan.jobs.values()):
        plan.config.models[name].check_files()
    for dataset in dict.fromkeys(asked + sorted(scored)):
        prepare(plan, dataset)
        # Samples kept from an earlier run say nothing of what a scorer needs today, such as its sandbox.
        check_sample(plan.config.scorers[dataset], next(read_lines(results.samples(dataset), Sample)))

    notices = adopt_old_folders(plan.config)
    to_ask = {model for model, _, _ in selection.stale_shards}.intersection(job.model for job in plan.jobs.values())
    to_ask.update(name for dataset in scored for scorer in plan.config.scorers[dataset] for name in scorer.judges())
    notices += reuse_offers(plan.config, sorted(to_ask))

    # Leave no file that could be taken for a result of this config and is not one.
    stale = [*results.summaries, results.summarized] if selection.stale_summary else []
    stale += [path for pair in selection.stale_scores for path in (results.scores(*pair), results.metrics(*pair))]
    for path in (*stale, *_spare_shards(plan)):
        path.unlink(missing_ok=True)

    plan.folder.done.mkdir(parents=True)
    write_json(plan.folder.shards, [(*pair, shard) for pair in plan.config.pairs() for shard in plan.shards(pair[0])])
    plan.freeze()
    return notices


def _spare_shards(plan: Plan) -> Iterator[Path]:
    """What a run with more shards left behind."""
    for name, model in plan.config.models.items():
        for example in (plan.results.predictions(name, "", 0), plan.results.status(name, "", 0)):
            for path in example.parent.glob(f"*{example.suffix}"):
                parts = re.fullmatch(r"(.+)_(\d+)", path.stem)
                if parts and parts[1] in plan.config.datasets and int(parts[2]) >= model.shards:
                    yield path
