"""Mistakes in YAML that a parser accepts with another meaning, or refuses without naming the cause."""

import re
import unicodedata
from collections.abc import Container, Iterable

import yaml

from evalmake.config.backslashes import YAML_COMMAND, lost_backslash
from evalmake.errors import UserError

_UNUSUAL_SPACE = "[\u00a0\u2000-\u200b\u202f\u2060\u3000\ufeff]"
_BOOLEAN_PARAM = re.compile("(enable|use|add|skip|include|ignore|do)_")
"""Request parameters such as `enable_thinking`, whose type only the server knows."""
_KEYS_NOT_SENT = ("serve", "title", "paper", "license", "path", "files", "table", "replay", "local", "columns")
"""Keys of a config whose words never reach a model, so that a comment after them can do no harm."""
_PROMPT_KEYS = ("prompt", "system", "intro", "ending", "content", "turns", "choices", "target", "answer", "stop")
"""Keys of a config whose text is sent to a model or compared with its reply."""
_COMMENT = re.compile(r"(?P<gap>[ \t]+)#(?P<first_character>\S?)")


def explain(error: yaml.MarkedYAMLError, lines: list[str]) -> str:
    """The line of a parser's error and its cause, in a user's words where the cause is a common one."""
    last = error.problem_mark.line if error.problem_mark else 0
    first = error.context_mark.line if error.context_mark else last
    # A parser often notices a bad line only on the next one.
    for number in dict.fromkeys([last, first, max(last - 1, 0)]):
        line = "".join(lines[number : number + 1])
        if line.startswith("```"):
            return f"line {number + 1}: it belongs to a Markdown code block. Remove the lines of ```."
        if re.match(r" *\t", line):
            return f"line {number + 1}: it is indented with a tab. YAML takes only spaces."
        if space := re.match(rf"[ -]*(?:[\w.-]+:)?({_UNUSUAL_SPACE})", line):
            return f"line {number + 1}: {_explain_unusual_space(space[1])}"
        if re.match(r"[ -]*[A-Za-z_][\w.-]*:[^\s/]", line):
            return f"line {number + 1}: {error.problem}. Put a space after the key's colon."
    cause = f"{error.problem}."
    line = "".join(lines[last : last + 1])
    if "escape character" in cause or "hexdecimal" in cause:
        cause = "within double quotes, a backslash starts an escape. Double it, or use single quotes."
    elif re.match(r"[ -]*(?:[\w.-]+: +)?\{[{%]", line):
        cause = "put quotes around a value that starts with {{."
    elif "undefined alias" in cause or "scanning an a" in str(error.context) or "a tag" in str(error.context):
        cause = (
            "YAML reads *, & and ! at the start of a value as an alias, an anchor and a tag. Put quotes around text."
        )
    elif "mapping values are not allowed" in cause:
        cause += " Put quotes around a value that holds ': ', or check the indentation."
    return f"line {last + 1}: {cause}"


def check_anchors_and_tags(events: Iterable[yaml.Event], known_tags: Container[str | None], is_config: bool) -> None:
    """YAML drops a first word that starts with & or !, so that `&mut self` becomes `self`."""
    unused_anchors: dict[str | None, yaml.Event] = {}
    for event in events:
        if isinstance(event, yaml.AliasEvent):
            unused_anchors.pop(event.anchor, None)
        elif isinstance(event, yaml.ScalarEvent | yaml.CollectionStartEvent):
            if event.anchor and _may_be_text(event, is_config):
                unused_anchors.setdefault(event.anchor, event)
            # PyYAML itself writes a bare ! before some quoted values.
            if event.tag and event.tag not in known_tags and not getattr(event, "style", None):
                raise _mistake(
                    event, "YAML takes a word that starts with ! for a tag, and drops it. Put quotes around the text."
                )
    if unused_anchors:
        anchor, event = next(iter(unused_anchors.items()))
        raise _mistake(
            event,
            f"YAML takes '&{anchor:.40}' for an anchor, and drops it. Nothing refers to this anchor, "
            "so put quotes around the text, or remove the anchor.",
        )


def _may_be_text(event: yaml.ScalarEvent | yaml.CollectionStartEvent, is_config: bool) -> bool:
    """True for `&mut self` and `&mut [T]`. False for an indented block, and for a config's keys and values."""
    if isinstance(event, yaml.ScalarEvent):
        return True
    if is_config and isinstance(event, yaml.MappingStartEvent):
        return False
    return bool(event.flow_style)


def check_node(node: yaml.Node, source: str, is_config: bool, key: str = "") -> None:
    """Raise a UserError for the first mistake in a parsed document. `key` is the nearest key above the node."""
    if isinstance(node, yaml.ScalarNode):
        _check_scalar(node, key, source, is_config)
    elif isinstance(node, yaml.SequenceNode):
        _check_thousands(node, source)
        for item in node.value:
            check_node(item, source, is_config, key)
    else:
        seen = set()
        for name, value in node.value:
            if not isinstance(name, yaml.ScalarNode):
                raise _mistake(name, "put quotes around a value that starts with {{.")
            if name.value in seen:
                raise _mistake(name, f"'{name.value}' is given twice.")
            seen.add(name.value)
            _check_pair(name, value, source, in_braces=bool(getattr(node, "flow_style", False)))
            is_named_prompt = is_config and key == "prompts"
            check_node(value, source, is_config, "prompt" if is_named_prompt else name.value)


def _check_thousands(node: yaml.SequenceNode, source: str) -> None:
    """`[1,500, 2,500]` is a list of four numbers. With no space after any comma, as in `[1,100]`, that is meant."""
    if not all(isinstance(item, yaml.ScalarNode) and not item.style for item in node.value):
        return
    written = source[node.start_mark.index : node.end_mark.index]
    number = re.search(r"\d+,\d{3}\b", written) if node.flow_style else None
    if number and (", " in written or ",0" in number[0]):
        raise _mistake(node, f"the comma in {number[0]} ends an item of the list. Put quotes around that item.")


def _check_pair(key: yaml.ScalarNode, value: yaml.Node, source: str, in_braces: bool) -> None:
    if not key.style and (space := re.search(_UNUSUAL_SPACE, key.value)):
        raise _mistake(key, _explain_unusual_space(space[0]))
    # Within braces, a word with no colon and space after it is a key whose value is null.
    has_no_colon = value.value == "" and not source[key.end_mark.index : value.end_mark.index].strip().startswith(":")
    if in_braces and has_no_colon:
        if not key.style and (joined := re.match(r"([\w.-]+)[:=]", key.value)):
            raise _mistake(key, f"write '{joined[1]}: ' with a colon and then a space before its value.")
        if key.value[:1].isdigit():
            raise _mistake(key, f"the comma before '{key.value:.20}' ends a value. Write numbers as 0.7 and 4096.")
        raise _mistake(
            key,
            f"'{key.value:.40}' has no value. Within braces a comma ends a value, so put quotes around text that "
            "holds a comma or braces. For no value, write null.",
        )


def _check_scalar(node: yaml.ScalarNode, key: str, source: str, is_config: bool) -> None:
    written = source[node.start_mark.index : node.end_mark.index]
    if node.style == '"' and (command := lost_backslash(written, YAML_COMMAND)):
        raise _mistake(
            node,
            f"within double quotes, the backslash in {command} makes a control character. "
            f"Write \\{command}, or use single quotes.",
        )
    if is_config and key == "stop" and node.style != '"' and re.search(r"\\n(?![a-z])", node.value):
        raise _mistake(node, "\\n is a line break only within double quotes. Here it is a backslash and an n.")
    if node.style:
        return
    if _is_cut_by_comment(node, key, source, is_config):
        raise _mistake(
            node,
            "YAML takes the # for the start of a comment, and drops the rest of the text. "
            "Put quotes around the text, with the # inside them unless it starts a comment.",
        )
    if is_config and _is_text(node):
        _check_unquoted_setting(node, key)


def _is_text(node: yaml.ScalarNode) -> bool:
    return node.tag.endswith(":str")


def _check_unquoted_setting(node: yaml.ScalarNode, key: str) -> None:
    if space := re.search(rf"^(?:[\w.-]*:|-)?({_UNUSUAL_SPACE})|({_UNUSUAL_SPACE})$", node.value):
        raise _mistake(node, _explain_unusual_space(space[1] or space[2]))
    if re.fullmatch(r"-?\d+(,\d+)+", node.value):
        raise _mistake(node, f"{node.value} has a comma. Write numbers as 0.7 and 4096, or put quotes around text.")
    if _BOOLEAN_PARAM.match(key) and node.value.lower() in ("yes", "no", "on", "off"):
        raise _mistake(node, f"'{node.value}' is text, which a server may take for true. Write true or false.")
    if re.fullmatch("[“”„].*[“”]|[‘’].*’", node.value):
        raise _mistake(node, 'YAML keeps curly quotes as part of the text. Use straight ones (").')


def _is_cut_by_comment(node: yaml.ScalarNode, key: str, source: str, is_config: bool) -> bool:
    """True if the comment after an unquoted value was probably meant as part of it."""
    comment = _COMMENT.match(source, node.end_mark.index)
    if not comment or (is_config and key in _KEYS_NOT_SENT):
        return False
    first_character = comment["first_character"]
    is_prompt_or_data = key in _PROMPT_KEYS or not is_config
    if is_prompt_or_data and (first_character or not node.value):
        return True  # As in `answer: color #fff` and `stop: ####`.
    if comment["gap"] != " " or not _is_text(node):
        return False  # As in `Be brief  # new` and `limit: 5 #100`.
    if not is_config or first_character.isdigit():
        return True  # As in `problem #1`.
    # True for `give the # of legs`. False for `gpt-4 # old` and `Be brief. # new`.
    return " " in node.value and bool(first_character or node.value[-1].isalnum())


def _explain_unusual_space(character: str) -> str:
    name = unicodedata.name(character).lower()
    return f"it holds a {name} (U+{ord(character):04X}), as text copied from a web page does. Type a plain space."


def _mistake(place: yaml.Node | yaml.Event, cause: str) -> UserError:
    assert place.start_mark
    return UserError(f"line {place.start_mark.line + 1}: {cause}")
