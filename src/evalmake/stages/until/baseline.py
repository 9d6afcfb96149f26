"""The stored results that `until: {baseline: ...}` compares with."""

from pathlib import Path

import msgspec
import numpy as np

from evalmake.errors import UserError
from evalmake.files import read_json
from evalmake.plan.config import Config
from evalmake.plan.paths import ResultPaths
from evalmake.plan.plan import Plan
from evalmake.plan.until import Pair, candidates, until_of
from evalmake.records import ScoreRow
from evalmake.report.gate import enough_are_paired, same_average
from evalmake.report.matching import shared_with_samples
from evalmake.report.paired_scores import scored_shares
from evalmake.report.score_table import ScoreTable
from evalmake.report.scorer_differences import settings_difference
from evalmake.report.summary import Summary, SummaryEntry
from evalmake.scoring.primary import primary_so_far
from evalmake.scoring.scorer_set import ScorerSet
from evalmake.scoring.stopped import oriented_scores
from evalmake.secrets import redacted_json
from evalmake.stages.score import provenance_of
from evalmake.stats.sequential import Scores

_FULL_RUN = "Make it with a full run: `evalmake run CONFIG --config stop_early=false`."


def check_baselines(config: Config) -> dict[Pair, SummaryEntry]:
    """Returns the baseline's result for each model and dataset that has a complete one. A new model has none."""
    entries: dict[Pair, SummaryEntry] = {}
    for name, pairs in candidates(config).items():
        if baseline := until_of(config, pairs[0][1]).baseline:
            entries |= _usable_entries(Path(baseline), pairs, config.results, f"datasets.{name}.until.baseline")
    return entries


def _usable_entries(folder: Path, pairs: list[Pair], new_results: Path, where: str) -> dict[Pair, SummaryEntry]:
    if folder.resolve() == new_results.resolve():
        raise UserError(f"{where}: this run would overwrite {folder}. Move those results to a folder of their own.")
    results = ResultPaths(folder)
    summary = read_json(results.summary, Summary)
    if not summary:
        raise UserError(f"{where}: {folder} holds no results. {_FULL_RUN}")
    entries = {entry.pair: entry for entry in summary.entries if entry.pair in pairs and not entry.error}
    for pair, entry in entries.items():
        if entry.stopping and entry.stopping.is_early:
            raise UserError(
                f"{where}: {entry.label} stopped early in {folder}, so it lacks most questions. {_FULL_RUN}"
            )
        if not results.scores(*pair).exists():
            raise UserError(f"{where}: {results.scores(*pair)} is missing. Keep results folders whole.")
    return entries


class BaselineScores:
    """One model's stored scores, paired with our questions as the gate will pair them.

    There are none if the gate would not accept the comparison: after a change of the scorers, the average or many rows.
    """

    def __init__(self, plan: Plan, model: str, dataset: str, entry: SummaryEntry | None) -> None:
        self._table: ScoreTable | None = None
        self._paired = 0
        """How many of the questions asked so far the baseline has."""
        ours = msgspec.json.decode(redacted_json(provenance_of(plan, model, dataset)))  # As it will be stored.
        if not entry or settings_difference(entry.provenance, ours) or not same_average(entry.provenance, ours):
            return
        table = ScoreTable(ResultPaths(Path(until_of(plan.config, dataset).baseline or "")), entry)
        self._indexes = shared_with_samples(table, plan.results.samples(dataset))
        if enough_are_paired(len(self._indexes), entry.primary.n, ours["questions"]):
            self._table = table
            self._size_ratio = entry.primary.n / ours["questions"]

    def gate_accepts(self, asked: int) -> bool:
        """Whether enough of the questions asked so far are paired. By chance, the first ones may have too few."""
        return self._table is not None and enough_are_paired(self._paired, self._size_ratio * asked, asked)

    def scores(self, questions: list[list[ScoreRow]], scorers: ScorerSet, scale: tuple[float, float]) -> Scores:
        """The stored scores of our questions, as `primary_scores` gives ours. Unknown where there are none."""
        values = np.full(len(questions), np.nan)
        shares = np.zeros(len(questions))
        primary = primary_so_far(scorers)
        if self._table and primary in self._table.values:
            indexes = np.array([self._indexes.get(rows[0].id, -1) for rows in questions])
            found = indexes >= 0
            self._paired += int(found.sum())
            values[found] = np.asarray(self._table.values[primary])[indexes[found]]
            shares[found] = scored_shares(self._table, primary)[indexes[found]]
        return oriented_scores(values, shares, scale, scorers.is_lower_better(primary))
