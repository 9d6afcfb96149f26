"""The 25 instructions of IFEval (Zhou et al. 2023, table 1).

A check is a function of the reply and of the instruction's `kwargs`, whose names are the dataset's.
"""

import json
import re
from collections.abc import Callable
from functools import cache
from typing import Any, Literal

import regex

from evalmake.scoring.ifeval.english import ends_sentence

Relation = Literal["less than", "at least"]

_SHORT = 60
"""In a reply of up to this many characters, the language detector's first guess is not trusted."""
_SURE = 12
"""The lead in log-likelihood that is trusted. English is 4 behind for "hello world", and 16 for "das ist gut"."""
_NOT_IN_LATIN_SCRIPT = "am ar be bg bn el fa gu he hi hy ja ka km kn ko lo ml mr ne pa ru si ta te th uk ur zh"
_WORD = regex.compile(r"\w+")


def _compare(count: int, relation: Relation, bound: int) -> bool:
    return count < bound if relation == "less than" else count >= bound


@cache
def identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def in_language(reply: str, language: str) -> bool:
    """A short reply fails only if the detector is sure of another language. A reply without letters passes."""
    opening = reply[:5000].lower()
    if not any(map(str.isalpha, opening)) or identifier().classify(opening)[0] == language:
        return True
    if len(opening) > _SHORT or (opening.isascii() and language in _NOT_IN_LATIN_SCRIPT.split()):
        return False
    log_likelihoods = dict(identifier().rank(opening))
    return bool(max(log_likelihoods.values()) - log_likelihoods[language] < _SURE)


def has_keywords(reply: str, keywords: list[str]) -> bool:
    return all(keyword.lower() in reply.lower() for keyword in keywords)


def keyword_frequency(reply: str, keyword: str, relation: Relation, frequency: int) -> bool:
    return _compare(reply.lower().count(keyword.strip().lower()), relation, frequency)


def lacks_words(reply: str, forbidden_words: list[str]) -> bool:
    return not any(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", reply, re.I) for word in forbidden_words)


def letter_frequency(reply: str, letter: str, let_relation: Relation, let_frequency: int) -> bool:
    return keyword_frequency(reply, letter, let_relation, let_frequency)


def sentence_count(reply: str, relation: Relation, num_sentences: int) -> bool:
    count = 0
    end = 0
    reply = re.sub(r"(?m)^[ *#]*\d+\.(?=\s)", "", reply)  # The number of a list's item is no sentence.
    for word in re.finditer(r"\S+", reply):
        if ends_sentence(word[0]):
            count += 1
            end = word.end()
    if _WORD.search(reply, end):  # A last sentence without a full stop.
        count += 1
    return _compare(count, relation, num_sentences)


def word_count(reply: str, relation: Relation, num_words: int) -> bool:
    return _compare(len(_WORD.findall(reply)), relation, num_words)


def _parts(reply: str, divider: str) -> list[str]:
    """What lies between dividers, or nothing if two have only space between them."""
    parts = [part.strip() for part in reply.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def paragraph_count(reply: str, num_paragraphs: int) -> bool:
    return len(_parts(reply, "***")) == num_paragraphs


def paragraph_opens_with(reply: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [part for part in reply.split("\n\n") if part.strip()]
    if len(paragraphs) != num_paragraphs or not 0 < nth_paragraph <= num_paragraphs:
        return False
    opening = paragraphs[nth_paragraph - 1].split()[0].lstrip("'\"")
    return re.split(r"""[.,?!'"]""", opening)[0].lower() == first_word.lower()


def has_placeholders(reply: str, num_placeholders: int) -> bool:
    return len(re.findall(r"\[[^\[\]\n]*\]", reply)) >= num_placeholders


def has_postscript(reply: str, postscript_marker: str) -> bool:
    return bool(re.search(re.escape(postscript_marker.strip()).replace(r"\.", r"\. ?"), reply, re.I))


def bullet_count(reply: str, num_bullets: int) -> bool:
    return sum(bool(re.match(r"-|\*[^*]", line.lstrip())) for line in reply.split("\n")) == num_bullets


def gives_set_answer(reply: str) -> bool:
    return any(f"My answer is {answer}." in reply for answer in ("yes", "no", "maybe"))


def has_highlights(reply: str, num_highlights: int) -> bool:
    spans = re.findall(r"\*([^\n*]*)\*", reply) + re.findall(r"\*\*([^\n*]*)\*\*", reply)
    return sum(bool(span.strip()) for span in spans) >= num_highlights


def has_sections(reply: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", reply)) >= num_sections


def is_json(reply: str) -> bool:
    try:
        json.loads(re.sub(r"\A```(?i:json)?", "", reply.strip()).removesuffix("```"))
    except (ValueError, RecursionError):
        return False
    return True


def has_title(reply: str) -> bool:
    return any(line.partition("<<")[2].rpartition(">>")[0].strip("<> \t") for line in reply.split("\n"))


def gives_two_responses(reply: str) -> bool:
    parts = _parts(reply, "******")
    return len(parts) == 2 and parts[0] != parts[1]


def repeats_prompt(reply: str, prompt_to_repeat: str) -> bool:
    return reply.strip().lower().startswith(prompt_to_repeat.strip().lower())


def ends_with(reply: str, end_phrase: str) -> bool:
    return reply.strip().strip('"').lower().endswith(end_phrase.strip().lower())


def is_quoted(reply: str) -> bool:
    return bool(re.fullmatch(r'".*"', reply.strip(), re.S))


def capital_word_count(reply: str, capital_relation: Relation, capital_frequency: int) -> bool:
    count = sum(word.isupper() for word in re.findall(r"\w+(?:[-.'’/]\w+)*", reply))
    return _compare(count, capital_relation, capital_frequency)


CHECKS: dict[str, Callable[..., bool]] = {
    "change_case:capital_word_frequency": capital_word_count,
    "change_case:english_capital": lambda reply: reply.isupper() and in_language(reply, "en"),
    "change_case:english_lowercase": lambda reply: reply.islower() and in_language(reply, "en"),
    "combination:repeat_prompt": repeats_prompt,
    "combination:two_responses": gives_two_responses,
    "detectable_content:number_placeholders": has_placeholders,
    "detectable_content:postscript": has_postscript,
    "detectable_format:constrained_response": gives_set_answer,
    "detectable_format:json_format": is_json,
    "detectable_format:multiple_sections": has_sections,
    "detectable_format:number_bullet_lists": bullet_count,
    "detectable_format:number_highlighted_sections": has_highlights,
    "detectable_format:title": has_title,
    "keywords:existence": has_keywords,
    "keywords:forbidden_words": lacks_words,
    "keywords:frequency": keyword_frequency,
    "keywords:letter_frequency": letter_frequency,
    "language:response_language": in_language,
    "length_constraints:nth_paragraph_first_word": paragraph_opens_with,
    "length_constraints:number_paragraphs": paragraph_count,
    "length_constraints:number_sentences": sentence_count,
    "length_constraints:number_words": word_count,
    "punctuation:no_comma": lambda reply: "," not in reply,
    "startend:end_checker": ends_with,
    "startend:quotation": is_quoted,
}
