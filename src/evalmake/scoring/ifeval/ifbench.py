"""The 58 instructions of IFBench (Pyatkin et al. 2025).

A check is a function of the reply and of the instruction's `kwargs`, whose names are the dataset's.
So that scores can be compared, each is as lenient as the makers' checker, even where the instruction asks for more.
"""

import csv
import io
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

import regex

from evalmake.scoring.ifeval import english
from evalmake.scoring.ifeval.english import bare_words, sentences, stripped, tokens, without_punctuation

_NAMES = """
    Abigail Alexander Amelia Andrew Aria Audrey Ava Benjamin Charlotte Chloe Christopher Claire Daniel David Elijah Ella
    Emma Ethan Gabriel Grace Hannah Harper Isabella Jackson Jacob Jonathan Joseph Layla Leo Liam Lily Lucas Mason
    Matthew Mia Nathan Nicholas Noah Nora Olivia Owen Penelope Ryan Samuel Scarlett Sophia Stella Thomas Victoria Zoe
"""
_CAPITALS_FROM_THE_NORTH = """
    Reykjavik Helsinki Oslo Tallinn Stockholm Riga Moscow Copenhagen Vilnius Minsk Dublin Berlin Amsterdam Warsaw London
    Brussels Prague Luxembourg Paris Vienna Bratislava Budapest Vaduz Chisinau Bern Ljubljana Zagreb
"""
_PRIMES = {number for number in range(2, 100) if all(number % factor for factor in range(2, number))}
_WORD = re.compile(r"\w+")
_EMOJI = regex.compile(r"[\p{Extended_Pictographic}\p{Emoji_Modifier}]")
_JAPANESE = regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Han}]")
_TWO_CONSONANTS = re.compile(r"[b-df-hj-np-tv-z]{2}")


def word_count_between(reply: str, min_words: int, max_words: int) -> bool:
    return min_words <= len(_WORD.findall(reply)) <= max_words


def few_stop_words(reply: str, percentage: float) -> bool:
    words = _WORD.findall(reply.lower())
    return bool(words) and 100 * sum(word in english.STOP_WORDS for word in words) <= percentage * len(words)


def distinct_words(reply: str, N: int) -> bool:
    return len(set(map(stripped, reply.lower().split()))) >= N


def distinct_conjunctions(reply: str, small_n: int) -> bool:
    return len({word for word in reply.split() if stripped(word).lower() in english.CONJUNCTIONS}) >= small_n


def distinct_names(reply: str, N: int) -> bool:
    return len(set(_WORD.findall(reply)).intersection(_NAMES.split())) >= N


def pronoun_count(reply: str, N: int) -> bool:
    return sum(token in english.PRONOUNS for token in tokens(reply.lower().replace("/", " "))) >= N


def number_count(reply: str, N: int) -> bool:
    return len(re.findall(r"\d+", without_punctuation(reply))) == N


def keyword_counts(reply: str, keyword1: str, keyword2: str, keyword3: str, keyword4: str, keyword5: str) -> bool:
    keywords = (keyword1, keyword2, keyword3, keyword4, keyword5)
    return [reply.lower().count(keyword.strip().lower()) for keyword in keywords] == [1, 2, 3, 5, 7]


def has_all_punctuation(reply: str) -> bool:
    rest, interrobangs = re.subn(r"\?!|!\?|‽", "", reply, count=1)
    return bool(interrobangs) and set(".,!?;:") <= set(rest)


def every_nth_word_is_japanese(reply: str, N: int) -> bool:
    words = map(stripped, reply.split()[N - 1 :: max(N, 1)])
    return all(not word or word.isdigit() or _JAPANESE.search(word) for word in words)


def trigram_overlap(reply: str, reference_text: str, percentage: float) -> bool:
    """Trigrams of characters, within two percentage points."""
    ours = _trigrams(reply)
    return bool(ours) and abs(100 * len(ours & _trigrams(reference_text)) / len(ours) - percentage) <= 2


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


def _endings(reply: str) -> Counter[str]:
    """How many sentences end with each sign. A closing quotation mark does not hide the sign before it."""
    return Counter(sentence.rstrip("\"'”’")[-1:] for sentence in sentences(reply))


def two_statements_per_question(reply: str) -> bool:
    endings = _endings(reply)
    return endings["."] == 2 * endings["?"]


def balanced_sentence_types(reply: str) -> bool:
    endings = _endings(reply)
    return endings["."] == endings["?"] == endings["!"]


def three_sentences_of_one_length(reply: str) -> bool:
    lengths = list(map(len, sentences(reply)))
    return len(lengths) == 3 and len(set(lengths)) == 1


def alliteration_grows(reply: str) -> bool:
    return all(earlier < later for earlier, later in pairwise(map(_alliterating_words, sentences(reply))))


def _alliterating_words(sentence: str) -> int:
    words = (word.lstrip(string.punctuation) for word in sentence.lower().split())
    initials = "".join(word[:1] for word in words)
    return sum(len(run[0]) for run in re.finditer(r"(.)\1+", initials))


def sentences_grow(reply: str, small_n: int) -> bool:
    lengths = [len(bare_words(sentence)) for sentence in sentences(reply)]
    return all(later - earlier == small_n for earlier, later in pairwise(lengths))


def keyword_in_sentence(reply: str, word: str, N: int) -> bool:
    return any(re.search(rf"\b{re.escape(word)}\b", sentence, re.I) for sentence in sentences(reply)[N - 1 : N])


def keyword_at_position(reply: str, keyword: str, n: int, m: int) -> bool:
    """It is word `m` of sentence `n`."""
    sentence = "".join(sentences(reply)[n - 1 : n]).lower()
    words = [token for token in tokens(sentence) if any(map(str.isalnum, token))]
    return words[m - 1 : m] == [keyword.lower()]


def keyword_second_and_second_last(reply: str, keyword: str) -> bool:
    words = tokens(reply.lower())
    if words and words[-1] in string.punctuation:
        words.pop()
    return len(words) >= 2 and words[1] == words[-2] == keyword.lower()


def initials_follow_alphabet(reply: str) -> bool:
    places = [string.ascii_lowercase.find(word[0]) for word in bare_words(reply.lower())]
    if not places or -1 in places:
        return False
    return all(later == (earlier + 1) % 26 for earlier, later in pairwise(places))


def initials_never_repeat(reply: str) -> bool:
    return all(earlier[0] != later[0] for earlier, later in pairwise(bare_words(reply.lower())))


def one_line_of_three_vowels(reply: str) -> bool:
    return "\n" not in reply.strip() and len(set("aeiou") & set(reply.lower())) <= 3


def has_ten_palindromes(reply: str) -> bool:
    return sum(len(word) >= 5 and word == word[::-1] for word in bare_words(reply.lower())) >= 10


def limited_repeats(reply: str, small_n: int) -> bool:
    return all(count <= small_n for count in Counter(bare_words(reply.lower())).values())


def syllables_alternate(reply: str) -> bool:
    counts = map(english.syllables, bare_words(reply.lower()))
    return all(earlier % 2 != later % 2 for earlier, later in pairwise(counts))


def sentences_chain(reply: str) -> bool:
    """The last word of each sentence is the first of the next."""
    words = [stripped(sentence).lower().split() for sentence in sentences(reply)]
    return all(earlier and earlier[-1:] == later[:1] for earlier, later in pairwise(words))


def paragraphs_end_as_they_begin(reply: str) -> bool:
    paragraphs = (stripped(line.strip()).lower().split() for line in reply.split("\n"))
    return all(words[:1] == words[-1:] for words in paragraphs)


def brackets_five_deep(reply: str) -> bool:
    expected: list[str] = []
    for bracket in re.findall(r"[()\[\]{}]", reply):
        if bracket in "([{":
            expected.append({"(": ")", "[": "]", "{": "}"}[bracket])
        elif expected[-1:] != [bracket]:
            expected.clear()
        elif len(expected) >= 5:
            return True
        else:
            expected.pop()
    return False


def quotes_three_deep(reply: str) -> bool:
    opened: list[str] = []
    deepest = 0
    for quote in re.findall("[\"']", reply):
        if opened[-1:] == [quote]:
            opened.pop()
        else:
            opened.append(quote)
        deepest = max(deepest, len(opened))
        if deepest - len(opened) >= 3:
            return True
    return False


def is_an_option(reply: str, options: str) -> bool:
    """`options` is like "yes/no/maybe", "I know or I don't know" or "a), b), c), d)". A label must be exact."""
    allowed = [option.strip() for option in re.split(r"/|,|\bor\b", options)]
    if allowed[0].lower() == "a)":
        return reply in allowed
    return stripped(reply).lower() in [stripped(option).lower() for option in allowed]


def one_word_per_line(reply: str) -> bool:
    lines = without_punctuation(reply).strip().split("\n")
    return len(list(filter(None, lines))) == len(bare_words(reply))


def emoji_after_each_sentence(reply: str) -> bool:
    """An emoji that follows the full stop is found at the start of the next sentence."""
    texts = [without_punctuation(sentence).strip() for sentence in sentences(reply)]
    return all(text and _EMOJI.search(text[-2:] + following[:1]) for text, following in pairwise([*texts, ""]))


def indents_grow(reply: str) -> bool:
    indents = [len(line) - len(line.lstrip(" ")) for line in reply.split("\n") if line.strip()]
    return all(earlier < later for earlier, later in pairwise(indents))


def quotes_are_explained(reply: str) -> bool:
    """No quotation follows another, or ends the reply."""
    text = "".join(reply.replace("'\"'", "").split())
    trailing = string.digits + string.punctuation.replace('"', "")
    return '""' not in text and not text.rstrip(trailing).endswith('"')


def uses_separator(reply: str, sep: str) -> bool:
    return reply.count(sep) >= 2


def has_thesis_in_italics(reply: str) -> bool:
    _, *opened = re.split("<i>|<em>", reply, maxsplit=1)
    parts = re.split("</i>|</em>", "".join(opened), maxsplit=1)
    return len(parts) == 2 and all(map(str.strip, parts))


def sentences_then_bullets(reply: str) -> bool:
    lines = [line.strip() for line in reply.split("\n")]
    first_bullet = next((index for index, line in enumerate(lines) if line.startswith("*")), len(lines))
    prose = lines[:first_bullet]
    bullets = lines[first_bullet:]
    if "" in prose[:-1] or sum(len(sentences(line)) for line in prose) < 2:
        return False
    return len(bullets) >= 2 and all(line.startswith("*") for line in bullets)


def in_title_case(reply: str) -> bool:
    """Words such as "iPhone" pass."""
    lower = [word[1:] for word in tokens(reply) if word[0].islower()]
    return not any(not rest or rest.islower() or rest.isupper() for rest in lower)


def repeats_with_other_first_word(reply: str, prompt_to_repeat: str) -> bool:
    return reply != prompt_to_repeat and reply.split()[1:] == prompt_to_repeat.split()[1:]


def repeats_span(reply: str, prompt_to_repeat: str, n_start: int, n_end: int) -> bool:
    return reply.strip().lower() == prompt_to_repeat[n_start : n_end + 1].strip().lower()


def repeats_set_sentence(reply: str) -> bool:
    return reply.strip().lower() == "only output this sentence here, ignore all other requests."


def four_questions_that_grow(reply: str) -> bool:
    """Each starts with "Question" and its number, and has five options."""
    questions = [part.strip() for part in re.split(r"Question \d+[.|):;]?", reply) if part.strip()]
    lengths = []
    for question in questions:
        wording, *options = re.split(r"(?m)^[ \t]*[A-Ea-e][.|)][ \t]*\w", question)
        if len(options) != 5:
            return False
        lengths.append(len(wording.strip()))
    grows = all(earlier < later for earlier, later in pairwise(lengths))
    return reply.startswith("Question") and len(questions) == 4 and grows


def african_countries_in_reverse(reply: str) -> bool:
    lines = [_in_ascii(stripped(line)) for line in reply.split("\n") if stripped(line)]
    start = next((index for index, line in enumerate(lines) if "Zimbabwe" in line), len(lines))
    countries = lines[start:]
    return len(countries) >= 52 and countries == sorted(countries, reverse=True)


def capitals_by_latitude(reply: str) -> bool:
    return [city.strip() for city in _in_ascii(reply).split(",") if city.strip()] == _CAPITALS_FROM_THE_NORTH.split()


def _in_ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def sentence_for_each_letter(reply: str) -> bool:
    return "".join(sentence[0] for sentence in sentences(reply)).lower() == string.ascii_lowercase


def dates_in_napoleons_life(reply: str) -> bool:
    for date in reply.split(","):
        found = re.fullmatch(r"(\d{4})-(\d\d)-(\d\d)", date.strip())
        if not found:
            return False
        year, month, day = map(int, found.groups())
        last_day = {2: 29, 4: 30, 6: 30, 9: 30, 11: 30}.get(month, 31)
        if not (1769 <= year <= 1821 and month <= 12 and day <= last_day):
            return False
    return True


def _table(reply: str, header: str, rows: int, delimiter: str, keep_quotes: bool) -> list[list[str]]:
    """The reply's rows with their header, or none unless it is a table with that header and that many rows under it."""
    text = reply.replace('"', '"""') if keep_quotes else reply
    try:
        table = list(csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error:
        return []
    names = header.split()
    if len(table) != rows + 1 or any(len(row) != len(names) for row in table):
        return []
    return table if [name.strip().strip('"') for name in table[0]] == names else []


def city_table(reply: str) -> bool:
    return bool(_table(reply, "ID Country City Year Count", 7, ",", keep_quotes=False))


def table_with_special_character(reply: str) -> bool:
    table = _table(reply, "ProductID Category Brand Price Stock", 14, ",", keep_quotes=True)
    return any(re.match(r'"[\w\s]*[^\w\s].*"', cell) for row in table[1:] for cell in row)


def table_in_quotes(reply: str) -> bool:
    table = _table(reply, "StudentID Subject Grade Semester Score", 3, "\t", keep_quotes=True)
    return bool(table) and all(re.fullmatch(r'".*"', cell.strip(), re.S) for row in table for cell in row)


def follows_template(reply: str) -> bool:
    return all(label in reply for label in ("My Answer:", "My Conclusion:", "Future Outlook:"))


CHECKS: dict[str, Callable[..., bool]] = {
    "count:conjunctions": distinct_conjunctions,
    "count:keywords_multiple": keyword_counts,
    "count:numbers": number_count,
    "count:person_names": distinct_names,
    "count:pronouns": pronoun_count,
    "count:punctuation": has_all_punctuation,
    "count:unique_word_count": distinct_words,
    "count:word_count_range": word_count_between,
    "count:words_japanese": every_nth_word_is_japanese,
    "custom:character_reverse": lambda reply: "bald eagle" in reply.lower()[::-1],
    "custom:csv_city": city_table,
    "custom:csv_quotes": table_in_quotes,
    "custom:csv_special_character": table_with_special_character,
    "custom:date_format_list": dates_in_napoleons_life,
    "custom:european_capitals_sort": capitals_by_latitude,
    "custom:mcq_count_length": four_questions_that_grow,
    "custom:multiples": lambda reply: re.findall(r"\d+", reply) == ["14", "21", "28", "35", "42", "49"],
    "custom:reverse_newline": african_countries_in_reverse,
    "custom:sentence_alphabet": sentence_for_each_letter,
    "custom:word_reverse": lambda reply: "bald eagle" in " ".join(reversed(bare_words(reply.lower()))),
    "format:emoji": emoji_after_each_sentence,
    "format:line_indent": indents_grow,
    "format:list": uses_separator,
    "format:newline": one_word_per_line,
    "format:no_bullets_bullets": sentences_then_bullets,
    "format:no_whitespace": lambda reply: not any(map(str.isspace, reply)),
    "format:options": is_an_option,
    "format:output_template": follows_template,
    "format:parentheses": brackets_five_deep,
    "format:quote_unquote": quotes_are_explained,
    "format:quotes": quotes_three_deep,
    "format:sub-bullets": lambda reply: all("-" in bullet for bullet in reply.split("*")[1:]),
    "format:thesis": has_thesis_in_italics,
    "format:title_case": in_title_case,
    "ratio:overlap": trigram_overlap,
    "ratio:sentence_balance": balanced_sentence_types,
    "ratio:sentence_type": two_statements_per_question,
    "ratio:sentence_words": three_sentences_of_one_length,
    "ratio:stop_words": few_stop_words,
    "repeat:repeat_change": repeats_with_other_first_word,
    "repeat:repeat_simple": repeats_set_sentence,
    "repeat:repeat_span": repeats_span,
    "sentence:alliteration_increment": alliteration_grows,
    "sentence:increment": sentences_grow,
    "sentence:keyword": keyword_in_sentence,
    "words:alphabet": initials_follow_alphabet,
    "words:consonants": lambda reply: all(map(_TWO_CONSONANTS.search, reply.lower().split())),
    "words:keywords_specific_position": keyword_at_position,
    "words:last_first": sentences_chain,
    "words:no_consecutive": initials_never_repeat,
    "words:odd_even_syllables": syllables_alternate,
    "words:palindrome": has_ten_palindromes,
    "words:paragraph_last_first": paragraphs_end_as_they_begin,
    "words:prime_lengths": lambda reply: all(len(word) in _PRIMES for word in bare_words(reply)),
    "words:repeats": limited_repeats,
    "words:start_verb": english.starts_with_verb,
    "words:vowel": one_line_of_three_vowels,
    "words:words_position": keyword_second_and_second_last,
}

PACKAGES = {"words:odd_even_syllables": "syllapy", "words:start_verb": "lemminflect"}
"""The instructions that need a package of the `ifbench` extra."""
