"""The records that pass between stages."""

import operator
from collections.abc import Mapping
from typing import Any, Literal, get_args

from msgspec import Struct
from msgspec.structs import astuple

Message = dict[str, Any]
"""A chat message in OpenAI's form."""

Outcome = Literal["ok", "no_answer", "truncated", "refused", "too_long", "unjudged", "rejected", "failed"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
UNSCORED: tuple[Outcome, ...] = ("unjudged", "rejected", "failed")
"""Samples with these outcomes are left out of a score, which then has bounds."""
LOG_ZERO = -1e30
"""Stands for the log of a probability of zero, since JSON has no infinity."""

Swap = Literal["same", "position", "changed"]
"""What a judge's verdict did when two responses swapped places: it stayed the `same`, went to the same `position`
again, or `changed` to or from a tie."""


class RowHashes(Struct, frozen=True, array_like=True):
    """Hashes of a row's data, by which questions are paired across results folders."""

    row: int
    target: int
    columns: dict[str, int]
    """Of each column that the question is made from, or that a scorer may read."""


class Prompt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One of a sample's prompts, as lm-eval built it. It has `continuations` to score, or else is for generation."""

    messages: list[Message] = []
    continuations: list[str] = []
    rolling: bool = False
    """The continuation is a whole document."""
    params: dict[str, Any] = {}
    replies: int = 1
    """How many replies to generate. lm-eval's filters may take a vote among them."""


class Sample(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One question, rendered and ready to ask."""

    id: str | int
    messages: list[Message]
    """The system prompt, shots and question, as sent. They list the choices, unless each is scored as text."""
    target: str | list[str] = ""
    """The right answer, or several. With choices, its letter."""
    choices: list[str] = []
    ending: str = ""
    """Text that follows each choice, and whose likelihood is taken in place of the choice's."""
    turns: list[str] = []
    """What the user says after the first reply, the second, and so on."""
    tools: list[dict[str, Any]] = []
    """Tool schemas in the form of OpenAI's chat API."""
    stop: list[str] = []
    """Stop strings for a base model, which would otherwise invent a further question and answer it."""
    subset: str = ""
    cluster: str = ""
    """Samples that share one, such as questions on one passage, are not independent."""
    rotation: int = 0
    """With rotated choices, an item is several samples in a row with one id."""
    row: dict[str, Any] = {}
    """The columns that it was made from, if a scorer wants them."""
    subset_size: int = 0
    """Where `limit` draws from several subsets, the rows of this one in the whole dataset."""
    hashes: RowHashes | None = None
    prompts: dict[str, list[Prompt]] = {}
    """With `lm_eval`, all that is sent for the sample, as plain `text` or for `chat`."""
    brief: str = ""
    """What the simulated user is told."""


class Step(Struct, frozen=True, array_like=True):
    """One entry of an episode's log: a digest of what the agent did, and the environment's answer."""

    action: str
    result: Any


class Origin(Struct, frozen=True):
    """Which sample a request is for. It is no part of the reply's key."""

    dataset: str = ""
    id: str | int = ""
    turn: int = 0
    in_episode: bool = False
    """`turn` counts all of the agent's replies, those with tool calls too."""
    letter: bool = False
    """The continuation is a choice's letter, so the likeliest first tokens of a reply can give its likelihood."""
    step: Step | None = None
    """For a request with a `call`, what to store if the store has nothing."""
    repeat: int = 0
    rotation: int = 0
    cut_at_new_question: Literal["never", "always", "if_base_model"] = "never"
    """With no stop string, a base model's reply is read only up to where it invents another question."""
    stored_only: bool = False
    """If the store lacks the reply, raise `NotStored` in place of asking."""


class Request(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that decides a reply. Fields at their default stay out of its key, so adding one keeps old replies."""

    messages: list[Message] = []
    params: dict[str, Any] = {}
    """Set by the user or the task."""
    defaults: dict[str, Any] = {}
    """evalmake's default parameters. Setting one to the same value in `params` does not change the key."""
    repeat: int = 0
    tools: list[dict[str, Any]] = []
    continuation: str | None = None
    """Ask for the likelihood of this text after the messages, not for a reply."""
    rolling: bool = False
    """The continuation is a whole document, each token of which is scored once, in windows that the model holds."""
    verbatim: bool = False
    """Apply the chat template as lm-eval does. A last message of the assistant is continued, and white space at the
    template's end is scored with the continuation."""
    call: "ToolCall | None" = None
    """Ask the store for a step of an episode, and not the model for a reply."""
    call_version: str = ""
    """With `call`, a digest of what else decides the step, such as the code of the tools."""
    row: dict[str, Any] = {}
    """What an application under test takes from the sample's row."""
    target_columns: dict[str, Any] = {}
    """The rest of a whole row: the columns that only the target is made from."""
    episode: str = ""
    """Keeps apart the replies of conversations with a simulated user that begin alike."""
    origin: Origin = Origin()

    @property
    def text(self) -> str:
        """The prompt for a model without a chat template."""
        return "\n\n".join(message["content"] for message in self.messages)


class Usage(Struct, frozen=True, omit_defaults=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """Part of the input tokens."""
    reasoning_tokens: int = 0
    """Part of the output tokens."""
    batch_input_tokens: int = 0
    batch_output_tokens: int = 0
    """The parts that went through the Batch API."""
    seconds: float = 0.0
    cache_write_tokens: int = 0
    """Part of the input tokens: those written to the provider's prompt cache, which cost more."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(operator.add, astuple(self), astuple(other)))


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: str
    """JSON, as the model wrote it."""
    sealed: dict[str, Any] = {}
    """Opaque fields of the call that must be sent back with its result, such as Gemini's thought signature."""


CallFormat = str | dict[str, Any]
"""How a local model writes tool calls: a name in `CALL_FORMATS`, or its tokenizer's `response_template`."""


class Reply(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a model gave back. This is the store's format: add fields with defaults, and change none."""

    text: str = ""
    """As the server sent it. `parse_reply` splits off the reasoning when the reply is read."""
    reasoning: str = ""
    special_tokens: list[str] = []
    """A local model's special tokens that occur in `text`. They may mark reasoning, and are no part of the answer."""
    from_base_model: bool = False
    """A local model wrote it without a chat template."""
    call_format: CallFormat = ""
    """Set if `text` may hold tool calls. `parse_calls` takes them out when the reply is read."""
    outcome: Outcome = "ok"
    usage: Usage = Usage()
    tool_calls: list[ToolCall] = []
    sealed: dict[str, Any] = {}
    """Opaque fields of the message that must be sent back with the calls' results, such as signed reasoning."""
    loglikelihood: float | None = None
    """Of the request's continuation, in nats."""
    greedy: bool = False
    """Each token of the continuation was the likeliest."""
    unlisted: bool = False
    """The continuation was not among the likeliest tokens, which are all that the server gave."""
    model: str = ""
    """What the server called itself."""
    settings: dict[str, Any] = {}
    """How the reply was really made: the parameters sent, or a local model's device and precision."""
    dropped: list[str] = []
    """The names of the request's `defaults` that were not used, for example because the server rejected them."""
    time: int = 0
    """When it was stored, in seconds since 1970. The store fills it in on reading."""
    metadata: dict[str, Any] = {}
    """What an application returned besides its response, such as the contexts that it retrieved."""
    step: Step | None = None
    """If this is set, the record is a step of an episode and no reply."""


class Episode(Struct, frozen=True, kw_only=True):
    """How an episode went."""

    state: Any
    """The environment's, at the end."""
    steps: int
    """The agent's replies."""
    tool_errors: int
    cost: float | None
    """Of the agent's replies, if it has a `price`."""
    ended_by: str
    """`agent`, `environment`, `user`, or the key of the limit that was reached."""
    user_usage: Usage = Usage()
    diverged: bool = False
    """A tool answered otherwise when the episode was resumed, and it went on live from there."""


class Prediction(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A row of a prediction file."""

    id: str | int
    repeat: int
    index: int = -1
    """The sample's place in the dataset, by which shards are merged."""
    prompt: str | list[Message]
    response: str | None = None
    reasoning: str = ""
    earlier: list[str] = []
    """In a conversation, the responses before the last."""
    turn_outcomes: list[Outcome] = []
    """In a conversation, the outcome of each turn."""
    tool_calls: list[ToolCall] = []
    loglikelihoods: list[float] = []
    """One for each choice; without choices, that of the target or the document."""
    greedy: list[bool] = []
    unlisted: list[str] = []
    """The letters that were not among the server's likeliest tokens. They count as having no probability."""
    outcome: Outcome
    error: str = ""
    """Why it failed, or the server's words if it was rejected."""
    usage: Usage = Usage()
    metadata: dict[str, Any] = {}
    """That of the last reply."""
    earlier_metadata: list[dict[str, Any]] = []
    """In a conversation, that of each reply before the last. Empty if no reply has any."""
    row_digest: str = ""
    """Of what an application took from the row. Rows share a reply only if this is equal too."""
    episode: Episode | None = None


class HumanLabel(Struct, frozen=True, omit_defaults=True):
    """The user's own verdict on a reply, beside the judge's."""

    label: str
    verdict: str
    """The judge's. It is spelt like `label` if they agree."""
    score: float
    """What the reply scores by the label."""
    response: str
    is_rating: bool = False
    contexts: str = ""
    """A digest of the contexts that the reply was judged against, if there were any."""


class Score(Struct, frozen=True, kw_only=True):
    """A scorer's verdict on one prediction."""

    answer: str | None
    """What was taken from the reply, spelt so that equal answers vote together. None if it held no answer."""
    scores: Mapping[str, float | None]
    """None leaves this sample out of that metric."""
    counts: dict[str, list[float]] = {}
    """For a metric of the whole corpus, this sample's part of the sums that it is computed from."""
    inputs: dict[str, list[float]] = {}
    """For the metric of a user's `aggregate` function, this sample's value for each argument. Empty leaves it out."""
    reason: str = ""
    unjudged: bool = False
    swaps: list[Swap] = []
    """One for each pair of different responses that a judge saw in both orders."""
    inferred: bool = False
    """The reply did not state its answer, so the scorer inferred it, as from the last number that it mentions."""
    human_labels: dict[str, HumanLabel] = {}
    """By the metric that the label checks."""


class ScoreRow(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A row of a scores file."""

    id: str | int
    repeat: int
    rotation: int = 0
    subset: str = ""
    cluster: str = ""
    outcome: Outcome
    answer: str | None
    inferred: bool = False
    """The answer was inferred from the reply, not stated in it."""
    other_answers: list[str | None] = []
    """Those of the scorers after the first."""
    target: str | list[str]
    scores: dict[str, float | None]
    """None where the outcome is one of `UNSCORED`."""
    counts: dict[str, list[float]] = {}
    """For each metric of the whole corpus, this row's part of its sums."""
    inputs: dict[str, list[float]] = {}
    """For each metric of an `aggregate` function, this row's value for each argument."""
    reason: str = ""
    reason_lengths: list[int] = []
    """With several scorers, how many characters of `reason` each one gave. A blank line stands between their parts."""
    swaps: list[Swap] = []
    human_labels: dict[str, HumanLabel] = {}
    subset_size: int = 0
    prompt_hash: int = 0
    """Under greedy decoding, equal for rows that share one reply."""
    hashes: RowHashes | None = None
    """Only in the first row of a question."""


class Metric(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A row of the summary, without the names of its model and dataset."""

    metric: str
    value: float | None = None
    stderr: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int = 0
    """Questions with a score."""
    outcomes: dict[str, int] = {}
    bound_low: float | None = None
    bound_high: float | None = None
    """What the value would be if every sample without a score were wrong, or right."""
    subset: str = ""
    kind: Literal["", "subset", "micro", "macro", "group"] = ""
    note: str = ""
    lower_is_better: bool = False
    scale: tuple[float | None, float | None] = (None, None)
    """The lowest and highest value that the metric can take, where they are known."""
    from_labels: bool = False
    """It compares a judge with the user's labels. Single questions have no value for it, so it has no paired test."""


class Stopping(Struct, frozen=True, kw_only=True):
    """Where one model stopped on a dataset with `until`, and why."""

    goal: Literal["best", "ranked", "width", "baseline"]
    margin: float
    width: float | None
    scale: tuple[float, float]
    """The primary metric's lowest and highest value."""
    questions: int
    of: int
    """The questions that were scored, and all those of the dataset within its `limit`."""
    requests: int = 0
    of_requests: int = 0
    """The replies that were asked for, those in flight at the stop included, and those of a full run."""
    settled: bool
    """False if the questions ran out first."""
    worse_than: list[str]
    equivalent_to: list[str]
    subset_weights: dict[str, float]
    largest_cluster: int
    """As in `Order` (plan/order.py). The sequential tests need them."""

    @property
    def is_early(self) -> bool:
        return self.questions < self.of

    @property
    def is_sequential(self) -> bool:
        """Whether it needs sequential intervals and tests. A gate that asked everything is an ordinary gate."""
        return self.is_early or self.goal != "baseline"


class Classes(Struct, frozen=True, kw_only=True):
    """A classifier's results for each class."""

    metric: str
    """The corpus metric from whose counts they are computed."""
    labels: list[str]
    confusion: list[list[int]]
    """Replies, with a row for each target and a column for each answer. The last column is for no answer."""
    metrics: list[Metric]
    """Each label's precision, and then its recall."""


def words_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "\n".join(part.get("text", "(an image)") for part in content)


def with_system_first(system: str, messages: list[Message]) -> list[Message]:
    """The messages with this system prompt in front of any that they have."""
    if not system or not messages:
        return messages
    if messages[0]["role"] != "system":
        return [{"role": "system", "content": system}, *messages]
    return [{"role": "system", "content": f"{system}\n\n{words_of(messages[0])}"}, *messages[1:]]


def letter(index: int) -> str:
    """The label of a choice: A to Z, then AA, AB and so on."""
    prefix = letter(index // 26 - 1) if index >= 26 else ""
    return prefix + chr(ord("A") + index % 26)
