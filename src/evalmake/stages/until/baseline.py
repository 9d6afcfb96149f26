"""The stored results that `until: {baseline: ...}` compares with."""

from pathlib import Path

import msgspec
import numpy as np

from evalmake.config.variants import split_dataset
from evalmake.errors import UserError
from evalmake.files import read_json, read_lines
from evalmake.plan.config import Config
from evalmake.plan.paths import ResultPaths
from evalmake.plan.plan import Plan
from evalmake.plan.until import candidates, until_of
from evalmake.records import Sample, ScoreRow
from evalmake.report.gate import enough_are_paired, same_average
from evalmake.report.matching import settings_difference
from evalmake.report.paired_scores import scored_shares
from evalmake.report.score_table import ScoreTable
from evalmake.report.summary import Summary, SummaryEntry
from evalmake.scoring.primary import primary_so_far
from evalmake.scoring.questions import by_question
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.stopped import oriented_scores
from evalmake.secrets import redacted_json
from evalmake.stages.score import provenance_of
from evalmake.stats.sequential import Scores

_FULL_RUN = "Make it with a full run: `evalmake run CONFIG --config stop_early=false`."


def check_baselines(config: Config) -> None:
    for pairs in candidates(config).values():
        if until_of(config, pairs[0][1]).baseline:
            for pair in pairs:
                baseline_entry(config, *pair)


def baseline_entry(config: Config, model: str, dataset: str) -> SummaryEntry | None:
    """None if the baseline has no complete result for them, as for a new model."""
    where = f"datasets.{split_dataset(dataset)[0]}.until.baseline"
    folder = Path(until_of(config, dataset).baseline or "")
    if folder.resolve() == config.results.resolve():
        raise UserError(f"{where}: this run would overwrite {folder}. Move those results to a folder of their own.")
    summary = read_json(ResultPaths(folder).summary, Summary)
    if not summary:
        raise UserError(f"{where}: {folder} holds no results. {_FULL_RUN}")
    entry = next((entry for entry in summary.entries if entry.pair == (model, dataset) and not entry.error), None)
    if entry and entry.stopping and entry.stopping.is_early:
        raise UserError(f"{where}: {entry.label} stopped early in {folder}, so it lacks most questions. {_FULL_RUN}")
    if entry and not ResultPaths(folder).scores(model, dataset).exists():
        raise UserError(
            f"{where}: {ResultPaths(folder).scores(model, dataset)} is missing. Keep results folders whole."
        )
    return entry


class BaselineScores:
    """One model's stored scores, found by the data of their rows.

    There are none if the gate would not accept the comparison: after a change of the scorers, the average or many rows.
    """

    def __init__(self, plan: Plan, model: str, dataset: str) -> None:
        self._table: ScoreTable | None = None
        self._indexes: dict[tuple[int, int] | None, int] = {}
        entry = baseline_entry(plan.config, model, dataset)
        ours = msgspec.json.decode(redacted_json(provenance_of(plan, model, dataset)))  # As it will be stored.
        if not entry or settings_difference(entry.provenance, ours) or not same_average(entry.provenance, ours):
            return
        results = ResultPaths(Path(until_of(plan.config, dataset).baseline or ""))
        questions = by_question(read_lines(results.scores(model, dataset), ScoreRow))
        self._indexes = {_key(rows[0]): index for index, rows in enumerate(questions) if rows[0].hashes}
        paired = sum(_key(sample) in self._indexes for sample in read_lines(plan.results.samples(dataset), Sample))
        if enough_are_paired(paired, entry.metrics[0].n, ours["questions"]):
            self._table = ScoreTable(results, entry)

    def scores(self, questions: list[list[ScoreRow]], scorers: ScorerSet, scale: tuple[float, float]) -> Scores:
        """The stored scores of our questions, as `primary_scores` gives ours. Unknown where there are none."""
        values = np.full(len(questions), np.nan)
        shares = np.zeros(len(questions))
        primary = primary_so_far(scorers)
        if self._table and primary in self._table.values:
            indexes = np.array([self._indexes.get(_key(rows[0]), -1) for rows in questions])
            found = indexes >= 0
            values[found] = np.asarray(self._table.values[primary])[indexes[found]]
            shares[found] = scored_shares(self._table, primary)[indexes[found]]
        return oriented_scores(values, shares, scale, scorers.is_lower_better(primary))


def _key(row: Sample | ScoreRow) -> tuple[int, int] | None:
    return (row.hashes.row, row.hashes.target) if row.hashes else None
