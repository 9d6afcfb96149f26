"""Test, question by question, whether B differs from A.

  evalmake compare small large                    two models in ./results
  evalmake compare old_results results            the models that two folders share
  evalmake compare old_results:small results:large
  evalmake compare baseline results --fail-on-drop

Exit status: 0 if all is well; 1 if --fail-on-drop found B significantly worse; 2 if nothing could be compared or,
with --fail-on-drop, if anything was not compared in full: missing results, other scorers, or too few shared questions.
"""

from argparse import ArgumentParser
from pathlib import Path

from evalmake.errors import UserError
from evalmake.report.comparisons import Comparison, Side, compare, holm
from evalmake.report.summary import read_summary
from evalmake.report.tables import number
from evalmake.terminal_text import aligned, printable


def main(parser: ArgumentParser, words: list[str]) -> int:
    parser.add_argument("a", metavar="A", help="a model, a results folder, or FOLDER:MODEL")
    parser.add_argument("b", metavar="B", help="likewise")
    parser.add_argument("--results", type=Path, default=Path("results"), help="where to look for a model given by name")
    parser.add_argument("--fail-on-drop", action="store_true", help="exit with 1 if B is significantly worse anywhere")
    parser.add_argument("--items", action="store_true", help="list the questions on which each did better")
    options = parser.parse_args(words)
    found, gaps, remarks = list[Comparison](), list[str](), list[str]()
    for a, b in _pairs(_sides(options.a, options.results), _sides(options.b, options.results), gaps):
        comparisons, skipped = compare(a, b)
        found += comparisons
        for dataset, why in skipped.items():
            in_part = any(each.dataset == dataset for each in comparisons)
            extent = "compared only in part" if in_part else "not compared"
            (remarks if why.new else gaps).append(f"{dataset} was {extent}: {why.reason}.")
    holm(found)

    rows = [["dataset", "metric", "A", "B", "A's", "B's", "B - A", "95% interval", "n", "p", "adjusted p", ""]]
    for each in found:
        interval = "" if each.ci_low is None else f"{number(each.ci_low)} to {number(each.ci_high)}"
        values = map(number, (each.value_a, each.value_b, each.difference))
        verdict = {"a": "B is worse", "b": "B is better"}.get(each.better, "no clear difference")
        chances = (f"{each.p_value:.3g}", f"{each.p_adjusted:.3g}")
        rows.append(
            [each.dataset, each.metric, each.model_a, each.model_b, *values, interval, str(each.n), *chances, verdict]
        )
    lines = aligned(rows) + [f"{each.dataset}, {each.metric}: {each.note}" for each in found if each.note]
    lines += remarks + gaps
    for each in found if options.items else ():
        for side, ids in (("A", each.only_a), ("B", each.only_b)):
            lines.append(f"{each.dataset}, {each.metric}: {side} did better on {', '.join(map(str, ids)) or 'none'}")
    print(printable("\n".join(lines)))
    if options.fail_on_drop and any(each.better == "a" for each in found):
        return 1
    # A gate must not pass because the results that might have failed it are missing.
    return 2 if not found or (options.fail_on_drop and gaps) else 0


def _sides(name: str, results: Path) -> list[Side]:
    folder, _, model = name.rpartition(":")
    if folder and Path(folder).is_dir():
        return [Side(Path(folder), model, name)]
    if (Path(name) / "summary.json").exists() or "/" in name:
        models = dict.fromkeys(entry.model for entry in read_summary(Path(name)).entries)
        return [Side(Path(name), model, f"{name}:{model}") for model in models]
    return [Side(results, name, name)]


def _pairs(ours: list[Side], theirs: list[Side], gaps: list[str]) -> list[tuple[Side, Side]]:
    if len(ours) == len(theirs) == 1:
        return [(ours[0], theirs[0])]
    pairs = [(a, b) for a in ours for b in theirs if a.model == b.model]
    if not pairs:
        raise UserError("The two folders share no model's name. Choose the models, as in FOLDER:MODEL.")
    gaps += [f"{a.model} is missing from B." for a in ours if all(a.model != b.model for b in theirs)]
    return pairs
