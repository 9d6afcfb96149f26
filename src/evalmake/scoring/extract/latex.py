"""Mathematics in plain text or Unicode, rewritten as LaTeX."""

import re
import unicodedata

_COMMANDS = {"×": "times", "·": "cdot", "⋅": "cdot", "∗": "cdot", "÷": "div", "π": "pi", "∞": "infty", "±": "pm"}
_COMMANDS |= {"∪": "cup", "∩": "cap", "∈": "in", "∅": "emptyset", "≤": "le", "≥": "ge", "≠": "ne"}
_COMMANDS |= {"α": "alpha", "β": "beta", "θ": "theta"}
_SIGNS = str.maketrans({sign: rf"\{name} " for sign, name in _COMMANDS.items()} | {"°": r"^\circ ", "，": ","})
_START = r"(?<![\\A-Za-z])(?<!name\{)(?<!mathrm\{)(?<!text\{)"
"""The start of a word that is not yet part of a LaTeX command."""
_FUNCTION = r"(?:arc)?(?:sin|cos|tan)h?|cot|sec|csc|ln|log"
_BRACKETED = r"\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)"
"""An argument in brackets, nested up to three deep."""
_RULES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        # Brackets and the names of functions lose their LaTeX, so that the rules below find them.
        (r"\\(?:left|right)(?=[()])", ""),
        (rf"\\(?:text|mathrm|operatorname)\{{(exp|{_FUNCTION})\}}(?=\()", r" \1"),
        # xsin(x) is a product.
        (rf"(?<![\\A-Za-z])([xyz])(?=(?:exp|sqrt|{_FUNCTION})\()", r"\1 "),
        # Functions that LaTeX writes with signs of their own.
        (rf"{_START}factorial{_BRACKETED}", r"(\1)!"),
        (rf"(?:√|\\?sqrt) ?{_BRACKETED}|(?:√|(?<!\\)sqrt) ?(\d+(?:\.\d+)?|[a-z])", r"\\sqrt{\1\2}"),
        (r"(?:√|(?<!\\)sqrt)(?=\{)", r"\\sqrt"),
        (rf"(?:∛|{_START}cbrt) ?(?:{_BRACKETED}|(\d+|[a-z]))", r"\\sqrt[3]{\1\2}"),
        (rf"(?:{_START}|\\)exp ?{_BRACKETED}", r"e^{\1}"),
        (rf"{_START}abs{_BRACKETED}", r"|\1|"),
        # Powers: x**2, x^(n+1), x^10.
        (rf"(?<=[\w)}}])(?:\*\*| \*\* |\^(?=[-(]|\d\d))(?:{_BRACKETED}|(-?(?:[\d.]+|[a-z]\b)))", r"^{\1\2}"),
        # Functions that LaTeX writes as commands: log2(x), asin(x), sin x.
        (rf"{_START}log_?(\d+)(?=\()", r"\\log_{\1}"),
        (rf"{_START}a(sin|cos|tan)(?=\()", r"\\arc\1"),
        (
            rf"{_START}({_FUNCTION})(?=[(^_\d]|[xy]\b| [a-z\d\\(](?![a-z]{{2}})| \\| pi)",
            r"\\\1",
        ),
        (rf"\\({_FUNCTION})(?=[xy]\b)", r"\\\1 "),
        # Constants and relations.
        (rf"{_START}(?:Pi|PI)\b", r"\\pi"),
        (rf"{_START}(pi|theta|alpha|beta)\b", r"\\\1"),
        (rf"{_START}(?:[Ii]nf(?:inity|ty)?|oo)\b", r"\\infty"),
        (r"<=", r"\\le "),
        (r">=", r"\\ge "),
        (r"\+/-", r"\\pm "),
    ]
]
_NESTING = 3
"""The rules run up to this many times, once for each level of a call such as sqrt(exp(abs(x)))."""


def as_latex(text: str) -> str:
    """`sqrt(2)*sin(x)**2` and `√2 sin(x)²` as LaTeX. What is LaTeX already keeps its meaning."""
    if not text.isascii():
        text = re.sub(r"[⁻⁰¹²³⁴-⁹ⁿ]+", lambda power: f"^{{{unicodedata.normalize('NFKC', power[0])}}}", text)
        text = re.sub(r"[¼-¾⅐-⅞]", _fraction, text).replace("−", "-").translate(_SIGNS)
    for _ in range(_NESTING):
        before = text
        for pattern, replacement in _RULES:
            text = pattern.sub(replacement, text)
        if text == before:
            break
    return text


def _fraction(sign: re.Match[str]) -> str:
    numerator, denominator = unicodedata.normalize("NFKC", sign[0]).split("⁄")
    return rf"\frac{{{numerator}}}{{{denominator}}}"
