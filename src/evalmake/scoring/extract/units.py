"""Units of measurement and money. They are told apart, and never converted."""

import re
from functools import lru_cache

_UNITS = r"""
    nm|nanomet\w+  mm|millimet\w+  cm|centimet\w+  m(?!s)|met(?:er|re)  km|kph|kilomet\w+
    in(?!\s\w)|inche?  ft|f(?:oo|ee)t  yd|yard  mi|mph|mile
    mg|milligram  g|gram  kg|kilo|kilogram  lb|pound|gbp  oz|ounce  ton|tonne
    ml|millilit\w+  l|lit(?:er|re)  gal|gallon
    millisecond|ms  s|sec|second  min|minute  h|hr|[mk]ph|hour  day  week  month  year
    dollar|usd  cent  euro|eur  pence|penny  yen|yuan  rupee
    degree  rad|radian  c|celsius  f|fahrenheit  kelvin  percent
    kb|kilobyte  mb|megabyte  gb|gigabyte  tb|terabyte
    w|watt  kw|kilowatt  kwh  j|joule  kj|kilojoule  n(?!s)|newton  v(?!s)|volt  hz|hertz  pa|pascal  mol|mole
""".split()  # noqa: SIM905
"""A pattern for the spellings of each unit. Other words, such as "apples" and "units", contradict no unit."""
_POWERS = ["sq|squared?|2", "cu|cubic|cubed|3"]
_SIGNS = {"$": "dollar", "€": "euro", "£": "pound", "¥": "yen", "₹": "rupee", "¢": "cent", "%": "percent"}
_SIGNS |= {"°C": "degree celsius", "°F": "degree fahrenheit", "°": "degree"}
_SIGN = re.compile("|".join(map(re.escape, _SIGNS)))

_WORD = rf"(?:(?:{'|'.join(_UNITS)}|sq|squared?|cu|cubic|cubed)s?\b|[€£¥₹¢]|°[CF]?)"
_PER = r"(?:\ ?/\ ?|\ (?:per|an?)\ )"
_AFTER_NUMBER = re.compile(
    rf"""[-\ *$(]{{0,4}}?
    (?P<unit>{_WORD} (?:\ {_WORD}|\^[23]){{0,2}})?  # "square feet" or "m^2"
    (?P<rate>{_PER}{_WORD}(?:\^[23])?)?             # "per hour" or "/s^2"
    (?(unit)|(?(rate)|(?!)))                        # One of them must be there.
    """,
    re.X | re.I,
)
_CLOSING_DOLLAR = re.compile(r"[^$]{0,40}\$(?!\d)")
"""After "$5", this shows that the dollar sign opened a LaTeX formula."""


def unit_after(text: str, start: int) -> re.Match[str] | None:
    """The unit that follows a number, such as "km/h". The number ends at `start`."""
    return _AFTER_NUMBER.match(text, start)


def unit_of(number: re.Match[str]) -> str:
    """The unit of a match of `NUMBER`, from the signs and words around it. Empty if it has none."""
    if number["scale"] in ("%", "percent"):
        return "%"
    before = number.string[max(0, number.start() - 2) : number.start("digits")]
    sign = next((sign for sign in before if sign in "$€£¥₹"), "")
    if sign == "$" and _CLOSING_DOLLAR.match(number.string, number.end()):
        sign = ""
    after = unit_after(number.string, number.end())
    if not after:
        return sign
    unit = after["unit"] or sign
    return unit + (after["rate"] or "") if unit else ""


@lru_cache(maxsize=256)
def units_in(text: str) -> set[str]:
    text = _SIGN.sub(lambda sign: f" {_SIGNS[sign[0]]} ", text)
    return {unit for unit in _UNITS + _POWERS if re.search(rf"\b(?:{unit})s?\b", text, re.I)}


def agree(first: str, second: str) -> bool:
    """Whether one unit says no more than the other: "dollars" agrees with "dollars an hour", and none with any."""
    if not (first and second):
        return True
    ours = units_in(first)
    theirs = units_in(second)
    shares_a_unit = bool((ours & theirs).difference(_POWERS))
    if shares_a_unit and not (ours ^ theirs).isdisjoint(_POWERS):
        return False  # A length is not an area.
    return ours <= theirs or theirs <= ours
