"""The gate's verdict: one check for each drop that was tested, each floor, and each place where a drop could hide."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from evalmake.records import UNSCORED
from evalmake.report.comparisons import SEQUENTIAL, Comparison, adjust_p_values
from evalmake.report.gate import Rules, Side, compare
from evalmake.report.summary import SummaryEntry
from evalmake.report.thresholds import exceeds, meets_floor, worst_of_scale
from evalmake.stats import ALPHA

CheckStatus = Literal["passed", "failed", "undecided"]
EXIT_STATUS: dict[CheckStatus, int] = {"passed": 0, "failed": 1, "undecided": 2}


class Check(Struct, frozen=True):
    rule: Literal["drop", "floor", "coverage"]
    """`coverage` is for something that could not be compared in full."""
    model: str
    dataset: str
    metric: str
    status: CheckStatus
    message: str


@dataclass
class GateVerdict:
    comparisons: list[Comparison] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    """What a reader should know, though it does not decide the gate."""

    @property
    def status(self) -> CheckStatus:
        statuses = {check.status for check in self.checks}
        if "failed" in statuses:
            return "failed"
        return "passed" if statuses == {"passed"} else "undecided"

    def add_gap(self, model: str, dataset: str, message: str) -> None:
        """A gap is a place where a drop could go unseen. It keeps the gate from passing."""
        self.checks.append(Check("coverage", model, dataset, "", "undecided", message))


def decide(
    sides_a: Sequence[Side], sides_b: Sequence[Side], pairs: Sequence[tuple[Side, Side]], rules: Rules
) -> GateVerdict:
    """Compare each pair, and hold every model of B to the floors, even one that A lacks."""
    verdict = GateVerdict()
    paired = {a for a, _ in pairs}
    for a in sides_a:
        if a not in paired:
            verdict.add_gap(a.name, "", f"{a.name} is missing from B.")
    for a, b in pairs:
        _add_pair(verdict, a, b, rules)
    adjust_p_values(verdict.comparisons, one_run=len({side.folder.resolve() for side in (*sides_a, *sides_b)}) == 1)

    entries_b = {b.name: b.entries for b in sides_b}
    for comparison in verdict.comparisons:
        if comparison.primary or rules.all_metrics:
            check = _check_drop(comparison, rules)
            if comparison.test == SEQUENTIAL and check.status == "passed":
                check = _check_stopped(check, comparison, rules, entries_b[comparison.model_b][comparison.dataset])
            verdict.checks.append(check)
    if not verdict.checks:
        verdict.add_gap("", "", "Nothing could be compared.")
    for b in sides_b:
        for dataset, entry in b.entries.items():
            if dataset in rules.floors:
                verdict.checks.append(_check_floor(b.name, entry, rules.floors[dataset]))
    return verdict


def _add_pair(verdict: GateVerdict, a: Side, b: Side, rules: Rules) -> None:
    comparisons, skipped = compare(a, b, rules)
    verdict.comparisons += comparisons
    for dataset, skip in skipped.items():
        in_part = any(comparison.dataset == dataset for comparison in comparisons)
        extent = "compared only in part" if in_part else "not compared"
        message = f"{dataset} was {extent}: {skip.reason}."
        if skip.new:
            verdict.remarks.append(message)
        else:
            verdict.add_gap(b.name, dataset, message)
    for comparison in comparisons:
        earlier = a.entries[comparison.dataset].primary.metric
        if comparison.primary and comparison.metric != earlier:
            verdict.remarks.append(
                f"{comparison.dataset}: the primary metric was {earlier} in A. B's, {comparison.metric}, decides."
            )


def _check_drop(comparison: Comparison, rules: Rules) -> Check:
    """A drop fails if it is significant, and if its measured size is above the tolerated one."""
    tolerated = rules.tolerated_drop(comparison.dataset, comparison.primary)
    drop = abs(comparison.difference)
    evidence = f"{comparison.value_a:.4g} to {comparison.value_b:.4g}, adjusted p = {comparison.p_adjusted:.3g}"
    if comparison.p_value < ALPHA <= comparison.p_adjusted:
        evidence += f", but {comparison.p_value:.3g} before the correction"
    status: CheckStatus = "passed"
    if comparison.better != "a":
        finding = "is not significantly worse"
    elif not tolerated:
        status = "failed"
        finding = f"is worse by {drop:.4g}"
    elif exceeds(drop, tolerated):
        status = "failed"
        finding = f"is worse by {drop:.4g}, beyond the tolerated {tolerated:g}"
    else:
        finding = f"is worse by {drop:.4g}, within the tolerated {tolerated:g}"
    message = f"{comparison.model_b} on {comparison.dataset}: {comparison.metric} {finding} ({evidence})."
    return Check("drop", comparison.model_b, comparison.dataset, comparison.metric, status, message)


def _check_stopped(passed: Check, comparison: Comparison, rules: Rules, entry: SummaryEntry) -> Check:
    """On a part of the questions, finding no drop proves little. The interval must rule out one that matters."""
    assert comparison.ci_low is not None and comparison.ci_high is not None
    possible_drop = comparison.ci_high if comparison.lower_is_better else -comparison.ci_low
    margin = entry.stopping.margin if entry.stopping else 0
    allowed = rules.tolerated_drops.get(comparison.dataset, margin) if comparison.primary else 0
    if not exceeds(possible_drop, allowed):
        return passed
    message = (
        f"{comparison.model_b} on {comparison.dataset}: the {comparison.n} questions that `until` asked leave a drop "
        f"of up to {possible_drop:.4g} in {comparison.metric} possible, and {allowed:g} is tolerated. "
        "Set the `margin` under `until` to the tolerated drop, or run with `--config stop_early=false`."
    )
    return replace(passed, status="undecided", message=message)


def _check_floor(model: str, entry: SummaryEntry, floor: float) -> Check:
    """The floor is held against B's measured score on all its questions, with no test."""
    metric = entry.primary
    limit = f"the ceiling of {floor:g}" if metric.lower_is_better else f"the floor of {floor:g}"
    worst_case = _worst_case(entry)
    status: CheckStatus
    if metric.value is None:
        status = "undecided"
        finding = f"has no value to hold against {limit}"
    elif entry.stopping and entry.stopping.is_early and (metric.ci_low or 0) < floor < (metric.ci_high or 0):
        status = "undecided"
        finding = f"is {metric.value:.6g}, but `until` stopped while {limit} was still within its interval"
    elif not meets_floor(metric.value, floor, metric):
        status = "failed"
        finding = f"is {metric.value:.6g}, which misses {limit}"
    elif worst_case is None or not meets_floor(worst_case, floor, metric):
        status = "undecided"
        finding = f"is {metric.value:.6g}, but with the samples that have no score it could miss {limit}"
    else:
        status = "passed"
        finding = f"is {metric.value:.6g}, which meets {limit}"
    message = f"{model} on {entry.dataset}: {metric.metric} {finding}."
    return Check("floor", model, entry.dataset, metric.metric, status, message)


def _worst_case(entry: SummaryEntry) -> float | None:
    """The primary metric if every sample without a score had the worst one. None if there is no worst one."""
    metric = entry.primary
    if metric.value is None:
        return None
    worst = worst_of_scale(metric)
    if worst is not None and metric.bound_low is not None:
        return metric.bound_high if metric.lower_is_better else metric.bound_low
    unscored_samples = sum(metric.outcomes.get(outcome, 0) for outcome in UNSCORED) / sum(metric.outcomes.values())
    asked = entry.stopping.questions if entry.stopping else entry.provenance["questions"]
    missing = max(unscored_samples, 1 - metric.n / asked)
    if not missing:
        return metric.value
    return None if worst is None else metric.value * (1 - missing) + worst * missing
