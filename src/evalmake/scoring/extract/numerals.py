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
    rf"""(?=[-\d.$€£¥₹\\])  # A quick test of the first character.
    (?P<minus>(?<![A-Za-z\d)%])-|{_CURRENCY}-)?
    (?P<money>{_CURRENCY})?
    (?<![A-Za-z\d^])(?<![A-Za-z\d]_)(?<![A-Za-z]{{3}}-)(?<!\d\.)  # Not part of a name, such as x_1 or GPT-3.5.
    (?P<digits>
        (?!0)\d{{1,3}}(?:
            (?:,\d\d)*(?:,\d{{3}})+(?!\d)(?:\.\d+)?                                   # 1,234.5 or 1,14,200
          | (?P<gap>[.'\ ])\d{{3}}(?:(?P=gap)\d{{3}})*(?![\d/]|-[a-z])(?:[.,]\d+)?)   # 1.234,5 or 1 234
      | \d+(?:\.\d+|,\d+(?!,?\d))?                                                    # 12 or 1.5 or 1,5
      | (?<![.\w])\.\d+)                                                              # .5
    (?: (?:\ (?P<numerator>\d+))?\ ?/\ ?(?P<denominator>\d+(?:\.\d+)?)                # 3/4 or 1 3/4
      | (?:[eE]|\ ?[x×*·]\ ?10\^)(?P<exponent>[-+]?\d+)                               # 2e3 or 2 × 10^3
      | \^(?P<power>-?\d+)                                                            # 2^3
      | :00                                                                           # 5:00 is 5.
      | (?P<not_rational>:\d+|\ ?[π√]\d*|[xyn]\b(?!\ (?:\$?\d|as|more))))?            # 5:30 or 2π or 2x
    (?:\ ?(?P<scale>
        %|percent|(?:k|bn|(?<=\d)[KMB])\b|(?ai:{"|".join(_SCALES)})
      | (?(money)(?:(?<=\d)[mb]|[KMBT]|MM|[mt]n)\b(?![$^])|(?!))                      # $5m is money, 5m is metres.
    )(?![米克瓦卡]))?  # The 千 of 千米 (kilometre) is part of the unit.
    """,
    re.X,
)
_FRACTION = re.compile(r"(?:(?<=\d)( ?))?\\[dt]?frac\s?(?:\{(-?[\d.]+)\}|(\d))\s?(?:\{([\d.]+)\}|(\d))")
r"""`\frac{1}{2}` or `\frac12`."""
_RECURRING = re.compile(r"(?<![\d.])(\d{0,9})\.(\d{0,9})\\(?:overline|bar) ?(?:\{(\d{1,30})\}|(\d))")
r"""A recurring decimal: `0.1\overline{6}`."""
_RUPIAH = re.compile(r"(?:Rp\.?|IDR) ?\d{1,3}(?:\.\d{3})+(?!\d)")
"""An amount in rupiah, whose dots group thousands in any language."""
_LETTER_THEN_DIGIT = re.compile(r"\d(?<=[A-Za-z.]\d)")
"""A quick test that saves most sentences the search for a currency code."""
_CURRENCY_CODE = re.compile(
    r"\b(?:USD|EUR|GBP|JPY|CNY|RMB|INR|KRW|CAD|AUD|NZD|CHF|HKD|SGD|MYR|IDR|PHP|THB|VND|BRL|MXN|ZAR|NGN|KES|AED|SAR"
    r"|PKR|BDT|RUB|TRY|PLN|SEK|NOK|DKK|RM|R[ps]\.?|[KT][Ss]h|Tk|kr)(?=\d)"
)
_CURRENCY_SIGNS = {"EUR": "€", "GBP": "£", "JPY": "¥", "CNY": "¥", "RMB": "¥", "INR": "₹", "Rs": "₹"}
_MYRIADS = re.compile(
    r"(?<![\d.,])\d{1,4}[百千万萬亿億백천만억]{1,2}"
    r"(?:(?:(?<=[천만억]) )?\d{1,4}(?![.,]?\d)[百千万萬백천만]{0,2}){0,4}(?![米克瓦卡])"
)
"""A Chinese, Japanese or Korean number in groups of ten thousand: 1万2000, 1억 2천만."""
_LATEX = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\{,\}|,\\! ?", ","),
        (r"\\[,; ]|~", " "),
        (r"\\(?:times|cdot)", "×"),
        (r"\\approx", "≈"),
        (r"\\pi", "π"),
        (r"\^\{?\\circ\}?(?: (?=[CF]\b))?", "°"),
        (r"\\sqrt\{?", "√"),
        (r"\^\{(-?\d+)\}", r"^\1"),
        (r"_\{[^{}]*\}|\\(?:text\w*|math\w+|mbox|boxed|left|right)|\\[!()\[\]]|\\(?=[$%])|[{}]", ""),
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
IN_WORDS = re.compile(
    rf"""
    # "One" as a pronoun, and 一 as part of another word, are no numbers.
      \b(?:this|that|no|the|which|any|each|every)\ one\b
    | \bone\ (?:of|can|could|must|would|might|moment)\b
    | 一(?=[共起样些定下般步直])
    | (?P<words>(?<![a-z])(?:{_WORD})(?:(?:[- ]|(?<=[dn])\ and\ )?(?:{_WORD})){{0,15}}(?![a-z]))
      (?:[- ](?P<share>{"|".join(_SHARES)})s?\b)?""",
    re.X | re.I,
)


def plain_numbers(text: str) -> str:
    """The text with its numbers rewritten in the forms that `NUMBER` reads."""
    if not text.isascii():
        text = _without_unicode_forms(text)
    if "\\" in text or "{" in text:
        text = _RECURRING.sub(_recurring_as_fraction, text)
        text = _FRACTION.sub(_fraction_with_slash, text)
        for pattern, replacement in _LATEX:
            text = pattern.sub(replacement, text)
    if "R" in text:
        text = _RUPIAH.sub(lambda amount: amount[0].replace(".", ""), text)
    if _LETTER_THEN_DIGIT.search(text):
        text = _CURRENCY_CODE.sub(lambda code: _CURRENCY_SIGNS.get(code[0].rstrip("."), "$"), text)
    if "negative " in text or "minus " in text:
        text = re.sub(r"(?<!\d )\b(?:negative|minus) (?=\$?\d)", "-", text)
    if " cents" in text:
        text = re.sub(r"(?<=\d) dollars? and (\d\d) cents", r".\1", text)
    return text


def _without_unicode_forms(text: str) -> str:
    """1万2千 becomes 12000, 1½ becomes 1 1/2, and 2³ becomes 2^3."""
    text = re.sub(r"(?<=\d)，(?=\d{3})", ",", text)
    text = _MYRIADS.sub(_myriads_in_digits, text)
    text = re.sub(r"(?<=\d) ?(?=[¼-¾⅐-⅞])", " ", text)
    text = re.sub(r"[⁻⁰¹²³⁴-⁹]+", r"^\g<0>", text)
    text = re.sub(r"[¼-¾⅐-⅞⁻⁰¹²³⁴-⁹]", lambda sign: unicodedata.normalize("NFKC", sign[0]), text)
    return text.replace("⁄", "/").replace("−", "-")  # NFKC writes these two.


def _fraction_with_slash(fraction: re.Match[str]) -> str:
    space = "" if fraction[1] is None else " "  # After a digit, it is part of a mixed number.
    numerator = fraction[2] or fraction[3]
    denominator = fraction[4] or fraction[5]
    return f"{space}{numerator}/{denominator}"


def _myriads_in_digits(number: re.Match[str]) -> str:
    words = re.findall(r"\d+|\S", number[0])
    if len(words) == 2 and words[1] in _SCALES:
        return number[0]  # `NUMBER` reads it, with and without the scale.
    return str(_value_of(words))


def _recurring_as_fraction(decimal: re.Match[str]) -> str:
    whole = decimal[1]
    once = decimal[2]  # The decimals before the part that repeats.
    period = decimal[3] or decimal[4]
    numerator = int(whole + once + period) - int(whole + once or 0)
    return f"{numerator}/{'9' * len(period)}{'0' * len(once)}"


def with_digits(text: str) -> str:
    """The text with numbers in English or Chinese words turned into digits."""
    text = IN_WORDS.sub(_words_in_digits, text)
    return re.sub(r"(?<=\d) point (?=\d)", ".", text).replace(" and a half", " 1/2")


def _words_in_digits(number: re.Match[str]) -> str:
    if not number["words"]:
        return ""
    value = _value_of(re.findall(_WORD, number["words"].casefold()))
    denominator = _SHARES.get((number["share"] or "").lower(), "")
    return f"{value}{denominator}"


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
    """What a match of `NUMBER` may mean, likeliest first: 36% is 36 or 0.36. Empty if it has no rational value.

    `context` is the text around it, whose language tells a decimal comma from a thousands separator.
    """
    digits = number["digits"]
    if len(number[0]) > 150 or number["not_rational"]:
        return []
    if digits == number[0].lstrip("$") and digits.isdecimal():
        return [int(digits)]
    value = _magnitude(number, _decimal(digits, context))
    if value is None:
        return []
    if number["minus"]:
        value = -value
    word = (number["scale"] or "").lower()
    if scale := _SCALES.get(word) or _SHORT_SCALES.get(word):
        return [value * scale, value]
    is_percentage = bool(word)
    return [value, value / 100] if is_percentage else [value]


def _magnitude(number: re.Match[str], value: Fraction) -> Fraction | None:
    """The value of the digits with their fraction or exponent. None if that is undefined or too large to compute."""
    if number["denominator"]:
        denominator = Fraction(number["denominator"])
        if denominator == 0:
            return None
        return value + int(number["numerator"]) / denominator if number["numerator"] else value / denominator
    if number["exponent"]:
        exponent = int(number["exponent"])
        return value * Fraction(10) ** exponent if abs(exponent) <= 400 else None
    if number["power"]:
        power = int(number["power"])
        largest = 20 if value else 0
        return value**power if abs(power) <= largest else None
    return value


def _decimal(digits: str, context: str) -> Fraction:
    digits = digits.replace(" ", "").replace("'", "")
    *groups, last = re.split("[.,]", digits)
    if not groups:
        return Fraction(int(last))
    mark = digits[-len(last) - 1]
    whole = "".join(groups)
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
    """Guesses the language by counting common words, since English too has a die, a café and Los Angeles."""
    return len(_DECIMAL_COMMA_LANGUAGE.findall(text)) > len(_ENGLISH.findall(text))


def spell(value: Value) -> str:
    """One spelling for each value: an integer, a decimal if that is exact, or else a fraction."""
    if value.denominator == 1:
        return str(value.numerator)
    decimal = Decimal(value.numerator) / value.denominator
    return f"{decimal:f}" if decimal == value else str(value)
