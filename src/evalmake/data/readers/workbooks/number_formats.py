"""A cell's value under its number format, such as `0.00%`, `00000-0000`, `# ?/?` or `h:mm`.

Three things differ from the screen on purpose. A date with its day, month and year is written in ISO form, and a plain
number has a minus sign and no thousands separator, since the screen's forms depend on the locale. And a number that
was typed keeps all its decimals. A format that is not understood gives a bad cell, never a guess.
"""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import CALENDAR_WINDOWS_1900

from evalmake.data.readers.tables import BadCell, bad_cell
from evalmake.data.readers.workbooks.date_formats import DATE_TOKEN, show_date

_TOKEN = re.compile(
    rf"""
    "[^"]*"             # Quoted text.
    | [\\_*].           # An escaped character, or padding.
    | \[[^]]*]          # A colour, a condition, a currency or a locale.
    | general | e[+-] | {DATE_TOKEN} | .
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?[\d.]+)]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGITS = ("0", "#", "?")
_COMPUTED_DIGITS = 14
"""A number with this many significant digits was computed, not typed."""
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
# openpyxl's table lacks the semicolons of 44 and the colon of 47.
_BUILTIN = BUILTIN_FORMATS | {44: '"$"#,##0.00', 47: "mm:ss.0"}


class _Section(NamedTuple):
    """One of the parts of a format between semicolons."""

    tokens: list[str]
    """Literal text starts with a quote. Anything else is a code, in lower case."""
    condition: tuple[str, float] | None


def builtin_format(format_id: int) -> str:
    """Formats that are missing from the table depend on the language of the Excel that shows them."""
    return str(_BUILTIN.get(format_id, f"[built-in format {format_id}]"))


def show_text(text: str, code: str) -> str:
    """Text under a format such as `@" kg"`."""
    if "@" not in code or not text or isinstance(text, BadCell):
        return text
    tokens = _sections(code)[-1].tokens
    return "".join(text if token == "@" else _literal([token]) for token in tokens) if "@" in tokens else text


def show_number(
    value: float, code: str, epoch: datetime.datetime = CALENDAR_WINDOWS_1900, is_formula: bool = False
) -> str:
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    if code == "General":
        return format(number, "f")
    try:
        tokens, sign = _choose_section(_sections(code), value)
        if any(re.fullmatch(DATE_TOKEN, token) for token in tokens):
            return show_date(value, tokens, epoch)
        is_computed = is_formula or len(number.as_tuple().digits) >= _COMPUTED_DIGITS
        shown = _show_magnitude(abs(number), tokens, is_computed)
        return sign + shown if re.search("[1-9]", shown) else shown
    except (ValueError, ArithmeticError):
        return bad_cell(
            str(value),
            f"the cell under {{column}} holds {value} in the number format '{code:.60}', which cannot be read as it "
            "is shown. Enter it as text, or choose a plainer format.",
        )


@lru_cache(maxsize=256)
def _sections(code: str) -> list[_Section]:
    sections = [_Section([], None)]
    for token in _TOKEN.findall(code):
        tokens = sections[-1].tokens
        if token == ";":
            sections.append(_Section([], None))
        elif condition := _CONDITION.fullmatch(token):
            sections[-1] = _Section(tokens, (condition[1], float(condition[2])))
        elif token[0] in '"\\':
            tokens.append('"' + (token[1:-1] if token[0] == '"' else token[1:]))
        elif currency := re.fullmatch(r"\[\$([^-]+)(-.*)?]", token):
            tokens.append('"' + currency[1])
        elif re.fullmatch(r"[_*].|\[(black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)]", token.lower()):
            continue  # Padding and colours show no text.
        elif re.fullmatch(r"[^\w\[@#?.,%/]|[^\x00-\x7f]", token):
            tokens.append('"' + token)  # A sign that is no code is shown as it is, even without quotes.
        else:
            tokens.append(token.lower())
    return sections


def _choose_section(sections: list[_Section], value: float) -> tuple[list[str], str]:
    """The tokens that show this value, and the sign to put before them."""
    sign = "-" if value < 0 else ""
    sections = [section for section in sections[:3] if "@" not in section.tokens] or [_Section(["general"], None)]
    if any(section.condition for section in sections):
        for tokens, condition in sections:
            if not condition or _COMPARISONS[condition[0]](value, condition[1]):
                return tokens, "" if _literal(tokens).startswith("-") else sign
        raise ValueError("no condition holds")
    # Without conditions, the sections are for positive numbers, negative numbers and zero.
    index = 0
    if value < 0:
        index = 1
    elif value == 0:
        index = 2
    first = sections[0].tokens
    if index < len(sections):
        own = sections[index].tokens
        # A section that differs from the first only by brackets, a dash or a colour means the same number.
        if _words(own) not in ([], _words(first)) or _literal(first).startswith("+"):
            return own, ""
    return first, sign


def _literal(tokens: list[str]) -> str:
    return "".join(token[1:] for token in tokens if token[0] == '"')


def _words(tokens: list[str]) -> list[str]:
    return re.findall(r"\w+", _literal(tokens))


def _show_magnitude(number: Decimal, tokens: list[str], is_computed: bool) -> str:
    tokens = [token for token in tokens if not token.startswith("[$-")]  # A locale changes only dates.
    places = [index for index, token in enumerate(tokens) if token[0] != '"' and token not in ("%", ",")]
    if not places:
        return _literal(tokens).strip()
    end = places[-1] + 1
    # Each comma after the digits divides by a thousand.
    number = number.scaleb(2 * tokens.count("%") - 3 * tokens[end:].count(",")).normalize(_EXACT)
    before = _text_beside_digits(tokens[: places[0]])
    after = _text_beside_digits(tokens[end:])
    core = tokens[places[0] : end]
    pattern = "".join(token.removeprefix('"') for token in core)
    if pattern == "general":
        digits = format(number, "f")
    elif fraction := re.fullmatch(r"([#0?,]+ +)?[#0?]+/([#?]+|[1-9]\d*|0+)", pattern):  # As in "# ?/?".
        digits = _fraction(number, has_whole=bool(fraction[1]), denominator=fraction[2])
    elif re.fullmatch(r"[0#](\.[0#]*)?e[+-]0+", pattern):  # As in "0.00e+00".
        digits = _scientific(number, pattern, is_computed)
    else:
        has_text = bool((before + after).strip(" %"))
        digits = _fixed(number, core, is_computed, grouped=has_text and "," in core)
    return (before + digits + after).strip()


def _text_beside_digits(tokens: list[str]) -> str:
    return "".join(token.removeprefix('"') for token in tokens if token != ",")


def _decimals(number: Decimal, placeholders: str, is_computed: bool) -> tuple[str, str]:
    """The digits before and after the point."""
    if is_computed:
        number = _EXACT.quantize(number, Decimal(1).scaleb(-len(placeholders)))
    whole, _, decimals = format(number, "f").partition(".")
    return whole, decimals.rstrip("0").ljust(placeholders.count("0"), "0")


def _fixed(number: Decimal, core: list[str], is_computed: bool, grouped: bool) -> str:
    point = core.index(".") if "." in core else len(core)
    whole_tokens = [token for token in core[:point] if token != ","]
    decimal_tokens = core[point + 1 :]
    unknown = [token for token in whole_tokens if token not in (*_DIGITS, "/") and token[0] != '"']
    if unknown or any(token not in _DIGITS for token in decimal_tokens):
        raise ValueError("an unknown code")
    whole, decimals = _decimals(number, "".join(decimal_tokens), is_computed)
    whole = f"{int(whole):,}" if grouped else _fill(whole, whole_tokens)
    return f"{whole}.{decimals}" if decimals else whole


def _fill(digits: str, tokens: list[str]) -> str:
    """Put digits in a pattern's places from the right. Those left over go before the first place."""
    shown = ""
    for token in reversed(tokens):
        if token not in _DIGITS:
            shown = token.removeprefix('"') + shown
        elif digits:
            shown = digits[-1] + shown
            digits = digits[:-1]
        elif token == "0":
            shown = "0" + shown
    return digits + shown


def _scientific(number: Decimal, pattern: str, is_computed: bool) -> str:
    mantissa_pattern, _, exponent_pattern = pattern.partition("e")
    exponent = number.adjusted() if number else 0
    whole, decimals = _decimals(number.scaleb(-exponent), mantissa_pattern[2:], is_computed)
    if whole == "10":
        whole = "1"
        exponent += 1
    mantissa = f"{whole}.{decimals}" if decimals else whole
    return f"{mantissa}e{exponent:+0{len(exponent_pattern)}}"


def _fraction(number: Decimal, has_whole: bool, denominator: str) -> str:
    exact = Fraction(number)
    if denominator[0] in _DIGITS:
        numerator, divisor = exact.limit_denominator(10 ** len(denominator) - 1).as_integer_ratio()
    else:
        divisor = int(denominator)
        numerator = int(exact * divisor + Fraction(1, 2))
    if not has_whole:
        return f"{numerator}/{divisor}"
    whole, numerator = divmod(numerator, divisor)
    if not numerator:
        return str(whole)
    return f"{whole} {numerator}/{divisor}" if whole else f"{numerator}/{divisor}"
