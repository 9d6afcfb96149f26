"""Backslashes that JSON and YAML read as control characters, where the author meant LaTeX or a Windows path."""

import re

# Few texts hold a backspace, but many hold a tab, a line break or a form feed before a word.
# So after \t, \n, \r and \f, only the names of LaTeX commands count.
_IN_JSON = r"""
    b[a-zA-Z]+  # Any word after a backspace.
    # Commands that are no ordinary word without their first letter:
    | (?:frac|forall|fbox|flat|footnote|frown|times|theta|tfrac|tilde|triangle\w*|therefore|text(?:bf|it|rm|tt|sf)
        |nabla|notin|noindent|newline|right(?:arrow)?|rho|rangle|rfloor|rceil|rbrace|rvert)(?![a-zA-Z])
    # Commands that count only before a brace, in a formula, or after a drive letter:
    | (?:text|tag|ref|not|rm)(?=\{)
    | (?<=[ $0-9]\\)(?:neq|to|tan|tau|top)(?=[ $(^_\\])
    | (?<=\b[A-Z]:\\)f\w+
"""
# YAML also has \a, \e, \v, \L, \N and \P, as in \alpha, \end, \vec, \Lambda, \Nu and \Pi.
_IN_YAML = _IN_JSON + r"| [aefvLNP][a-zA-Z]+"

JSON_COMMAND = re.compile(rf"\\(?=b|[fnrt][a-z])(?:{_IN_JSON})", re.VERBOSE)  # The look-ahead only saves time.
YAML_COMMAND = re.compile(rf"\\(?:{_IN_YAML})", re.VERBOSE)
REPLY_COMMAND = re.compile(r"\\boxed")
"""Models do write a form feed for \\frac, having seen it in damaged data. So in their replies, little is refused."""


def lost_backslash(source: str, commands: re.Pattern[str]) -> str | None:
    """The first word in a quoted string's source that has one backslash where it needs two, such as `\\frac`."""
    found = commands.search(source.replace("\\\\", "__"))
    return found[0][:30] if found else None
