"""A row's question, and the messages that ask it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from evalmake.config.task import Task
from evalmake.data import fields
from evalmake.data.choices import right_choices
from evalmake.data.draws import stable_hash
from evalmake.data.images import Part
from evalmake.data.templates import render, template
from evalmake.data.values import Row, as_list
from evalmake.errors import UserError
from evalmake.records import Message, letter


class Question(Struct, dict=True):
    """A row with the task's templates filled in, before shots and the system prompt are added."""

    text: str
    target: str | list[str]
    choices: list[str] = []
    right: list[int] = []
    """The indexes of the right choices."""
    ending: str = ""
    images: list[Part] = []
    history: list[Message] = []
    image_numbers: list[int] = []
    """For each image, the number by which `image_marker` names it."""

    def same_as(self, other: "Question") -> bool:
        """True if one, shown as a shot, would reveal the other's answer. Wrong choices, spacing and case may differ."""
        if self._normalized != other._normalized:
            return False
        shared_answers = {self.choices[i] for i in self.right} & {other.choices[i] for i in other.right}
        return bool(shared_answers) or sorted(self.choices) == sorted(other.choices)

    @cached_property
    def _normalized(self) -> object:
        return self.text.casefold().split(), self.ending, [image["sha256"] for image in self.images], self.history

    def in_order(self, order: list[int]) -> "Question":
        """The question with its choices in this order, and with their letters as its target."""
        right = sorted(map(order.index, self.right))
        letters = list(map(letter, right))
        target = letters if len(letters) > 1 else "".join(letters)
        return replace(self, choices=[self.choices[i] for i in order], right=right, target=target)


class Shot(Struct):
    """A solved example, for few-shot prompting."""

    question: Question
    answer: str


def read_question(task: Task, row: Row, folder: Path | None) -> Question:
    """`task.target_is` must already be decided. `folder` is what the paths of images are relative to."""
    question = Question(render(task.prompt, row) if task.prompt else "", fields.target(task, row))
    if task.messages:
        question.history = fields.history(task.messages, row)
        if not task.prompt:
            question.text = _pop_last_user_message(task, question.history)
    if task.images:
        images = fields.images(task.images, row, folder)
        question.images = list(images.values())
        question.image_numbers = list(images)
    if task.ending:
        question.ending = render(task.ending, row)
    is_text_only = not (question.images or question.ending or question.history)
    if task.prompt and is_text_only and question.text.strip() in ("", _prompt_of_empty_row(task.prompt)):
        raise UserError("the prompt's columns are empty.")
    if task.choices:
        question.choices = fields.choices(task.choices, row)
        if task.target_is:
            question.right = right_choices(task.target_is, as_list(question.target), question.choices)
        return question.in_order(_choice_order(task, question))
    if task.weighs_continuations() and isinstance(question.target, list):
        raise UserError("without `choices`, the log-likelihood is that of the target, so it cannot be a list.")
    return question


def _choice_order(task: Task, question: Question) -> list[int]:
    order = list(range(len(question.choices)))
    if task.choice_order == "shuffle":
        image_hashes = [image["sha256"] for image in question.images]
        key = stable_hash(task.seed, question.text, question.choices, image_hashes)
        order.sort(key=lambda index: stable_hash(key, index))
    return order


@cache
def _prompt_of_empty_row(prompt: str) -> str:
    """What the prompt is for a row whose cells are all empty."""
    with suppress(UserError):
        if names := template(prompt).names:
            return render(prompt, dict.fromkeys(names, "")).strip()
    return ""


def _pop_last_user_message(task: Task, history: list[Message]) -> str:
    """Remove the user's last message from a conversation and return its text, which then serves as the prompt."""
    if not history or history[-1]["role"] not in ("user", "tool"):
        raise UserError('the messages must end with the user\'s. To drop a last reply, write "{{ messages[:-1] }}".')
    last = history[-1]
    if last.keys() == {"role", "content"} and last["role"] == "user" and isinstance(last["content"], str):
        if not last["content"].strip():
            raise UserError("the user's last message is empty.")
        return str(history.pop()["content"])
    if task.choices or task.images or task.intro or task.examples.count or not task.generates():
        raise UserError("the last message must be the user's, and plain text.")
    return ""


def rotations(task: Task, question: Question) -> Iterator[Question]:
    """The question itself and, with `choice_order: rotate`, each other rotation of its choices."""
    yield question
    if task.choice_order == "rotate":
        order = list(range(len(question.choices)))
        yield from (question.in_order(order[shift:] + order[:shift]) for shift in order[1:])


def _wording(task: Task, question: Question) -> str:
    """The question as the model sees it, with its choices listed unless their own text is scored."""
    if not question.choices or (task.weighs_continuations() and task.weigh == "text"):
        return question.text
    options = "".join(f"\n{letter(index)}. {choice}" for index, choice in enumerate(question.choices))
    if task.weighs_letters():
        options += "\nAnswer:"
    return question.text + options


def _with_images(task: Task, question: Question, wording: str) -> list[str | Part]:
    """The wording, with each image after its first marker. Images that have no marker stand before it."""
    if not task.image_marker:
        return [*question.images, wording]
    before, _, after = map(re.escape, task.image_marker.partition("{n}"))
    images = dict(zip(question.image_numbers, question.images, strict=True))
    pieces: list[str | Part] = []
    start = 0
    for marker in re.finditer(f"{before}([0-9]{{1,6}}){after}", wording):
        number = int(marker[1])
        if number not in question.image_numbers:
            raise UserError(f"the question has the marker '{marker[0]}', but the row has no image {number}.")
        if number in images:
            pieces += [wording[start : marker.end()], images.pop(number)]
            start = marker.end()
    rest = wording[start:]
    if rest.strip():  # Some servers refuse a text that is only white space.
        pieces.append(rest)
    return [*images.values(), *pieces]


def shown_answer(task: Task, question: Question, row: Row) -> str:
    """The answer that a shot shows, in the form in which the model should give its own."""
    if task.examples.answer:
        if not (answer := render(task.examples.answer, row).strip()):
            raise UserError("the shot's answer is empty.")
        return answer
    first = as_list(question.target)[0]
    if not question.choices or task.weighs_letters():
        return first
    if task.weighs_continuations():
        return f"{question.choices[question.right[0]]} {question.ending}".strip()
    if task.asks_for_all_right_choices():
        return f"Answer: {', '.join(as_list(question.target))}"
    return f"Answer: {first}"


def conversation(task: Task, row: Row, question: Question, shots: list[Shot]) -> list[Message]:
    """A sample's messages: the system prompt, earlier messages, and then the intro, the shots and the question."""
    messages = []
    if task.system and (system := render(task.system, row)):
        messages.append({"role": "system", "content": system})
    messages += question.history
    pending: list[str | Part] = [render(task.intro, row)] if task.intro else []
    for shot in shots:
        wording = _wording(task, shot.question)
        if task.examples.format == "chat":
            messages.append(_user_message([*pending, *_with_images(task, shot.question, wording)]))
            messages.append({"role": "assistant", "content": shot.answer})
            pending = []
        else:
            gap = " " if task.weighs_continuations() or wording.endswith(":") else "\n"
            pending += _with_images(task, shot.question, wording + gap + shot.answer)
    if task.prompt or question.text:
        wording = _wording(task, question)
        if pending or question.images:
            messages.append(_user_message([*pending, *_with_images(task, question, wording)]))
        else:
            messages.append({"role": "user", "content": wording})
    return messages


def default_stop(task: Task, shots: list[Shot]) -> list[str]:
    """Stop strings for a base model: the words that open a question, or else the blank line after each shot."""
    if not task.generates():
        return []
    if openings := _openings(task.prompt or ""):
        return openings
    has_text_shots = bool(shots) and task.examples.format == "text"
    if has_text_shots and not any("\n\n" in shot.answer for shot in shots):
        return ["\n\n"]
    return []


@cache
def _openings(prompt: str) -> list[str]:
    """The fixed words that open the prompt's first paragraph, and the last one that holds a column.

    One or two words count only as a label with a colon, since they might open a paragraph of the answer too.
    """
    paragraphs = prompt.strip().split("\n\n")
    last = next((paragraph for paragraph in reversed(paragraphs) if "{{" in paragraph), "")
    openings = dict.fromkeys(re.split(r"[{\n]", paragraph)[0][:60].rstrip() for paragraph in (paragraphs[0], last))
    return [f"\n\n{opening}" for opening in openings if opening.endswith((":", "：")) or len(opening.split()) > 2]


def _user_message(pieces: list[str | Part]) -> Message:
    """A user message of texts and images. Texts that follow each other are joined by a blank line."""
    parts: list[Part] = []
    for piece in filter(None, pieces):
        if not isinstance(piece, str):
            parts.append(piece)
        elif parts and parts[-1]["type"] == "text":
            parts[-1]["text"] += f"\n\n{piece}"
        else:
            parts.append({"type": "text", "text": piece})
    is_one_text = len(parts) == 1 and parts[0]["type"] == "text"
    return {"role": "user", "content": parts[0]["text"] if is_one_text else parts}
