"""Render and check every sample, before anything is spent."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalmake import usercode
from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.files import digest, is_intact, read_json, read_lines, sha256_of, write_json, writing_lines
from evalmake.models import tools
from evalmake.plan.columns import check_columns
from evalmake.plan.plan import Plan
from evalmake.records import Sample
from evalmake.scoring.base import ContextScorer, Scorer
from evalmake.scoring.primary import check_primary
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.turns import turn_samples
from evalmake.workers.client import Worker
from evalmake.workers.loading import check_defined
from evalmake.workers.messages import CallError

_SHARD_KEYS = 720720
"""The number of distinct shard keys. It divides evenly by every number of shards up to 16."""


class RowFunctionError(UserError):
    """A dataset's `read` or `row` function raised an exception, crashed or hung. Other datasets can still run."""


class SamplesInfo(Struct, kw_only=True):
    """Stands beside a dataset's samples file, and says what it was made from."""

    digest: str
    sha256: str = ""
    """The hash of the samples file."""
    checked: str = ""
    """A digest of the samples and of the scorers that have accepted them."""
    shard_keys: list[int] = []
    """A hash of each sample's prompt. It decides the shard, so that equal prompts meet in one job and are paid once."""
    questions: int = 0
    rows: int = 0
    """In the whole dataset, before any `limit`."""
    scorer_options: list[dict[str, Any]] = []
    """For each scorer, the options that it took from the targets of the whole dataset, such as its labels."""

    def indexes(self, shard: int, shards: int) -> list[int]:
        return [index for index, key in enumerate(self.shard_keys) if key % shards == shard]

    def with_options(self, scorers: list[Scorer]) -> list[Scorer]:
        """The dataset's scorers, with the options that they took from its targets."""
        return _with_options(scorers, self.scorer_options)


def prepare(plan: Plan, dataset: str) -> SamplesInfo:
    """Write the dataset's samples for the jobs to read, unless they are there already."""
    path = plan.results.samples(dataset)
    info_path = plan.results.prepared(dataset)
    checked = plan.checks_digests[dataset]
    task = plan.config.datasets[dataset]
    scorers = plan.config.scorers[dataset]
    columns = sorted({tuple(model.columns()) for model in plan.config.runners(dataset).values()})
    wanted = digest(plan.code, plan.data[dataset], task.asked(), _needs_rows(plan, dataset), columns)
    if dataset in plan.environments:
        wanted = digest(wanted, plan.environments[dataset])
    prepared = read_json(info_path, SamplesInfo)
    if prepared and prepared.digest == wanted and is_intact(path, prepared.sha256):
        if prepared.checked == checked:
            return prepared
        # If a new scorer refuses a sample, they are all made again below, which names each bad row.
        with suppress(UserError):
            seen_columns: set[str] = set()
            for sample in read_lines(path, Sample):
                check_sample(scorers, sample)
                seen_columns.update(sample.row)
            _check_seen_columns(scorers, seen_columns, prepared)
            prepared.scorer_options = _options_from_targets(plan, dataset)
            prepared.checked = checked
            write_json(info_path, prepared)
            return prepared
    info_path.unlink(missing_ok=True)
    prepared = SamplesInfo(digest=wanted, checked=checked)
    all_take_whole_row = all("row" in names for names in columns)
    with writing_lines(path) as writer:
        for sample in checked_samples(plan, dataset, prepared):
            writer.write(sample)
            prepared.shard_keys.append(_shard_key(task, sample, with_row=all_take_whole_row))
    prepared.scorer_options = _options_from_targets(plan, dataset)
    prepared.sha256 = sha256_of(path)
    write_json(info_path, prepared)
    return prepared


def _needs_rows(plan: Plan, dataset: str) -> bool:
    if plan.config.datasets[dataset].environment or any(scorer.needs_row for scorer in plan.config.scorers[dataset]):
        return True
    return any(model.columns() for model in plan.config.runners(dataset).values())


def _options_from_targets(plan: Plan, dataset: str) -> list[dict[str, Any]]:
    """Counting the targets takes another pass over the rows, so it is done only if a scorer needs them."""
    task = plan.config.datasets[dataset]
    scorers = plan.config.scorers[dataset]
    if not any(scorer.needs_all_targets for scorer in scorers):
        return [{} for _ in scorers]
    from evalmake.data.samples import count_targets

    with _errors_naming(dataset):
        with _row_function_errors(task):
            counts = count_targets(task)
        options = [scorer.options_from_targets(counts) for scorer in scorers]
        check_primary(ScorerSet(task, _with_options(scorers, options)), "primary", targets_read=True)
    return options


def _with_options(scorers: list[Scorer], options: list[dict[str, Any]]) -> list[Scorer]:
    return [replace(scorer, **own) if own else scorer for scorer, own in zip(scorers, options, strict=True)]


def _shard_key(task: Task, sample: Sample, with_row: bool) -> int:
    asked = [*sample.messages[-1:], sample.row] if with_row else sample.messages[-1:]
    if task.user and task.user.opens:
        asked = [{"id": sample.id}]
    return int.from_bytes(hashlib.sha256(msgspec.json.encode(asked)).digest()[:8]) % _SHARD_KEYS


def checked_samples(plan: Plan, dataset: str, counts: SamplesInfo) -> Iterator[Sample]:
    """The dataset's samples, each accepted by its scorers. This also sets `questions` and `rows` in `counts`."""
    from evalmake.data.samples import render_samples
    from evalmake.lmeval.samples import selected_samples

    task = plan.config.datasets[dataset]
    scorers = plan.config.scorers[dataset]
    columns = {name: model.columns() for name, model in plan.config.runners(dataset).items()}
    environment = plan.config.environments.get(dataset)

    def check(sample: Sample) -> None:
        if environment:
            environment.check(sample.row, task)
        check_sample(scorers, sample)
        check_columns(columns, sample.row)

    def samples() -> Iterator[Sample]:
        if task.lm_eval:
            counts.rows = yield from selected_samples(task, plan.config.builds[dataset], check)
            return
        with_rows = _needs_rows(plan, dataset)
        with _row_function_errors(task):
            counts.rows = yield from render_samples(task, with_rows, check, models_read_rows=all(columns.values()))

    with _errors_naming(dataset):
        tools.schemas(task)
        if environment:
            environment.check_setup(task)
        clusters: set[str] = set()
        seen_columns: set[str] = set()
        for sample in samples():
            seen_columns.update(sample.row)
            if len(clusters) < 2:
                clusters.add(sample.cluster)
            counts.questions += sample.rotation == 0
            yield sample
        if not counts.questions:
            raise UserError("there are no rows.")
        _check_seen_columns(scorers, seen_columns, counts)
        is_whole_dataset = counts.questions == counts.rows
        if task.cluster and is_whole_dataset and counts.questions > 1 and len(clusters) == 1:
            raise UserError("`cluster` is the same for every row, which leaves nothing to estimate an error from.")


def _check_seen_columns(scorers: list[Scorer], columns: set[str], counts: SamplesInfo) -> None:
    if counts.questions < counts.rows:
        return  # The rows that `limit` left out may have more columns.
    for scorer in scorers:
        if isinstance(scorer, ContextScorer):
            scorer.check_columns(sorted(columns))


@contextmanager
def _row_function_errors(task: Task) -> Iterator[None]:
    try:
        yield
    except CallError as error:
        # A function that cannot be found or imported is a mistake in the config, which stops the whole run.
        for reference in filter(None, [task.read, task.row]):
            with Worker(usercode.file_of(reference), task.function_timeout, tools.TIMEOUT_OPTION) as worker:
                worker.call("", check_defined, reference)
        raise RowFunctionError(str(error)) from None


@contextmanager
def _errors_naming(dataset: str) -> Iterator[None]:
    try:
        yield
    except RowFunctionError as error:
        raise RowFunctionError(f"datasets.{dataset}: {error}") from None
    except UserError as error:
        raise UserError(f"datasets.{dataset}: {error}") from None


def check_sample(scorers: list[Scorer], sample: Sample) -> None:
    try:
        turns = turn_samples(sample) if sample.turns else [sample]
        for scorer in scorers:
            for turn in turns if scorer.each_turn else turns[-1:]:
                scorer.check(turn)
    except UserError as error:
        raise UserError(f"id {sample.id}: {error}") from None
