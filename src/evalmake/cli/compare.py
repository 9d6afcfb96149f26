"""Test, question by question, whether B differs from A.

  evalmake compare small large                    two models in ./results
  evalmake compare old_results results            the models that two folders share
  evalmake compare old_results:small results:large
  evalmake compare baseline results --fail-on-drop

Exit status: 0 if all is well; 1 if --fail-on-drop found B significantly worse; 2 if nothing could be compared or,
with --fail-on-drop, if anything was not compared in full: missing results, other scorers, too few shared questions,
or so many scores lost in B that they could hide a drop.
"""

from argparse import ArgumentParser
from pathlib import Path

from evalmake.errors import UserError
from evalmake.report.comparisons import Comparison, adjust_p_values
from evalmake.report.gate import Side, compare
from evalmake.report.summary import read_summary
from evalmake.report.tables import format_interval, format_number
from evalmake.terminal_text import aligned, printable

_HEADINGS = ("dataset", "metric", "A", "B", "A's", "B's", "B - A", "95% interval", "n", "p", "adjusted p", "")


def main(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("a", metavar="A", help="a model, a results folder, or FOLDER:MODEL")
    parser.add_argument("b", metavar="B", help="likewise")
    parser.add_argument("--results", type=Path, default=Path("results"), help="where to look for a model given by name")
    parser.add_argument("--fail-on-drop", action="store_true", help="exit with 1 if B is significantly worse anywhere")
    parser.add_argument("--items", action="store_true", help="list the questions on which each did better")
    options = parser.parse_args(words)
    sides_a = _sides(options.a, options.results)
    sides_b = _sides(options.b, options.results)
    pairs = _pair_models(sides_a, sides_b)

    comparisons: list[Comparison] = []
    remarks: list[str] = []
    # Gaps are the places where a drop could go unseen. They keep the gate from passing.
    paired = {a for a, _ in pairs}
    gaps = [f"{a.model} is missing from B." for a in sides_a if a not in paired]
    for a, b in pairs:
        found, skipped = compare(a, b)
        comparisons += found
        for dataset, skip in skipped.items():
            in_part = any(comparison.dataset == dataset for comparison in found)
            extent = "compared only in part" if in_part else "not compared"
            message = f"{dataset} was {extent}: {skip.reason}."
            if skip.new:
                remarks.append(message)
            else:
                gaps.append(message)
    adjust_p_values(comparisons)

    lines = aligned([_HEADINGS, *map(_table_row, comparisons)])
    lines += [f"{each.dataset}, {each.metric}: {each.note}" for each in comparisons if each.note]
    lines += remarks + gaps
    if options.items:
        lines += _item_lines(comparisons)
    print(printable("\n".join(lines)))

    if options.fail_on_drop and any(comparison.better == "a" for comparison in comparisons):
        return 1
    if not comparisons or (options.fail_on_drop and gaps):
        return 2
    return 0


def _sides(name: str, results: Path) -> list[Side]:
    """The models that one argument names: FOLDER:MODEL, every model of a folder, or a model in `results`."""
    folder, _, model = name.rpartition(":")
    if folder and Path(folder).is_dir():
        return [Side(Path(folder), model, name)]
    if (Path(name) / "summary.json").exists() or "/" in name:
        return [Side(Path(name), model, f"{name}:{model}") for model in read_summary(Path(name)).models]
    return [Side(results, name, name)]


def _pair_models(sides_a: list[Side], sides_b: list[Side]) -> list[tuple[Side, Side]]:
    if len(sides_a) == len(sides_b) == 1:
        return [(sides_a[0], sides_b[0])]
    pairs = [(a, b) for a in sides_a for b in sides_b if a.model == b.model]
    if not pairs:
        raise UserError("The two folders share no model's name. Choose the models, as in FOLDER:MODEL.")
    return pairs


def _table_row(comparison: Comparison) -> list[str]:
    return [
        comparison.dataset,
        comparison.metric,
        comparison.model_a,
        comparison.model_b,
        format_number(comparison.value_a),
        format_number(comparison.value_b),
        format_number(comparison.difference),
        format_interval(comparison.ci_low, comparison.ci_high),
        str(comparison.n),
        f"{comparison.p_value:.3g}",
        f"{comparison.p_adjusted:.3g}",
        {"a": "B is worse", "b": "B is better"}.get(comparison.better, "no clear difference"),
    ]


def _item_lines(comparisons: list[Comparison]) -> list[str]:
    lines = []
    for comparison in comparisons:
        for side, ids in (("A", comparison.only_a), ("B", comparison.only_b)):
            listed = ", ".join(map(str, ids)) or "none"
            lines.append(f"{comparison.dataset}, {comparison.metric}: {side} did better on {listed}")
    return lines
