"""The paired test of each metric, on the questions that two sheets share."""

from collections.abc import Iterator

import numpy as np

from evalmake.report.comparisons import Comparison
from evalmake.report.matching import shared_questions
from evalmake.report.score_table import ScoreTable
from evalmake.scoring.aggregate import question_counts
from evalmake.scoring.formulas import corpus_formula
from evalmake.stats import paired
from evalmake.stats.design import Design, design_of, merge_clusters, sampling_weights
from evalmake.stats.intervals import Floats, Labels


def compare_sheets(a: ScoreTable, b: ScoreTable, names: tuple[str, str]) -> Iterator[Comparison]:
    places_a, places_b = shared_questions(a, b)
    if not len(places_a):
        return
    design_a, design_b = (design_of(sheet, sheet.entry.provenance["of"]) for sheet in (a, b))
    all_clusters = merge_clusters(design_a.clusters[places_a], design_b.clusters[places_b])
    all_weights = _weights((a, design_a, places_a), (b, design_b, places_b))
    for metric in a.entry.metrics:
        name = metric.metric
        if name not in b.values or (name in a.counts) != (name in b.counts):
            continue
        if name == "pass@1":  # It is `accuracy` again, and would only make the correction harsher.
            continue
        values_a, values_b = np.asarray(a.values[name])[places_a], np.asarray(b.values[name])[places_b]
        if not (known := ~np.isnan(values_a + values_b)).any():
            continue
        in_a, in_b, values_a, values_b = places_a[known], places_b[known], values_a[known], values_b[known]
        macro, clusters = metric.kind == "macro", all_clusters[known]
        subsets = design_a.subsets[in_a] if macro else None
        weights = None if macro or all_weights is None else all_weights[known]
        if name in a.counts:
            counts = question_counts(a, name)[in_a], question_counts(b, name)[in_b]
            formula = corpus_formula(name, a.entry.dataset, a.entry.provenance, b.entry.provenance)
            verdict = paired.of_corpora(*counts, formula, clusters, subsets, weights)
        else:
            verdict = paired.of_means(values_a, values_b, clusters, subsets, weights)
        lower_is_better = any(m.lower_is_better for m in a.entry.metrics + b.entry.metrics if m.metric == name)
        gains = (values_b - values_a) * (-1 if lower_is_better else 1)
        yield Comparison(
            dataset=a.entry.dataset,
            metric=name,
            lower_is_better=lower_is_better,
            model_a=names[0],
            model_b=names[1],
            value_a=verdict.a,
            value_b=verdict.b,
            n=len(in_a),
            difference=verdict.difference.value,
            ci_low=verdict.difference.low,
            ci_high=verdict.difference.high,
            p_value=verdict.p_value,
            test=verdict.test,
            only_a=[a.ids[place] for place in in_a[gains < 0].tolist()],
            only_b=[a.ids[place] for place in in_a[gains > 0].tolist()],
            note=_note(a, b, len(places_a), macro),
        )


def _weights(*sides: tuple[ScoreTable, Design, Labels]) -> Floats | None:
    """The weights of the shared questions, from a side that `limit` drew. The smaller draw decides which are shared."""
    drawn = [side for side in sides if all(side[0].subset_sizes)]
    if not drawn:
        return None
    sheet, design, places = min(drawn, key=lambda side: len(side[0].ids))
    present, subsets = np.unique(design.subsets[places], return_inverse=True)
    return sampling_weights(subsets, np.asarray(sheet.subset_sizes)[present], design.unreached)


def _note(a: ScoreTable, b: ScoreTable, shared: int, macro: bool) -> str:
    notes = ["macro average"] if macro else []
    if shared < max(len(a.ids), len(b.ids)):
        notes.append(f"{shared} shared, of {len(a.ids)} and {len(b.ids)} questions")
    if a.entry.provenance["evalmake"] != b.entry.provenance["evalmake"]:
        notes.append("scored by different versions of evalmake")
    return "; ".join(notes)
