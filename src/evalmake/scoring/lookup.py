"""From what a config says under `scorer:` to a scorer."""

import inspect
import re
from pathlib import Path

from evalmake import plugins
from evalmake.config.settings import parse
from evalmake.config.task import Task
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.scoring.base import ContextScorer, Scorer, given_name, without_turn
from evalmake.usercode import file_version

SCORERS = plugins.Kind("scorer", Scorer, "evalmake.scoring.scorers", "SCORER", "evalmake.scorers")

_LOGPROB_SCORERS = ("likelihood", "perplexity", "python")
"""The built-in scorers that can do without the text of a reply."""


def parse_scorer(choice: object, task: Task, folder: Path, where: str) -> Scorer:
    """`choice` is a name, `file.py:function`, or a dict of `name` and options."""
    options = dict(choice) if isinstance(choice, dict) else {"name": choice}
    name = options.pop("name", "")
    if ".py" in str(name):
        options = {"function": name, **options}
        name = "python"
    if task.weighs_continuations() and name in ("choice", "exact"):
        name = "likelihood"
    scorer = parse(SCORERS.find(name, where), options, where).resolve(task, folder, where)
    _check_definition(scorer, where)
    _check_given_name(given_name(scorer), where)
    if not task.generates() and name not in _LOGPROB_SCORERS and not plugins.plugin_of(scorer):
        raise UserError(f"{where}: `{name}` scores text, which `method: {task.method}` does not give. Remove the key.")
    if scorer.needs_target and not task.target:
        raise UserError(f'{where}: `{name}` needs the dataset\'s `target`, as in `target: "{{{{ answer }}}}"`.')
    return scorer


def _check_definition(scorer: Scorer, where: str) -> None:
    """Find a mistake in a plug-in before any reply is paid for."""
    defines_score = type(scorer).score is not Scorer.score and inspect.iscoroutinefunction(scorer.score)
    if not defines_score and not isinstance(scorer, ContextScorer):
        raise UserError(f"{where}: `{scorer.name()}` must define `async def score(self, sample, prediction)`.")
    for file in scorer.needs().files:
        if not Path(file).is_file():
            raise UserError(f"{where}: `{scorer.name()}` needs the file {file}, which does not exist.")


def _check_given_name(name: str, where: str) -> None:
    if name and not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UserError(f"{where}.metric: write a name of letters, digits and _, such as `cites`, not '{name:.80}'.")
    if name != without_turn(name) or name == "bt_rating":
        raise UserError(f"{where}.metric: evalmake gives the name '{name}' to another metric. Choose a different one.")


def check_distinct_names(scorers: list[Scorer], where: str) -> None:
    names = list(filter(None, map(given_name, scorers)))
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"{where}: two scorers have `metric: {repeated[0]}`. Give each its own name.")


def scorers_within(scorer: Scorer) -> list[Scorer]:
    """The scorer, and any that are among its options, such as a judge's `first`."""
    options = (getattr(scorer, field) for field in scorer.__struct_fields__)
    return [scorer, *(inner for option in options if isinstance(option, Scorer) for inner in scorers_within(option))]


def scorer_version(scorer: Scorer) -> str:
    """A digest of what decides its scores, besides its options and evalmake's own code."""
    versions = []
    for each in scorers_within(scorer):
        if plugin := plugins.plugin_of(each):
            versions += [plugin.attribute, plugin.version]
        versions += [file_version(Path(file)) for file in each.needs().files]
    return digest(versions)
