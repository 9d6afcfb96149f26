"""Render and check every sample, before anything is spent."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import msgspec
from msgspec import Struct

from evalmake.errors import UserError
from evalmake.files import digest, is_intact, read_json, read_lines, sha256_of, write_json, writing_lines
from evalmake.models import tools
from evalmake.plan.plan import Plan
from evalmake.records import Sample
from evalmake.scoring.base import Scorer
from evalmake.scoring.scorer_set import turn_samples

_LANES = 720720
"""Divides evenly by every number of shards up to 16."""


class SamplesInfo(Struct, kw_only=True):
    digest: str
    sha256: str = ""
    """The hash of the samples file."""
    checked: str = ""
    """A digest that takes in the scorers which have accepted every sample."""
    lanes: list[int] = []
    """A hash of each sample's prompt. It decides the shard, so that equal prompts meet in one job and are paid once."""
    questions: int = 0
    rows: int = 0
    """In the whole dataset, before any `limit`."""

    def indexes(self, shard: int, shards: int) -> list[int]:
        return [index for index, lane in enumerate(self.lanes) if lane % shards == shard]


def prepare(plan: Plan, dataset: str) -> SamplesInfo:
    """Write the dataset's samples for the jobs to read, unless they are there already."""
    note, path, checked = plan.results.prepared(dataset), plan.results.samples(dataset), plan.checks_digests[dataset]
    task, scorers = plan.config.datasets[dataset], plan.config.scorers[dataset]
    wanted = digest(plan.code, plan.data[dataset], task.asked(), any(scorer.needs_row for scorer in scorers))
    prepared = read_json(note, SamplesInfo)
    if prepared and prepared.digest == wanted and is_intact(path, prepared.sha256):
        if prepared.checked == checked:
            return prepared
        # If a new scorer refuses a sample, they are all made again below, which names each bad row.
        with suppress(UserError):
            for sample in read_lines(path, Sample):
                check_sample(scorers, sample)
            prepared.checked = checked
            write_json(note, prepared)
            return prepared
    note.unlink(missing_ok=True)
    prepared = SamplesInfo(digest=wanted, checked=checked)
    with writing_lines(path) as writer:
        for sample in checked_samples(plan, dataset, prepared):
            writer.write(sample)
            prepared.lanes.append(
                int.from_bytes(hashlib.sha256(msgspec.json.encode(sample.messages[-1:])).digest()[:8]) % _LANES
            )
    prepared.sha256 = sha256_of(path)
    write_json(note, prepared)
    return prepared


def checked_samples(plan: Plan, dataset: str, counts: SamplesInfo) -> Iterator[Sample]:
    """The dataset's samples, each accepted by its scorers. Their number is left in `counts`."""
    from evalmake.data.samples import render_samples

    task, scorers = plan.config.datasets[dataset], plan.config.scorers[dataset]

    def samples() -> Iterator[Sample]:
        with_rows = any(scorer.needs_row for scorer in scorers)
        counts.rows = yield from render_samples(task, with_rows, check=partial(check_sample, scorers))

    with _about(dataset):
        tools.schemas(task)
        clusters: set[str] = set()
        for sample in samples():
            if len(clusters) < 2:
                clusters.add(sample.cluster)
            counts.questions += sample.rotation == 0
            yield sample
        if not counts.questions:
            raise UserError("there are no rows.")
        if task.cluster and len(clusters) < 2 <= counts.questions and counts.questions == counts.rows:
            raise UserError("`cluster` is the same for every row, which leaves nothing to estimate an error from.")


@contextmanager
def _about(dataset: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"datasets.{dataset}: {error}") from None


def check_sample(scorers: list[Scorer], sample: Sample) -> None:
    try:
        for scorer in scorers:
            for each in turn_samples(sample)[0 if scorer.each_turn else -1 :] if sample.turns else [sample]:
                scorer.check(each)
    except UserError as error:
        raise UserError(f"id {sample.id}: {error}") from None
