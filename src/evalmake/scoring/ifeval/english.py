"""Sentences, words and word classes of English, for the checks of instructions."""

import re
import string

_STOP_WORDS = """
    a about above after again against ain all am an and any are aren as at be because been before being below between
    both but by can couldn d did didn do does doesn doing don down during each few for from further had hadn has hasn
    have haven having he her here hers herself him himself his how i if in into is isn it its itself just ll m ma me
    mightn more most mustn my myself needn no nor not now o of off on once only or other our ours ourselves out over own
    re s same shan she should shouldn so some such t than that the their theirs them themselves then there these they
    this those through to too under until up ve very was wasn we were weren what when where which while who whom why
    will with won wouldn y you your yours yourself yourselves
"""
_PRONOUNS = """
    all any anybody anyone anything both each either everybody everyone everything he her hers herself him himself his i
    it its itself me mine my myself neither nobody none nothing our ours ourselves she some somebody someone something
    that their theirs them themselves these they this those us we what whatever which whichever who whoever whom
    whomever whose you your yours yourself yourselves
"""
STOP_WORDS = frozenset(_STOP_WORDS.split())
"""Those of NLTK, by which IFBench defines its instruction."""
PRONOUNS = frozenset(_PRONOUNS.split())
CONJUNCTIONS = frozenset(["and", "but", "for", "nor", "or", "so", "yet"])

_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ABBREVIATION = re.compile(r"mrs?|ms|dr|prof|st|jr|sr|vs|inc|ltd|\w(?:\.\w)+|[^\W\di]", re.I)
_TOKEN = re.compile(r"\w+(?:[-./]\w+|,\d+)*|(?<=\w)'\w+|\.\.\.|\S")
"""A word or a number, an ending such as 's, or one sign."""
_AFTER_A_NOUN = frozenset(["is", "are", "was", "were", "has", "have", "had", "can", "may", "will", "of", ":", "'s"])


def ends_sentence(word: str) -> bool:
    word = word.rstrip("\"'”’)]*")
    if word.endswith(("!", "?", "。", "।")):
        return True
    return word.endswith(".") and not word.endswith("..") and not _ABBREVIATION.fullmatch(word[:-1].lstrip('("*'))


def sentences(text: str) -> list[str]:
    found = []
    start = 0
    for word in re.finditer(r"\S+", text):
        if ends_sentence(word[0]):
            found.append(text[start : word.end()].strip())
            start = word.end()
    found.append(text[start:].strip())
    return list(filter(None, found))


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


def without_punctuation(text: str) -> str:
    return text.translate(_WITHOUT_PUNCTUATION)


def bare_words(text: str) -> list[str]:
    return without_punctuation(text).split()


def stripped(text: str) -> str:
    """The text without punctuation and spaces at its ends."""
    return text.strip(string.punctuation + " ")


def syllables(word: str) -> int:
    import syllapy

    return int(syllapy.count(word))


def starts_with_verb(reply: str) -> bool:
    """The first word can be a verb, and the second does not show it to be a noun, as in "Water is wet"."""
    from lemminflect import getAllLemmas

    first, second, *_ = [*tokens(reply.lower()), "", ""]
    classes = getAllLemmas(first).keys()
    if "NOUN" in classes and second in _AFTER_A_NOUN:
        return False
    return "VERB" in classes
