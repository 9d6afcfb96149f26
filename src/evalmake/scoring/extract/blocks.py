"""Finds the blocks of valid Python in a reply, among its prose and Markdown."""

import ast
import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from evalmake.sandbox.parsing import indentation, parse

# A code fence, and the label after it: ```python
_FENCE = re.compile(r"(`{3,}+|~{3,}+)([^`]*+)")
# The `> ` of a Markdown quotation, but not Python's `>>>` prompt.
_QUOTE = re.compile(r" {0,3}(?:>(?!>>) ?)+")
# Code in backticks: `return x`
_INLINE = re.compile(r"(?<!`)(`{1,3}+)(?:python )?([^`]++)\1")
# Several lines of code in one or two backticks.
_INLINE_LINES = re.compile(r"(?<!`)(`{1,2}+)\s*+((?:def|class|import|from) [^`\n]*+\n[^`]*+)\1")
# The start of a line that is meant as code.
_CODE = re.compile(r"(async def|def|class|import|return) |from \S+ import |@\w|\w+ ?=")
# Signs that code writes to standard output, and that it reads standard input.
_PRINTS = re.compile(r"\bprint ?\(|\bstdout\b|\.write(lines)?\(")
_READS = re.compile(r"\binput\b|stdin\b|\b(open|read)\(0|\bfileinput\b")
# A capitalised word, and then another word or a closing mark: "Here is the program." or "Sure!"
_SENTENCE = re.compile(r"[A-Z][\w']*([,!.]? [A-Za-z`][^=]*|[.!:])")

# Words that present the next code as one not to use, unless other words present it as a correction.
_WARNING = re.compile(
    r"\b(mistakes?|wrong|incorrect(ly)?|buggy|broken|bad|flawed|faulty|pitfall|tempt(ed|ing)|anti-?pattern"
    r"|common (bug|error)|(not|n't|never|avoid) (do|write|use|doing|writing|using) (it|this|something)|avoid this"
    r"|not to do|(would|will) fail|(does|would|will) not work|your (earlier|original|previous|old))\b"
    r"|n't (work|do this|do it|write)|\binstead of( this)?:|❌",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(fix\w*|correct(ed|ing|ion)?|right|better|revised|updated|improved|rewrit\w+|should be|try again|let me"
    r"|wait|oops|sorry|apolog\w+|actually|my|I made|I was|that('s| is| was)|above (is|was)|handl\w+|avoids|avoiding"
    r"|to avoid:?(?= \w)|without|instead(?! of))\b|✅",
    re.IGNORECASE,
)

# Limits on how often one section is parsed, which keep the time linear.
_MAX_BLOCKS = 24
_MAX_RETRIES = 6


class Block(NamedTuple):
    statements: list[ast.stmt]
    fenced: bool
    indented: bool = False
    after_body: bool = False
    """It follows a bare function body, as when a base model goes on writing the file."""
    counterexamples: frozenset[ast.stmt] = frozenset()
    """The statements that the reply presents as wrong."""


class _Section(NamedTuple):
    """The lines between two fences."""

    lines: list[str]
    fenced: bool

    def has_code(self) -> bool:
        return any(_CODE.match(line.lstrip()) for line in self.lines)


def find_code(reply: str) -> tuple[list[Block], str]:
    """The blocks, and the longest section that was meant as code, valid or not."""
    # One space at the start belongs to the first token, and is not indentation.
    reply = re.sub(r"\A (?=\S)", "", reply).replace("\r\n", "\n").replace("\r", "\n")
    blocks: list[Block] = []
    code_texts = []
    introduction = ""
    for section in _sections(reply):
        blocks += _blocks(section, introduction)
        text = "\n".join(section.lines)
        introduction = "" if section.fenced else text
        if section.fenced or section.has_code():
            code_texts.append(text)
    return blocks, max(code_texts, key=len, default="")


def take_script(reply: str) -> str | None:
    """A whole program that prints its result: the reply's last one, as it was written."""
    reply = reply.replace("\r\n", "\n")
    # Fenced code comes before other text, and code that prints and reads before a fragment. Then the last one wins.
    ranked: list[tuple[bool, bool, bool, int, str]] = []
    for section in _sections(reply):
        text = "\n".join(section.lines)
        prints = bool(_PRINTS.search(text))
        if prints or section.has_code():
            if not section.fenced:
                text = _without_prose(section.lines)
            reads = bool(_READS.search(text))
            ranked.append((section.fenced, prints, reads, len(ranked), text))
    if not ranked:
        return None
    script = max(ranked)[-1].strip("\n")
    return textwrap.dedent(script) if indentation(script) else script


def _without_prose(lines: list[str]) -> str:
    """Unfenced code without the sentences before and after it."""
    is_prose = [not line.strip() or bool(_SENTENCE.fullmatch(line)) for line in lines]
    if all(is_prose):
        return ""
    return "\n".join(lines[is_prose.index(False) : len(lines) - is_prose[::-1].index(False)])


def find_inline_code(reply: str) -> list[Block]:
    """The blocks in backticks within a sentence."""
    blocks: list[Block] = []
    end = 0
    for span in _INLINE.finditer(reply):
        if _CODE.match(span[2].strip()):
            blocks += _blocks(_Section(span[2].strip().splitlines(), fenced=True), reply[end : span.start()])
        end = span.end()
    return blocks


def _sections(reply: str) -> Iterator[_Section]:
    with suppress(SyntaxError):
        parse(f"if 1:\n{reply}" if indentation(reply.lstrip("\n")) else reply)
        yield _Section(reply.split("\n"), fenced=False)  # Any fence in it is part of a string.
        return
    if "```" not in reply:
        reply = _INLINE_LINES.sub(r"\n```\n\2\n```\n", reply)
    lines: list[str] = []
    opener = ""
    opener_indent = 0
    in_quotation = False
    for line in reply.split("\n"):
        quote = _QUOTE.match(line)
        if not opener:
            in_quotation = bool(quote)
        if quote and in_quotation:
            line = line[quote.end() :]
        fence = _find_fence(line, opener, opener_indent)
        if not fence:
            lines.append(line)
            continue
        yield _Section([*lines, line[: fence.start()]], fenced=bool(opener))
        label = fence[2].strip()
        lines = [label] if _CODE.match(label) else []
        opener = fence[1] if label or not opener else ""
        opener_indent = len(indentation(line))
    yield _Section(lines, fenced=bool(opener))


def _find_fence(line: str, opener: str, opener_indent: int) -> re.Match[str] | None:
    start = len(indentation(line)) if line.lstrip().startswith("~~~") else max(line.find("```"), 0)
    fence = _FENCE.fullmatch(line, start)
    if not fence or not opener:
        return fence
    # A fence is part of a string if it is shorter or deeper than the opening one, or has code on both sides.
    if not fence[1].startswith(opener):
        return None
    if line[:start].strip():
        return None if fence[2].strip() else fence
    return None if start > opener_indent + 3 else fence


def _blocks(section: _Section, introduction: str) -> Iterator[Block]:
    """The runs of valid Python in a section. `introduction` is the prose before it."""
    lines, fenced = section
    after_body = False
    for _ in range(_MAX_BLOCKS):
        first = next((i for i, line in enumerate(lines) if not _is_blank_or_comment(line)), None)
        if first is None:
            return
        introductions = [introduction, "\n".join(lines[:first])]
        lines = lines[first:]
        statements, end, indented = _parse_start(lines)
        body: list[ast.stmt] = []
        if statements and indented and isinstance(wrapper := statements.pop(0), ast.If):
            body = wrapper.body
        else:
            # A body that is not indented ends at its first `return`.
            length = next((i for i, node in enumerate(statements, 1) if isinstance(node, ast.Return)), 0)
            body = statements[:length]
            statements = statements[length:]
        if any(map(_is_warning, introductions)):
            counterexamples = frozenset(body + statements)
        else:
            counterexamples = frozenset(node for node in statements if _is_warning(_comment_above(node, lines)))
        if body:
            yield Block(body, fenced, indented, after_body, counterexamples)
            after_body = True
        if statements:
            yield Block(statements, fenced, False, after_body, counterexamples)
        resume = _next_code(lines, end)
        introduction = "\n".join(lines[end:resume])
        lines = lines[resume:]


def _is_blank_or_comment(line: str) -> bool:
    return not line.strip() or line.lstrip().startswith("#")


def _is_warning(text: str) -> bool:
    """True if the text's last sentence introduces code as an example of what not to write."""
    paragraph = text.strip()[-400:].rpartition("\n\n")[2].replace("’", "'")
    sentence = re.split(r"(?<=[.!?])\s+", paragraph)[-1]
    # After a full stop, the sentence is more likely about the code before it.
    return bool(_WARNING.search(sentence)) and not _CORRECTION.search(sentence) and not sentence.endswith(".")


def _comment_above(statement: ast.stmt, lines: list[str]) -> str:
    index = statement.lineno - 3  # Lines count from 1, and `_parse_start` adds one.
    return lines[index] if 0 <= index < len(lines) and lines[index].startswith("#") else ""


def _parse_start(lines: list[str]) -> tuple[list[ast.stmt], int, bool]:
    """The first statements, how many lines they take, and whether they are indented and so wrapped in an `if`."""
    indented = bool(indentation(lines[0]))
    statements, end = _parse_until_error(["if 1:" if indented else "", *lines])
    if end < len(lines):
        # Servers strip a reply, which takes indentation from the first line of a body and from no other.
        reindented, reindented_end = _parse_until_error(["if 1:", "    " + lines[0].lstrip(), *lines[1:]])
        if reindented_end > end:
            return reindented, reindented_end, True
    return statements, end, indented


def _parse_until_error(lines: list[str]) -> tuple[list[ast.stmt], int]:
    """The whole statements before the first syntax error, and how many lines after the first they take."""
    end = len(lines)
    for _ in range(_MAX_RETRIES):
        try:
            return parse("\n".join(lines[:end])), max(end - 1, 0)
        except SyntaxError as error:
            end = min(error.lineno or 1, end) - 1
            while end > 0 and lines[end][:1] in " \t#)]}":
                end -= 1
    return [], 0


def _next_code(lines: list[str], error: int) -> int:
    """Where code starts again. Indented code counts only after a sentence, or it would be half of a broken function."""
    previous = ""
    for i in range(error, len(lines)):
        if not lines[i].strip():
            continue
        is_body_after_sentence = previous[:1].isupper() and indentation(lines[i])
        if i > error and (_CODE.match(lines[i]) or is_body_after_sentence):
            return i
        previous = lines[i]
    return len(lines)
