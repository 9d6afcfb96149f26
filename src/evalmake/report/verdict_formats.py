"""The gate's verdict for a terminal, and as Markdown, JSON and JUnit XML. The three files hold no item and no id."""

import math
import re
from collections.abc import Sequence
from xml.etree import ElementTree

import msgspec

from evalmake.report.comparisons import SEQUENTIAL, Comparison, as_row
from evalmake.report.tables import format_interval, format_number, markdown_table
from evalmake.report.verdict import GateVerdict
from evalmake.stats.intervals import Z
from evalmake.stats.power import questions_needed
from evalmake.terminal_text import aligned, printable

_HEADINGS = ("dataset", "metric", "A", "B", "A's", "B's", "B - A", "95% interval", "n", "p", "adjusted p", "")
_MAX_MARKDOWN_ROWS = 50
"""For each list and table. A comment on GitHub holds 65,536 characters."""


def as_text(verdict: GateVerdict, gating: bool) -> str:
    """Unless the user asked for a gate, the only checks shown are the gaps."""
    lines = aligned([_HEADINGS, *(_names(each) + _numbers(each) for each in verdict.comparisons)])
    lines += _notes(verdict)
    lines += _questions_to_decide([each for each in verdict.comparisons if each.primary])
    if gating:
        lines += [f"{check.status}: {check.message}" for check in verdict.checks]
        lines.append(f"Gate: {verdict.status}.")
    else:
        lines += [check.message for check in verdict.checks if check.rule == "coverage"]
    return printable("\n".join(lines))


def as_markdown(verdict: GateVerdict) -> str:
    """GitHub's Markdown. Secondary metrics are folded away, with those that got worse at the top."""
    checks = sorted(verdict.checks, key=lambda check: ("failed", "undecided", "passed").index(check.status))
    primary = [each for each in verdict.comparisons if each.primary]
    secondary = [each for each in verdict.comparisons if not each.primary]
    blocks = [
        f"### evalmake: {verdict.status}",
        _first_rows([f"- **{check.status}** {_code_span(check.message)}" for check in checks]),
        _markdown_table(primary),
    ]
    if secondary:
        worse = sum(each.better == "a" for each in secondary)
        title = f"Secondary metrics: {worse} of {len(secondary)} significantly worse"
        blocks += [f"<details><summary>{title}</summary>", _markdown_table(secondary), "</details>"]
    blocks.append(_first_rows([f"- {_code_span(note)}" for note in _notes(verdict)]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def as_json(verdict: GateVerdict) -> str:
    document = {
        "status": verdict.status,
        "checks": verdict.checks,
        "comparisons": list(map(as_row, verdict.comparisons)),
        "remarks": verdict.remarks,
    }
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def as_junit(verdict: GateVerdict) -> str:
    """A test case for each check. An undecided one is an error, because CI systems show a skipped one as a success."""
    statuses = [check.status for check in verdict.checks]
    counts = {"tests": len(statuses), "failures": statuses.count("failed"), "errors": statuses.count("undecided")}
    attributes = {name: str(count) for name, count in counts.items()}
    root = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(root, "testsuite", attributes, name="evalmake")
    for check in verdict.checks:
        # XML cannot hold control characters, even escaped.
        name = printable(" ".join(filter(None, [check.dataset, check.metric, check.rule])))
        message = printable(check.message)
        case = ElementTree.SubElement(suite, "testcase", classname=printable(check.model) or "evalmake", name=name)
        if check.status == "passed":
            ElementTree.SubElement(case, "system-out").text = message
        else:
            tag = "failure" if check.status == "failed" else "error"
            ElementTree.SubElement(case, tag, message=message).text = message
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _notes(verdict: GateVerdict) -> list[str]:
    return [
        f"{each.dataset}, {each.metric}: {each.note}" for each in verdict.comparisons if each.note
    ] + verdict.remarks


def _questions_to_decide(comparisons: Sequence[Comparison]) -> list[str]:
    """For each pair with no clear difference, how many more questions would show the one that was measured."""
    lines = []
    for each in comparisons:
        if each.better or each.ci_low is None or each.ci_high is None or math.isclose(each.value_a, each.value_b):
            continue
        standard_error = (each.ci_high - each.ci_low) / (2 * Z)
        tests = 1 if each.test == SEQUENTIAL else len(comparisons)
        more = questions_needed(each.n, each.difference, standard_error, tests) - each.n
        if more > 0:
            rounded = int(float(f"{more:.2g}"))
            lines.append(
                f"{each.dataset}: if {each.model_a} and {each.model_b} really differ by {abs(each.difference):.2g}, "
                f"about {rounded:,} more questions would show it."
            )
    return lines


def _names(comparison: Comparison) -> list[str]:
    return [comparison.dataset, comparison.metric, comparison.model_a, comparison.model_b]


def _numbers(comparison: Comparison) -> list[str]:
    return [
        format_number(comparison.value_a),
        format_number(comparison.value_b),
        format_number(comparison.difference),
        format_interval(comparison.ci_low, comparison.ci_high),
        str(comparison.n),
        f"{comparison.p_value:.3g}",
        f"{comparison.p_adjusted:.3g}",
        {"a": "B is worse", "b": "B is better"}.get(comparison.better, "no clear difference"),
    ]


def _markdown_table(comparisons: Sequence[Comparison]) -> str:
    if not comparisons:
        return ""
    rows = []
    for comparison in sorted(comparisons, key=lambda each: ("a", "b", "").index(each.better)):
        # A bar ends a table's cell even within a code span.
        names = [_code_span(name).replace("|", r"\|") for name in _names(comparison)]
        rows.append(names + _numbers(comparison))
    heading, rule, *lines = markdown_table(_HEADINGS, rows)
    return "\n".join([heading, rule, _first_rows(lines)])


def _first_rows(rows: list[str]) -> str:
    text = "\n".join(rows[:_MAX_MARKDOWN_ROWS])
    if len(rows) > _MAX_MARKDOWN_ROWS:
        text += f"\n\n{len(rows) - _MAX_MARKDOWN_ROWS} more are left out here. `--json` writes all."
    return text


def _code_span(text: str) -> str:
    """Backslashes would stop markup, but only a code span also stops GitHub from linking @names, #1 and addresses."""
    longest_run = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * (longest_run + 1)
    one_line = " ".join(printable(text).split())
    return f"{fence} {one_line} {fence}"
