"""Numbers as people write them."""

import re
import unicodedata
from decimal import Decimal
from fractions import Fraction

Value = int | Fraction

_CURRENCY = r"(?:\\?[$€£¥₹])"
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12, "dozen": 12}
_SCALES |= {"万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8, "千": 10**3, "만": 10**4, "억": 10**8, "천": 10**3}
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "mm": 10**6, "mn": 10**6, "b": 10**9, "bn": 10**9, "t": 10**12, "tn": 10**12}
NUMBER = re.compile(
    rf"""(?=[-\d.$€£¥₹\\])
    (?P<minus>(?<![A-Za-z\d)%])-|{_CURRENCY}-)?(?P<money>{_CURRENCY})?
    (?<![A-Za-z\d^])(?<![A-Za-z\d]_)(?<![A-Za-z]{{3}}-)(?<!\d\.)  # Not in a name: GPT-3.5.
    (?P<digits>(?!0)\d{{1,3}}(?:
            (?:,\d\d)*(?:,\d{{3}})+(?!\d)(?:\.\d+)?
          | (?P<gap>[.'\ ])\d{{3}}(?:(?P=gap)\d{{3}})*(?![\d/]|-[a-z])(?:[.,]\d+)?)
        | \d+(?:\.\d+|,\d+(?!,?\d))?
        | (?<![.\w])\.\d+)
    (?: (?:\ (?P<part>\d+))?\ ?/\ ?(?P<under>\d+(?:\.\d+)?)
      | (?:[eE]|\ ?[x×*·]\ ?10\^)(?P<tens>[-+]?\d+)
      | \^(?P<power>-?\d+)
      | :00
      | (?P<other>:\d+|\ ?[π√]\d*|[xyn]\b(?!\ (?:\$?\d|as|more))))?
    (?:\ ?(?P<scale>%|percent|(?:k|bn|(?<=\d)[KMB])\b|(?ai:{"|".join(_SCALES)})
        | (?(money)(?:(?<=\d)[mb]|[KMBT]|MM|[mt]n)\b(?![$^])|(?!)))(?![米克瓦卡]))?  # $5m is money, 5m metres.
    """,
    re.X,
)
_FRACTION = re.compile(r"(?:(?<=\d)( ?))?\\[dt]?frac\s?(?:\{(-?[\d.]+)\}|(\d))\s?(?:\{([\d.]+)\}|(\d))")
_RECURRING = re.compile(r"(?<![\d.])(\d{0,9})\.(\d{0,9})\\(?:overline|bar) ?(?:\{(\d{1,30})\}|(\d))")
_RUPIAH = re.compile(r"(?:Rp\.?|IDR) ?\d{1,3}(?:\.\d{3})+(?!\d)")
_CURRENCY_CODE = re.compile(
    r"\b(?:USD|EUR|GBP|JPY|CNY|RMB|INR|KRW|CAD|AUD|NZD|CHF|HKD|SGD|MYR|IDR|PHP|THB|VND|BRL|MXN|ZAR|NGN|KES|AED|SAR"
    r"|PKR|BDT|RUB|TRY|PLN|SEK|NOK|DKK|RM|R[ps]\.?|[KT][Ss]h|Tk|kr)(?=\d)"
)
_MYRIADS = re.compile(
    r"(?<![\d.,])\d{1,4}[百千万萬亿億백천만억]{1,2}"
    r"(?:(?:(?<=[천만억]) )?\d{1,4}(?![.,]?\d)[百千万萬백천만]{0,2}){0,4}(?![米克瓦卡])"
)
_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\{,\}|,\\! ?", ","),
        (r"\\[,; ]|~", " "),
        (r"\\(?:times|cdot)", "×"),
        (r"\\approx", "≈"),
        (r"\\pi", "π"),
        (r"\\sqrt\{?", "√"),
        (r"\^\{(-?\d+)\}", r"^\1"),
        (r"_\{[^{}]*\}|\^\{?\\circ|\\(?:text\w*|math\w+|mbox|boxed|left|right)|\\[!()\[\]]|\\(?=[$%])|[{}]", ""),
    ]
]
_DECIMAL_COMMA_LANGUAGE = re.compile(
    r"[¿ñßäöüéèíóãçа-я]|\b(?:der|die|das|ist|und|sind|antwort|er|sie|hat|von|mit|ein\w{0,2}"
    r"|el|la|es|los|las|de|que|por|en|un[ae]?|respuesta|il|elle|les?|est|sont|jawaban\w*|adalah)\b",
    re.I,
)
_SPANISH = re.compile(r"[¿ñ]|\b(?:respuesta|el|los|las|tiene|hay)\b", re.I)
_ENGLISH = re.compile(r"\b(?:the|is|are|of|and|to|it|for|with)\b", re.I)

_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: i for i, word in enumerate(_UNITS.split())}
_WORDS |= {word: 20 + 10 * i for i, word in enumerate(_TENS.split())}
_WORDS |= {sign: i for i, sign in enumerate("零一二三四五六七八九")} | {"两": 2}
_FACTORS = _SCALES | {"hundred": 100, "十": 10, "百": 100, "백": 100}
_SHARES = {"half": "/2", "third": "/3", "quarter": "/4", "fourth": "/4", "fifth": "/5", "tenth": "/10"}
# The Korean words for factors are common syllables, so they count only after digits.
_WORD = "|".join(sorted((word for word in [*_WORDS, *_FACTORS] if word not in "백천만억"), key=len, reverse=True))
_SPELT = re.compile(
    rf"""\b(?:this|that|no|the|which|any|each|every)\ one\b | \bone\ (?:of|can|could|must|would|might|moment)\b
    | 一(?=[共起样些定下般步直])
    | ((?<![a-z])(?:{_WORD})(?:(?:[- ]|(?<=[dn])\ and\ )?(?:{_WORD})){{0,15}}(?![a-z]))
      (?:[- ]({"|".join(_SHARES)})s?\b)?""",
    re.X | re.I,
)


def plain(text: str) -> str:
    """Text with LaTeX, superscripts and fractions such as ½ turned into what `NUMBER` reads."""
    if not text.isascii():
        text = re.sub(r"(?<=\d)，(?=\d{3})", ",", text)
        text = _MYRIADS.sub(_myriads_in_digits, text)
        text = re.sub(r"(?<=\d) ?(?=[¼-¾⅐-⅞])", " ", text)
        text = re.sub(r"[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", text)
        text = re.sub(r"[¼-¾⅐-⅞⁻⁰¹²³⁴-⁹]", lambda sign: unicodedata.normalize("NFKC", sign[0]), text)
        text = text.replace("⁄", "/").replace("−", "-")
    if "\\" in text or "{" in text:
        text = _RECURRING.sub(_recurring_as_fraction, text)
        text = _FRACTION.sub(lambda m: f"{'' if m[1] is None else ' '}{m[2] or m[3]}/{m[4] or m[5]}", text)
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    text = _RUPIAH.sub(lambda amount: amount[0].replace(".", ""), text)
    text = _CURRENCY_CODE.sub("$", text)
    if "negative " in text or "minus " in text:
        text = re.sub(r"(?<!\d )\b(?:negative|minus) (?=\$?\d)", "-", text)
    if " cents" in text:
        text = re.sub(r"(?<=\d) dollars? and (\d\d) cents", r".\1", text)
    return text


def _myriads_in_digits(number: re.Match[str]) -> str:
    words = re.findall(r"\d+|\S", number[0])
    if len(words) == 2 and words[1] in _SCALES:
        return number[0]  # `NUMBER` reads it, with and without the scale.
    return str(_value_of(words))


def _recurring_as_fraction(decimal: re.Match[str]) -> str:
    whole, once = decimal[1], decimal[2]
    period = decimal[3] or decimal[4]
    numerator = int(whole + once + period) - int(whole + once or 0)
    return f"{numerator}/{'9' * len(period)}{'0' * len(once)}"


def with_digits(text: str) -> str:
    """Text with numbers in English or Chinese words turned into digits."""
    text = _SPELT.sub(lambda m: _spelt(m[1]) + _SHARES.get((m[2] or "").lower(), "") if m[1] else "", text)
    return re.sub(r"(?<=\d) point (?=\d)", ".", text).replace(" and a half", " 1/2")


def _spelt(words: str) -> str:
    return str(_value_of(re.findall(_WORD, words.casefold())))


def _value_of(words: list[str]) -> int:
    """Each factor multiplies the smaller parts before it, and the parts add up: two, hundred, six is 206."""
    parts: list[int] = []
    for word in words:
        if factor := _FACTORS.get(word):
            smaller = sum(part for part in parts if part < factor)
            parts = [*(part for part in parts if part >= factor), (smaller or 1) * factor]
        else:
            parts.append(int(_WORDS.get(word, word)))
    return sum(parts)


def is_whole(text: str) -> bool:
    """Whether it is a short run of digits and nothing else: the usual case, which needs no pattern to read."""
    return len(text) < 19 and text.isdigit() and text.isascii()


def readings(number: re.Match[str], context: str = "") -> list[Value]:
    """What a match of `NUMBER` may mean, likeliest first: 36% is 36 or 0.36. Empty if it has no rational value."""
    digits = number["digits"]
    if len(number[0]) > 150:
        return []
    if digits == number[0].lstrip("$") and digits.isdecimal():
        return [int(digits)]
    exponent = int(number["tens"] or number["power"] or 0)
    value = _decimal(digits, context)
    under = Fraction(number["under"] or 1)
    largest_exponent = 400 if number["tens"] else 20 if value else 0
    if number["other"] or not under or abs(exponent) > largest_exponent:
        return []
    if number["part"]:
        value += int(number["part"]) / under
    else:
        value = value**exponent if number["power"] else value * Fraction(10) ** exponent / under
    if number["minus"]:
        value = -value
    word = (number["scale"] or "").lower()
    if scale := _SCALES.get(word) or _SHORT_SCALES.get(word):
        return [value * scale, value]
    return [value, value / 100] if number["scale"] else [value]


def _decimal(digits: str, context: str) -> Fraction:
    digits = digits.replace(" ", "").replace("'", "")
    *groups, last = re.split("[.,]", digits)
    if not groups:
        return Fraction(int(last))
    mark, whole = digits[-len(last) - 1], "".join(groups)
    could_group = len(groups) == 1 and len(last) == 3 and 0 < len(whole) <= 3 and int(whole) > 0
    if digits.count(mark) > 1 or (could_group and _groups_thousands(mark, last, context)):
        return Fraction(int(whole + last))
    return Fraction(int(whole + last), 10 ** len(last))


def _groups_thousands(mark: str, last: str, context: str) -> bool:
    """Whether the only mark in a number such as 1,125 or 1.125 groups thousands. The reply's language decides."""
    if mark == ".":
        return _has_decimal_commas(context)
    # Hardly anyone writes 1,500 for one and a half. Spanish has a decimal point in Mexico, and a comma in Spain.
    return last.endswith("0") or not _has_decimal_commas(context) or bool(_SPANISH.search(context))


def _has_decimal_commas(text: str) -> bool:
    """By a count, since English has a die, a café and Los Angeles."""
    return len(_DECIMAL_COMMA_LANGUAGE.findall(text)) > len(_ENGLISH.findall(text))


def spell(value: Value) -> str:
    """One spelling for each value: an integer, a decimal if that is exact, or else a fraction."""
    if value.denominator == 1:
        return str(value.numerator)
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if decimal == value else str(value)
