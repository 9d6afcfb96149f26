"""Test, question by question, whether B differs from A.

  evalmake compare small large                    two models in ./results
  evalmake compare small/terse small/polite       two variants, from `prompts` or `sweep`
  evalmake compare old_results results            the models that two folders share
  evalmake compare old_results:small results:large
  evalmake compare baseline results --fail-on-drop
  evalmake compare baseline results --tolerate-drop 0.02 --floor 0.8 --markdown gate.md

Any option of the gate turns it on. It looks at each dataset's primary metric.

Exit status: 0 if all is well; 1 if the gate found B significantly worse, or short of a floor; 2 if nothing could be
compared or, with the gate, if anything was not compared in full: missing results, other scorers, too few shared
questions, or so many scores lost in B that they could hide a drop.
"""

from argparse import ArgumentParser, Namespace
from itertools import product
from pathlib import Path

from evalmake.config.variants import Variant, split_label
from evalmake.errors import UserError, describe
from evalmake.report import thresholds
from evalmake.report.comparisons import Comparison
from evalmake.report.gate import Rules, Side
from evalmake.report.summary import read_summary
from evalmake.report.verdict import EXIT_STATUS, GateVerdict, decide
from evalmake.report.verdict_formats import as_json, as_junit, as_markdown, as_text
from evalmake.secrets import redacted
from evalmake.terminal_text import printable


def main(parser: ArgumentParser, words: list[str]) -> int:
    _add_arguments(parser)
    options = parser.parse_args(words)
    try:
        verdict = _decide(options)
    except (UserError, OSError) as error:
        # The files of an earlier call must not stay behind and say "passed".
        verdict = GateVerdict()
        verdict.add_gap("", "", describe(error))
        _write_files(verdict, options)
        raise
    _write_files(verdict, options)

    gating = bool(options.fail_on_drop or options.tolerate_drop or options.floor or options.all_metrics)
    print(as_text(verdict, gating))
    if options.items:
        print(printable("\n".join(_item_lines(verdict.comparisons))))
    if gating:
        return EXIT_STATUS[verdict.status]
    return 0 if verdict.comparisons else 2


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="MODEL, MODEL/VARIANT, a results folder, or FOLDER:MODEL")
    parser.add_argument("b", metavar="B", help="the same forms as A")
    parser.add_argument("--results", type=Path, default=Path("results"), help="where to look for a model given by name")
    parser.add_argument("--items", action="store_true", help="list the questions on which each did better")

    gate = parser.add_argument_group("the gate")
    gate.add_argument("--fail-on-drop", action="store_true", help="exit with 1 if B is significantly worse")
    for flag, meaning in (
        ("--tolerate-drop", "let a significant drop pass if it measures no more than X, in the metric's units"),
        ("--floor", "also exit with 1 if B's score is below X, or above X where lower is better"),
    ):
        gate.add_argument(flag, action="append", default=[], metavar="[DATASET=]X", help=meaning)
    gate.add_argument("--all-metrics", action="store_true", help="fail on a drop in a secondary metric too")

    files = parser.add_argument_group("files for CI")
    files.add_argument("--markdown", type=Path, metavar="FILE", help="write Markdown, for a pull request")
    files.add_argument("--json", type=Path, metavar="FILE", help="write JSON")
    files.add_argument("--junit", type=Path, metavar="FILE", help="write JUnit XML")


def _decide(options: Namespace) -> GateVerdict:
    sides_a = _sides(options.a, options.results)
    sides_b = _sides(options.b, options.results)
    pairs = _pair_models(sides_a, sides_b)
    entries_b = [entry for side in sides_b for entry in side.entries.values()]
    rules = Rules(
        tolerated_drops=thresholds.tolerated_drops(options.tolerate_drop, entries_b),
        floors=thresholds.floors(options.floor, entries_b),
        all_metrics=options.all_metrics,
    )
    return decide(sides_a, sides_b, pairs, rules)


def _write_files(verdict: GateVerdict, options: Namespace) -> None:
    for path, render in ((options.markdown, as_markdown), (options.json, as_json), (options.junit, as_junit)):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(render(redacted(verdict)), encoding="utf-8")


def _sides(name: str, results: Path) -> list[Side]:
    """What one argument names: FOLDER:MODEL, every model of a folder, or a model in `results`."""
    folder, _, model = name.rpartition(":")
    if folder and Path(folder).is_dir():
        return [Side(Path(folder), label, f"{folder}:{label}") for label in _labels_of(model, Path(folder))]
    if (Path(name) / "summary.json").exists() or ("/" in name and not _starts_with_model(name, results)):
        return [Side(Path(name), label, f"{name}:{label}") for label in read_summary(Path(name)).labels]
    return [Side(results, label, label) for label in _labels_of(name, results)]


def _starts_with_model(name: str, results: Path) -> bool:
    return (results / "summary.json").exists() and split_label(name)[0] in read_summary(results).models


def _labels_of(name: str, folder: Path) -> list[str]:
    """A model's name stands for all of its variants."""
    return [label for label in read_summary(folder).labels if split_label(label)[0] == name] or [name]


def _pair_models(sides_a: list[Side], sides_b: list[Side]) -> list[tuple[Side, Side]]:
    if len(sides_a) == len(sides_b) == 1:
        return [(sides_a[0], sides_b[0])]
    pairs = list(product(sides_a, sides_b))
    if any(len({split_label(side.model)[0] for side in sides}) > 1 for sides in (sides_a, sides_b)):
        pairs = [(a, b) for a, b in pairs if split_label(a.model)[0] == split_label(b.model)[0]]
    if not pairs:
        raise UserError("The two folders share no model's name. Choose the models, as in FOLDER:MODEL.")
    pairs = [(a, b) for a, b in pairs if _variants_match(a, b)]
    if not pairs:
        raise UserError(f"The two sides share no variant. Choose one on each side, as in {sides_b[0].name}.")
    return pairs


def _variants_match(a: Side, b: Side) -> bool:
    """Equal variants match. A side that has no `prompts` or no `sweep` matches each of the other's."""
    variant_a = Variant.parse(split_label(a.model)[1])
    variant_b = Variant.parse(split_label(b.model)[1])
    if variant_a == variant_b:
        return True
    return variant_a.agrees_with(variant_b) and not a.entries.keys().isdisjoint(b.entries)


def _item_lines(comparisons: list[Comparison]) -> list[str]:
    lines = []
    for comparison in comparisons:
        for side, ids in (("A", comparison.only_a), ("B", comparison.only_b)):
            listed = ", ".join(map(str, ids)) or "none"
            lines.append(f"{comparison.dataset}, {comparison.metric}: {side} did better on {listed}")
    return lines
