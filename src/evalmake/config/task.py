"""A dataset's block of the config."""

import os
import re
from typing import Any, Literal

from msgspec.structs import replace

from evalmake.config.lm_eval import LmEval
from evalmake.config.settings import NonNegativeInt, PositiveFloat, PositiveInt, Proportion, Settings
from evalmake.config.until import Until
from evalmake.errors import UserError
from evalmake.secrets import expand
from evalmake.usercode import DEFAULT_TIMEOUT

ScorerChoice = str | dict[str, Any]
TargetForm = Literal["letter", "index", "index1", "text"]


class Shots(Settings, frozen=True, kw_only=True):
    """Under `shots:`. Without `path`, `files` or `split`, they come from the dataset's own rows."""

    count: NonNegativeInt
    """Solved examples before each question."""
    path: str | None = None
    """A file or glob to draw them from, relative to the config file."""
    files: str | None = None
    """The same, but within the dataset's folder."""
    split: str | None = None
    """The split of a `hub` dataset to draw them from."""
    pick: Literal["random", "first"] = "random"
    """A seeded draw (`random`), or the `first` rows in their order."""
    by_subset: bool = False
    """Draw them from the question's own subset."""
    format: Literal["text", "chat"] = "text"
    """In the question's message (`text`), or as turns of a conversation (`chat`)."""
    answer: str | None = None
    """A template of the answer that a shot shows, such as a worked solution. By default, its target."""


class User(Settings, frozen=True, kw_only=True):
    """Under `user:`."""

    model: str = ""
    """A name under `judges:` or `models:`. By default, the only judge."""
    brief: str | None = None
    """A template of its system prompt: whom it plays, what it wants, and when to write `stop`."""
    stop: str = "###STOP###"
    """The episode ends when the user's message holds this text."""
    opens: bool = False
    """Say `prompt` to the user, whose reply is then the agent's first message. Otherwise `prompt` is that message."""


class Task(Settings, frozen=True, kw_only=True):
    """Under `datasets:`, by name. Give one of `task`, `lm_eval`, `path`, `url` and `hub`."""

    task: str | None = None
    """A built-in task, an installed one, or a YAML file relative to the config file. Any of its keys can be
    overridden, and `path` gives it a local copy of its data."""
    lm_eval: str | LmEval | None = None
    """A task, group or tag of lm-evaluation-harness, or a YAML file of one. It needs the `lm-eval` extra."""
    version: str | int = ""
    """The task's version, recorded with its results."""
    title: str = ""
    """What the task is, in a line."""
    paper: str = ""
    """Whom to cite."""
    license: str = ""
    """The data's licence."""
    private: bool | None = None
    """Keep this dataset's items out of the report. By default, true for a hub dataset unless it is open to all."""

    path: str | None = None
    """A file, a glob or a folder, relative to the config file."""
    url: str | None = None
    """The address of a file, or of a folder if `sha256` names files. It is downloaded once."""
    sha256: str | dict[str, str] | None = None
    """The hash of the file at `url`, or of each file under it by name."""
    hub: str | None = None
    """A Hugging Face dataset. It is downloaded once, and needs the `hub` extra."""
    config: str | list[str] | None = None
    """The `hub` dataset's config. Several become subsets."""
    split: str = "test"
    """The `hub` dataset's split."""
    revision: str | None = None
    """The `hub` dataset's commit, tag or branch."""
    files: str | None = None
    """Where `path` or `url` is a folder, a name or glob of the files in it that hold the rows."""
    table: str | None = None
    """Where a file holds several tables, the sheet of the workbook or the key of the JSON object."""
    columns: list[str] | None = None
    """Names for the columns of a CSV file, a TSV file or a workbook, in place of a header."""
    header: bool | None = None
    """With `columns`, whether the first row is a header, to be skipped. Needed only if that row looks like one."""
    as_published: bool = False
    """Keep text that looks damaged, such as `#NAME?` in CSV or a lost backslash in JSON, as some benchmarks have.
    Built-in tasks and downloads are always read so."""
    encoding: str | None = None
    """The encoding of a text file that is not Unicode, such as `cp1252` for Excel's CSV on Western Windows."""
    read: str | None = None
    """`file.py:function` from a file's path to its rows, for a layout of your own."""
    other_files: str | None = None
    """A name or glob of other files in the folder that `read` opens, so that a change in them is noticed."""
    row: str | None = None
    """`file.py:function` from a row to a new row, to several, or to `None`, which drops it."""
    arguments: dict[str, Any] = {}
    """Values that `row` takes by name, after the row. Some built-in tasks have these, such as `ruler`'s lengths."""

    id: str | None = None
    """A template of the row's id. By default the `id` column, or else the row's number from 0."""
    prompt: str | None = None
    """A Jinja template over a row."""
    prompts: dict[str, str] = {}
    """In place of `prompt`, several by name. Each is a variant, and all are compared on the same rows."""
    _shots_prompt: str | None = None
    """For one of several `prompts`, the first of them. Its columns decide the shots of all."""
    system: str | None = None
    """A system prompt, also a template."""
    intro: str | None = None
    """A template of text that appears once, before the shots and the question."""
    messages: str | list[dict[str, Any]] | None = None
    """A conversation that leads up to `prompt`, or takes its place: a column that holds one, or a list of `role` and
    `content`, a template."""
    images: str | list[str] | None = None
    """A column of images, or templates of their paths, relative to the data file."""
    image_marker: str | None = None
    """Text such as `<image {n}>`. Image n, from 1, then follows its first marker in the prompt or the choices."""
    target: str | None = None
    """A template of the right answer. If it gives a list, any of the items is right."""
    choices: str | list[str] | None = None
    """A column that holds a list, or a list of templates."""
    target_is: TargetForm | None = None
    """How the target names a choice: by `letter`, by `index` from 0, by `index1` from 1, or by its `text`. Needed only
    if the targets can be read in two ways."""
    choice_order: Literal["given", "shuffle", "rotate"] = "given"
    """`given`, a seeded `shuffle`, or `rotate`, which asks in every rotation and counts an item only if all are
    right."""
    weigh: Literal["text", "letter"] = "text"
    """With `method: loglikelihood`, score each choice's `text`, or list the choices and score each `letter`."""
    ending: str | None = None
    """With `method: loglikelihood`, a template of text that follows each choice, and is scored in its place."""
    shots: NonNegativeInt | Shots = 0
    """Solved examples before each question: a number, or the keys below."""
    turns: str | list[str] | None = None
    """What the user says after each reply: a column that holds a list, or a list of templates."""
    tools: str | list[dict[str, Any]] | None = None
    """Tool schemas: a column that holds them, or the list itself."""
    functions: list[str] = []
    """Python functions, as `file.py:function`, that the model may call before it answers."""
    environment: str | dict[str, Any] | None = None
    """What the model acts on: a class as `file.py:Class`, a built-in kind's name, or `{name: ..., option: ...}`."""
    user: User | None = None
    """A second model that plays the user, and answers each reply that calls no tool."""
    max_steps: PositiveInt = 10
    """The most replies that a model may take with `functions`, an `environment` or a `user`. With `turns`, in each."""
    max_episode_tokens: PositiveInt | None = None
    """An episode gets no further reply once the model has read and written this many tokens in it."""
    max_episode_cost: PositiveFloat | None = None
    """The same for the cost of its replies. The model needs a `price`."""
    function_timeout: PositiveFloat = DEFAULT_TIMEOUT
    """Seconds that one call of `read`, `row` or a tool may take, and so may importing its file."""
    subset: str | None = None
    """A template of the row's subset, which gets its own scores. By default, each file of a glob is one."""
    cluster: str | None = None
    """A template that is equal for rows that are not independent, such as questions on one passage."""

    method: str = "generate"
    """How a sample is asked: `generate`, `loglikelihood` or `perplexity`."""
    params: dict[str, Any] = {}
    """Request parameters for this dataset. A model's own `params` win."""
    limit: PositiveInt | None = None
    """Ask only this many samples: a seeded sample, stratified by subset. A larger limit contains a smaller one."""
    pick: Literal["random", "first"] = "random"
    """Which samples `limit` takes: a seeded draw (`random`), or the `first` of each subset, as lm-eval's `--limit`
    does. That is `limit` samples for every subset, and no estimate of the whole dataset."""
    until: Until | None = None
    """Stop asking once the answer is known, by the keys below."""
    seed: int = 0
    """Decides the samples under `limit`, their order under `until`, the shots and the order of shuffled choices."""
    repeats: PositiveInt = 1
    """Replies for each sample."""
    models: list[str] | None = None
    """The models that run this dataset. By default, all."""

    scorer: ScorerChoice | list[ScorerChoice] = ""
    """A scorer's name, or `{name: ..., option: ...}`, or a list of these. By default `choice` where there are
    choices, `perplexity` for that method, and otherwise `exact`."""
    primary: str | None = None
    """The metric that ranks the models, decides the gate, and comes first in the correction for multiple tests. By
    default, the first metric of the first scorer."""
    pass_at: list[PositiveInt] = []
    """With `repeats`, the values of k to report pass@k for."""
    average: Literal["micro", "macro"] = "micro"
    """How subsets make the overall score: each sample has equal weight (`micro`), or each subset does (`macro`)."""
    tolerate_failures: Proportion = 0
    """The share of samples that may fail while the dataset still gets a score."""

    @property
    def examples(self) -> Shots:
        """`shots` in its long form."""
        return self.shots if isinstance(self.shots, Shots) else Shots(count=self.shots)

    def generates(self) -> bool:
        """Whether the model writes replies. The other methods ask for log-likelihoods."""
        return self.method == "generate"

    def weighs_continuations(self) -> bool:
        """Whether the choices, or the target, are scored as continuations of the prompt."""
        return self.method == "loglikelihood"

    def is_run_by(self, model: str) -> bool:
        return self.models is None or model in self.models

    def scorer_choices(self) -> list[ScorerChoice]:
        """`scorer` as a list."""
        return self.scorer if isinstance(self.scorer, list) else [self.scorer]

    def has_episodes(self) -> bool:
        return bool(self.environment or self.user)

    def takes_steps(self) -> bool:
        return bool(self.functions) or self.has_episodes()

    def asked(self) -> "Task":
        """The task with only the keys that can change a prediction. The others are at their defaults."""
        # Under a limit, the average decides how subsets are drawn.
        kept: dict[str, Any] = {"average": self.average} if self.limit else {}
        if self.examples.count and self.asks_for_all_right_choices():
            kept["scorer"] = {"name": "choice", "multiple": True}  # The shots then show every right choice.
        return replace(self, **_NOT_ASKED | kept)

    def asks_for_all_right_choices(self) -> bool:
        scorers = self.scorer_choices()
        return any(isinstance(each, dict) and each.get("name") == "choice" and each.get("multiple") for each in scorers)

    def weighs_letters(self) -> bool:
        """True if the choices are listed in the prompt, and the log-likelihood of each letter is compared."""
        return self.weighs_continuations() and self.weigh == "letter"

    def refuse_keys(self, keys: list[str], where: str) -> None:
        """Raise a UserError if any of these keys is set, since the method cannot use them."""
        given = [f"`{key}`" for key in keys if getattr(self, key)]
        if given:
            raise UserError(
                f"{where}.method: `{self.method}` cannot take {', '.join(given)}. Such keys need `method: generate`."
            )

    def origin(self) -> str:
        """Where the rows come from, in a line that is safe to show."""
        if isinstance(self.lm_eval, LmEval):
            return f"lm-eval's {self.lm_eval.task}"
        if self.hub:
            configs = self.config if isinstance(self.config, list) else [self.config]
            return f"{self.hub} ({', '.join(filter(None, [*configs, self.split, self.revision]))})"
        # An address may carry a password or a signature.
        return self.path or re.sub(r"(?<=//)[^/]*@|[?#].*", "", expand(self.url or ""))


_NOT_ASKED = {
    key: getattr(Task(), key)
    for key in (
        "title",
        "paper",
        "license",
        "private",
        "models",
        "scorer",
        "primary",
        "until",
        "pass_at",
        "average",
        "function_timeout",
    )
}


def is_glob(path: str) -> bool:
    return any(sign in path for sign in "*?[") and not os.path.exists(path)
