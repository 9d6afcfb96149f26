"""Dates, times and durations under their number format."""

import datetime
import re

DATE_TOKEN = r"am/pm|\[(?:h+|m+|s+)]|y+|m+|d+|h+|s+"

_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SECONDS = {"h": 3600, "n": 60, "s": 1}


def show_date(serial: float, tokens: list[str], epoch: datetime.datetime) -> str:
    """`serial` counts days from the epoch. Raises ValueError for a value or a format that cannot be shown."""
    locales = [token for token in tokens if token.startswith("[$-")]
    tokens = _with_minutes_marked([token for token in tokens if token not in locales])
    if serial < 0:
        raise ValueError("a spreadsheet shows no negative date")
    decimals = tokens.count("0")
    seconds, part = divmod(round(serial * 86400 * 10**decimals), 10**decimals)
    # Excel wrongly treats 1900 as a leap year, so its earlier dates are off by one.
    leap_day = 1 if epoch.year == 1899 and serial < 60 else 0
    moment = epoch + datetime.timedelta(days=leap_day, seconds=seconds)

    shown = ""
    if {"y", "m", "d"} <= {token[0] for token in tokens}:
        shown = f"{moment.date()} "  # A full date is written in ISO form, and only the time keeps its format.
        times = [index for index, token in enumerate(tokens) if token[0] in "hns0a"]
        tokens = tokens[times[0] : times[-1] + 1] if times else []
    has_names = any(token.startswith(("mmm", "ddd")) for token in tokens)
    # English locales are written as [$-409], [$-809] or [$-en-US].
    if has_names and not all(re.search("09]|-en", locale) for locale in locales):
        raise ValueError("names in a language other than English")
    fraction_digits = iter(str(part).zfill(decimals))
    for token in tokens:
        if token == "0":
            shown += next(fraction_digits)
        elif token[0] == "[" and token[1] in _SECONDS:
            shown += str(seconds // _SECONDS[token[1]]).zfill(len(token) - 2)
        else:
            shown += _field(token, moment, twelve_hours="am/pm" in tokens)
    return shown.strip()


def _with_minutes_marked(tokens: list[str]) -> list[str]:
    """`m` is minutes after hours or before seconds, and otherwise the month. Minutes are written `n` here."""
    fields = [index for index, token in enumerate(tokens) if re.fullmatch(DATE_TOKEN, token)]
    letters = ["", *(tokens[index].strip("[")[0] for index in fields), ""]
    marked = list(tokens)
    for place, index in enumerate(fields, 1):
        is_in_time = letters[place - 1] == "h" or letters[place + 1] == "s"
        if tokens[index].startswith("[m") or (tokens[index] in ("m", "mm") and is_in_time):
            marked[index] = tokens[index].replace("m", "n")
    return marked


def _field(token: str, moment: datetime.datetime, twelve_hours: bool) -> str:
    if token[0] in '"/.,':
        return token.removeprefix('"')
    if token == "am/pm":
        return "AM" if moment.hour < 12 else "PM"
    if token[0] == "y":
        return str(moment.year) if len(token) > 2 else str(moment.year)[2:]
    if token in ("mmm", "mmmm", "ddd", "dddd"):
        name = _MONTHS.split()[moment.month - 1] if token[0] == "m" else _WEEKDAYS.split()[moment.weekday()]
        return name[:3] if len(token) == 3 else name
    hour = (moment.hour - 1) % 12 + 1 if twelve_hours else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "n": moment.minute, "s": moment.second}
    if token[0] not in numbers or len(token) > 2:
        raise ValueError("an unknown code")
    return str(numbers[token[0]]).zfill(len(token))
