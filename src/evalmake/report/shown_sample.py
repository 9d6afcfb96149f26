"""One sample as the page holds it: what was asked, what the model did, and why it got its score."""

from msgspec import Struct
from msgspec.structs import replace

from evalmake.data.values import json_text
from evalmake.records import Episode, Message, Prediction, Sample, ScoreRow, Usage, words_of
from evalmake.report.shown_messages import MAX_CHARACTERS, MessagePool, ShownMessage, call_text, clipped
from evalmake.report.shown_reasons import ShownReason, shown_reasons
from evalmake.report.summary import SummaryEntry
from evalmake.scoring.answer_span import only_place
from evalmake.scoring.base import Scorer, targets
from evalmake.scoring.scorers.tool_calls import ToolCalls, expected_calls
from evalmake.scoring.turns import turn_samples
from evalmake.secrets import redacted

_MAX_WHOLLY_MARKED = 100
"""A reply that is all answer is marked only up to this length. Marking a longer one would not help the reader."""


class ShownSample(Struct, omit_defaults=True, kw_only=True):
    prompt: list[ShownMessage]
    transcript: list[ShownMessage] = []
    """The messages from the model's first reply on, before its last."""
    reply: list[str] | None = None
    """In pieces. Every second one is a span that the answer was taken from."""
    target: list[str]
    answer: str | None = None
    """None if it only repeats the reply or the calls."""
    inferred: bool = False
    scores: dict[str, float | None]
    outcome: str = "ok"
    reasoning: str = ""
    reasons: list[ShownReason] = []
    repeat: int = 0
    rotation: int = 0
    calls: str = ""
    """Those that are not in the transcript."""
    expected_calls: str = ""
    choices: list[tuple[str, float]] = []
    """Each with its log-likelihood."""
    metadata: list[tuple[str, str]] = []
    episode: str = ""
    state: str = ""


def shown_sample(
    sample: Sample, prediction: Prediction, row: ScoreRow, scorers: list[Scorer], entry: SummaryEntry, pool: MessagePool
) -> ShownSample:
    """This runs for tens of thousands of samples at the end of a run, so each optional part is checked for first."""
    prompt, transcript = _prompt_and_transcript(sample, prediction)
    shown = ShownSample(
        prompt=pool.shown(prompt),
        target=list(map(clipped, targets(sample))),
        inferred=row.inferred,
        scores=row.scores,
        outcome=row.outcome,
        repeat=row.repeat,
        rotation=row.rotation,
    )
    if transcript:
        shown.transcript = pool.shown(transcript)
    if prediction.reasoning:
        shown.reasoning = clipped(prediction.reasoning)
    if row.reason:
        shown.reasons = shown_reasons(row, scorers, entry.model)
    if prediction.tool_calls:
        shown.calls = _calls_after(transcript, prediction)
    if prediction.metadata:
        shown.metadata = [(name, clipped(_readable(value))) for name, value in prediction.metadata.items()]
    if prediction.response is not None:
        shown.reply = _marked_reply(sample, prediction, row.answer, scorers[0])
    if row.answer and not _repeats_reply(row.answer, prediction, scorers[0]):
        shown.answer = clipped(row.answer)
    if ToolCalls in map(type, scorers):
        shown.expected_calls = clipped("\n".join(call_text(*call) for call in expected_calls(sample))) or "no call"
    if prediction.loglikelihoods and entry.method != "perplexity":
        shown.choices = list(zip(map(clipped, _continuations(sample)), prediction.loglikelihoods, strict=False))
    if episode := prediction.episode:
        shown.episode = _episode_facts(episode, prediction.usage)
        if episode.state is not None:
            shown.state = clipped(json_text(episode.state, indent=2))
        has_span = shown.reply and len(shown.reply) > 1
        if len(_replies_in(transcript)) >= episode.steps and not has_span:
            shown.reply = None  # The last reply was answered, so it is in the transcript.
    return shown


def question_of(sample: Sample, prediction: Prediction) -> str:
    """What the user says last before the model's first reply."""
    prompt, _ = _prompt_and_transcript(sample, prediction)
    return next((words_of(message) for message in reversed(prompt) if message["role"] == "user"), "")


def _prompt_and_transcript(sample: Sample, prediction: Prediction) -> tuple[list[Message], list[Message]]:
    """The messages before the model's first reply, and the rest. A worked example's reply is not the model's."""
    messages = prediction.prompt
    if isinstance(messages, str):
        return [{"role": "user", "content": messages}], []
    if len(messages) == 1:
        return messages, []
    own = _replies_in(messages)[len(_replies_in(sample.messages)) :]
    if sample.prompts or not own:
        return messages, []
    return messages[: own[0]], messages[own[0] :]


def _replies_in(messages: list[Message]) -> list[int]:
    return [place for place, message in enumerate(messages) if message["role"] == "assistant"]


def _calls_after(transcript: list[Message], prediction: Prediction) -> str:
    """A prediction lists all calls of its last turn. Those that were run are in the transcript already."""
    if prediction.episode:
        return ""
    already_shown = 0
    for message in transcript:
        already_shown = 0 if message["role"] == "user" else already_shown + len(message.get("tool_calls") or ())
    return clipped("\n".join(call_text(call.name, call.arguments) for call in prediction.tool_calls[already_shown:]))


def _repeats_reply(answer: str, prediction: Prediction, scorer: Scorer) -> bool:
    """Whether the answer is all of the reply or of its calls, as a judge's is."""
    response = prediction.response or ""
    if isinstance(scorer, ToolCalls) or answer == response.strip():
        return True
    if not prediction.tool_calls:
        return False
    calls = [call_text(call.name, call.arguments) for call in prediction.tool_calls]
    return answer == "\n".join([response, *calls]).strip()


def _marked_reply(sample: Sample, prediction: Prediction, answer: str | None, scorer: Scorer) -> list[str]:
    """The reply in pieces, of which every second one is a span."""
    reply = redacted(prediction.response or "")  # Once it is in pieces, a credential could not be recognised.
    if not answer or not reply:
        return [clipped(reply)]
    if reply != prediction.response:
        prediction = replace(prediction, response=reply)
    spans = scorer.answer_spans(turn_samples(sample)[-1], prediction, answer)
    if spans is None:
        spans = only_place(reply, answer)
    pieces = []
    position = 0
    for start, end in sorted(spans):
        is_whole = end - start > _MAX_WHOLLY_MARKED and end - start >= len(reply.strip().rstrip("."))
        if start >= position and not is_whole:
            pieces += [reply[position:start], reply[start:end]]
            position = end
    pieces.append(reply[position:])
    return pieces if len(reply) <= MAX_CHARACTERS else _clipped_together(pieces)


def _clipped_together(pieces: list[str]) -> list[str]:
    """Clip the pieces to MAX_CHARACTERS in all. Each loses only its middle, so the text around a span stays."""
    room = MAX_CHARACTERS
    kept = pieces.copy()
    for done, place in enumerate(sorted(range(len(pieces)), key=lambda place: len(pieces[place]))):
        share = room // (len(pieces) - done)
        kept[place] = clipped(pieces[place], share)
        room -= min(share, len(pieces[place]))
    return kept


def _continuations(sample: Sample) -> list[str]:
    """The texts whose log-likelihoods were asked for."""
    if not sample.prompts:
        return sample.choices or targets(sample)
    # For `acc_mutual_info`, lm-eval also scores each choice without any prompt. Those come last, and are not shown.
    prompts = next(iter(sample.prompts.values()))
    return [text for prompt in prompts if prompt.messages for text in prompt.continuations] or sample.choices


def _episode_facts(episode: Episode, usage: Usage) -> str:
    facts = [
        f"steps: {episode.steps}",
        f"tool errors: {episode.tool_errors}",
        f"tokens: {usage.input_tokens + usage.output_tokens:,}",
        f"ended by: {episode.ended_by}",
    ]
    if episode.cost is not None:
        facts.append(f"cost: {episode.cost:.4g}")
    if episode.diverged:
        facts.append("a tool gave a different result when this episode was resumed")
    return " · ".join(facts)


def _readable(value: object) -> str:
    """Retrieved contexts are usually a list of texts, and read better as paragraphs than as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, list) and value and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    return json_text(value, indent=2)
