"""Print scored samples: the prompt, the reply, the extracted answer, the target, and the reason for the score.

  evalmake show --model small --dataset gsm8k --wrong
  evalmake show --dataset gsm8k --id 17              one question, with every model's reply
  evalmake show --outcome no_answer --outcome truncated
  evalmake show --wrong --json > wrong.jsonl

A sample must pass every filter. Give a filter several times to allow several values.
"""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from evalmake.config.variants import model_label
from evalmake.errors import UserError, suggest
from evalmake.models.tools import spelt_out
from evalmake.plan.paths import ResultPaths
from evalmake.records import OUTCOMES, letter
from evalmake.report.sample_search import Found, SampleSearch, has_scores_file, right_or_wrong_metric
from evalmake.report.shown_messages import call_text
from evalmake.report.summary import SummaryEntry, read_summary
from evalmake.secrets import redacted_json
from evalmake.terminal_text import escaped, escaped_json, printable

_INDENT = 11
_NEXT_LINE = "\n" + " " * _INDENT
_TERMINAL_LIMIT = 20
_SAMPLES_PER_WRITE = 50
"""Escaping, redacting and writing cost less for many samples at once."""

Samples = list[tuple[SummaryEntry, Found]]


def main(parser: ArgumentParser, words: list[str]) -> None:
    _add_arguments(parser)
    options = parser.parse_args(words)
    if options.limit is not None and options.limit < 1:
        raise UserError("--limit: give a number of 1 or more.")
    _check_names("--outcome", options.outcome, OUTCOMES)
    results = ResultPaths.named_by(options.results)
    sources = _sources(results, _chosen_entries(read_summary(results.root).entries, options), options)
    _search_and_print(results, sources, options)


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, nargs="?", default=Path("results"), help="a results folder or a config")
    for name, meaning in {
        "--model": "a model with all its variants, MODEL/VARIANT, or a series of checkpoints",
        "--dataset": "a dataset's name in the config",
        "--outcome": ", ".join(OUTCOMES),
        "--subset": "a subset's name",
        "--id": "a question's id",
    }.items():
        parser.add_argument(name, action="append", default=[], help=meaning)
    parser.add_argument(
        "--wrong", action="store_true", help="only samples that score below 1; a failed one has no score"
    )
    parser.add_argument("--limit", type=int, metavar="N", help=f"at most so many; on a terminal, {_TERMINAL_LIMIT}")
    parser.add_argument("--json", "--jsonl", action="store_true", help="JSON Lines, with one line for each sample")
    parser.add_argument("--private", action="store_true", help="show the items of private datasets too")


def _check_names(flag: str, given: Iterable[str], known: Iterable[str]) -> None:
    known = dict.fromkeys(known)
    for name in given:
        if name not in known:
            raise UserError(printable(f"{flag}: there is no '{name}'. {suggest(name, filter(None, known))}"))


def _model_names(entry: SummaryEntry) -> list[str]:
    names = [entry.model, entry.label]
    if entry.series:
        names += [entry.series, model_label(entry.series, entry.variant)]
    return names


def _chosen_entries(entries: list[SummaryEntry], options: Namespace) -> list[SummaryEntry]:
    _check_names("--model", options.model, (name for entry in entries for name in _model_names(entry)))
    _check_names("--dataset", options.dataset, (entry.dataset for entry in entries))
    if options.model:
        entries = [entry for entry in entries if set(options.model).intersection(_model_names(entry))]
    if options.dataset:
        entries = [entry for entry in entries if entry.dataset in options.dataset]
    if not entries:
        raise UserError(f"{', '.join(options.model)} was not run on {', '.join(options.dataset)}.")
    return entries


def _sources(results: ResultPaths, entries: list[SummaryEntry], options: Namespace) -> list[tuple[SummaryEntry, str]]:
    """The entries that can be shown, each with the metric for `--wrong`. The user is told why any other is left out."""
    sources = []
    left_out = []
    for entry in entries:
        if entry.private and not options.private:
            left_out.append(f"{entry.dataset} is private. Add --private to see its items.")
        elif not has_scores_file(results, entry):
            left_out.append(f"{entry.label} on {entry.dataset} is incomplete and not scored. summary.csv says why.")
        elif not options.wrong:
            sources.append((entry, ""))
        elif metric := right_or_wrong_metric(results, entry):
            sources.append((entry, metric))
        else:
            name = entry.primary.metric
            left_out.append(f"--wrong: {name} on {entry.dataset} does not say whether a sample is right or wrong.")
    reasons = list(dict.fromkeys(map(printable, left_out)))
    if not sources:
        raise UserError("\n".join(reasons))
    for reason in reasons:
        print(f"Left out: {reason}", file=sys.stderr)
    return sources


def _search_and_print(results: ResultPaths, sources: list[tuple[SummaryEntry, str]], options: Namespace) -> None:
    search = SampleSearch(results, set(options.outcome), set(options.subset), set(options.id))
    samples = ((entry, found) for entry, wrong_by in sources for found in search.find(entry, wrong_by))
    limit = options.limit
    if limit is None and sys.stdout.isatty():
        limit = _TERMINAL_LIMIT
    count = _write_all(islice(samples, limit), _write_json if options.json else _write_text)
    if next(samples, None):
        if options.limit is None:
            print(f"These are the first {count}. For more, give --limit, or pipe into `less`.", file=sys.stderr)
        return

    _check_names("--subset", options.subset, search.seen_subsets)
    if missing := [name for name in options.id if name not in search.seen_ids]:
        raise UserError(printable(f"--id: no question has the id '{missing[0]}'. With `limit`, only some are asked."))
    if not count:
        print("No sample matches.", file=sys.stderr)


def _write_all(samples: Iterator[tuple[SummaryEntry, Found]], write: Callable[[Samples], None]) -> int:
    """Returns how many there were."""
    count = 0
    while batch := list(islice(samples, _SAMPLES_PER_WRITE)):
        write(batch)
        count += len(batch)
    sys.stdout.flush()
    return count


def _write_json(samples: Samples) -> None:
    """JSON Lines are UTF-8 in any locale, so they are written as bytes."""
    lines = [redacted_json(_as_record(entry, found)) for entry, found in samples]
    sys.stdout.buffer.write(escaped_json(b"\n".join(lines)) + b"\n")


def _as_record(entry: SummaryEntry, found: Found) -> dict[str, object]:
    scored, prediction, choices = found
    return {
        "model": entry.model,
        "variant": entry.variant,
        "dataset": entry.dataset,
        "subset": scored.subset,
        "id": scored.id,
        "repeat": scored.repeat,
        "rotation": scored.rotation,
        "outcome": scored.outcome,
        "prompt": prediction.prompt,
        "reasoning": prediction.reasoning,
        "response": prediction.response,
        "tool_calls": prediction.tool_calls,
        "choices": choices,
        "loglikelihoods": prediction.loglikelihoods,
        "answer": scored.answer,
        "target": scored.target,
        "scores": scored.scores,
        "reason": scored.reason,
    }


def _write_text(samples: Samples) -> None:
    sys.stdout.write(escaped("".join([_as_text(entry, found) for entry, found in samples])))


def _as_text(entry: SummaryEntry, found: Found) -> str:
    """Every line of a text is indented, so that a reply cannot pass for a heading or for another field."""
    lines = [name.ljust(_INDENT) + value.replace("\n", _NEXT_LINE) for name, value in _fields(found)]
    text = "\n".join([_heading(entry, found), *lines, "\n"])
    return text.replace(_NEXT_LINE + "\n", "\n\n")  # A blank line needs no indent.


def _heading(entry: SummaryEntry, found: Found) -> str:
    scored = found.scored
    heading = f"== {entry.label} on {entry.dataset}, id {scored.id}"
    if scored.subset:
        heading += f", subset {scored.subset}"
    if entry.provenance["task"]["repeats"] > 1:
        heading += f", repeat {scored.repeat}"
    if scored.rotation:
        heading += f", rotation {scored.rotation}"
    for metric, score in scored.scores.items():
        if score is not None:
            heading += f", {metric} {score:g}"
    if scored.outcome != "ok":
        heading += f", {scored.outcome}"
    return heading.replace("\n", " ")


def _fields(found: Found) -> list[tuple[str, str]]:
    scored, prediction, choices = found
    prompt = prediction.prompt
    if isinstance(prompt, str):
        fields = [("prompt", prompt)]
    elif len(prompt) == 1:
        fields = [("prompt", spelt_out(prompt[0]))]
    else:
        fields = [(message["role"], spelt_out(message)) for message in prompt]
    if prediction.reasoning:
        fields.append(("reasoning", prediction.reasoning))
    if prediction.response is not None:
        fields.append(("reply", prediction.response))
    if prediction.tool_calls and not prediction.episode:  # An episode's calls are among its messages.
        fields += [("tool call", call_text(call.name, call.arguments)) for call in prediction.tool_calls]
    for index, loglikelihood in enumerate(prediction.loglikelihoods):
        fields.append(("logprob", f"{loglikelihood:.3f}  {_choice_label(choices, index)}".rstrip()))
    fields.append(("answer", "(none)" if scored.answer is None else scored.answer))
    if isinstance(scored.target, list):
        fields += [("target", target) for target in scored.target]
    elif scored.target:
        fields.append(("target", scored.target))
    if scored.reason:
        fields.append(("reason", scored.reason))
    return fields


def _choice_label(choices: list[str], index: int) -> str:
    """Where letters are weighed, a choice's text is its letter. A whole document has no choices."""
    if index >= len(choices):
        return ""
    return letter(index) if choices[index] == letter(index) else f"{letter(index)}. {choices[index]}"
