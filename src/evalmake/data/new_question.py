"""Finding where a base model begins a question of its own, for prompts that give no stop string."""

import re

_LABELLED_QUESTION = re.compile(r"\n(?:Question|Problem|Q|问题) ?\d{0,4} ?[:：]")
_QUESTION_MARK = re.compile(r"[?？][ \t]*$", re.MULTILINE)
_UNLABELLED_QUESTION = re.compile(r"\n\n(?=\w)[^\n]*[?？][ \t]*$", re.MULTILINE)
"""A paragraph whose first line starts with a word and ends in a question mark. Comments in code do not match."""


def new_question_position(prompt: str, reply: str) -> int | None:
    """Where the reply goes on to another question, if it does.

    A stop string cannot find this, because the new question has no fixed opening.
    """
    patterns = [_LABELLED_QUESTION]
    if _QUESTION_MARK.search(prompt):  # A base model imitates the prompt's form.
        patterns.append(_UNLABELLED_QUESTION)
    answer_start = len(reply) - len(reply.lstrip())
    matches = [pattern.search(reply, answer_start) for pattern in patterns]
    return min((match.start() for match in matches if match), default=None)
