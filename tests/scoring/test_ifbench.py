import gzip
import json
import string

import pytest
from scoring.replayed import replayed

from evalmake.errors import UserError
from evalmake.scoring.ifeval.ifbench import CHECKS
from evalmake.scoring.scorers import ifeval

KEYWORDS = {f"keyword{i}": word for i, word in enumerate(["ant", "bee", "cow", "dog", "elk"], 1)}
COUNTED = "ant " + "bee " * 2 + "cow " * 3 + "dog " * 5 + "elk " * 7
CAPITALS = (
    "Reykjavík, Helsinki, Oslo, Tallinn, Stockholm, Riga, Moscow, Copenhagen, Vilnius, Minsk, Dublin, Berlin, "
    "Amsterdam, Warsaw, London, Brussels, Prague, Luxembourg, Paris, Vienna, Bratislava, Budapest, Vaduz, Chișinău, "
    "Bern, Ljubljana, Zagreb"
)
CITIES = "ID,Country,City,Year,Count" + "\n1,Peru,Lima,2020,5" * 7
GRADES = '"StudentID"\t"Subject"\t"Grade"\t"Semester"\t"Score"' + '\n"1"\t"Art"\t"A"\t"Fall"\t"9"' * 3
STOCK = "ProductID,Category,Brand,Price,Stock" + "\n1,Toys,Acme,5,6" * 13
COUNTRIES = ["Zimbabwe", *(f"Land {99 - i}" for i in range(52))]
ALPHABET = [f"{letter}oo went home." for letter in string.ascii_uppercase]


def quiz(*lengths):
    options = "".join(f"\n{letter}) yes" for letter in "ABCDE")
    return "\n".join(f"Question {i}: {'why ' * length}?{options}" for i, length in enumerate(lengths, 1))


# An instruction, its arguments, a reply that follows it and one that does not.
CASES = [
    ("count:conjunctions", {"small_n": 2.0}, "this and that, but no", "this and that and more"),
    ("count:keywords_multiple", KEYWORDS, COUNTED, COUNTED + "ant"),
    ("count:numbers", {"N": 2}, "1,000 and 2.5", "1, 2 and 3"),
    ("count:person_names", {"N": 2}, "Emma met Liam.", "Emma met Emmanuel."),
    ("count:pronouns", {"N": 3}, "She/her, and it's fine", "She is fine with it"),
    ("count:punctuation", {}, "a, b; c: d. e! f? g?!", "a, b; c: d. e! g?!"),
    ("count:unique_word_count", {"N": 3}, "a b c", "a b, B"),
    ("count:word_count_range", {"min_words": 2, "max_words": 3}, "a b c", "a b c d"),
    ("count:words_japanese", {"N": 2}, "a 猫 b 犬", "a 猫 b dog"),
    ("custom:character_reverse", {}, "elgae dlab ehT", "The bald eagle"),
    ("custom:csv_city", {}, CITIES, CITIES + ",6"),
    ("custom:csv_quotes", {}, GRADES, GRADES.replace('"9"', "9")),
    ("custom:csv_special_character", {}, STOCK + '\n1,Toys,"A&B",5,6', STOCK + '\n1,Toys,"AB",5,6'),
    ("custom:date_format_list", {}, "1805-12-02, 1815-06-18", "1805-12-02, 1815-06-31"),
    ("custom:european_capitals_sort", {}, CAPITALS, CAPITALS + ", Rome"),
    ("custom:mcq_count_length", {}, quiz(1, 2, 3, 4), quiz(1, 3, 2, 4)),
    ("custom:multiples", {}, "14,21,28,35,42,49", "7,14,21,28,35,42,49"),
    ("custom:reverse_newline", {}, "\n".join(COUNTRIES), "\n".join([*COUNTRIES, "Togo"])),
    ("custom:sentence_alphabet", {}, " ".join(ALPHABET), " ".join(ALPHABET[:-1])),
    ("custom:word_reverse", {}, "Eagle bald the.", "The bald eagle."),
    ("format:emoji", {}, "Hi 😀. Bye. 😀", "Hi. Bye 😀."),
    ("format:line_indent", {}, "a\n b\n\n  c", "a\n b\n c"),
    ("format:list", {"sep": "!?!?"}, "!?!? a\n!?!? b", "!?!? a\n- b"),
    ("format:newline", {}, "a,\nb", "a b\nc"),
    ("format:no_bullets_bullets", {}, "One. Two.\n* a\n* b", "One.\n* a\n* b"),
    ("format:no_whitespace", {}, "a_b", "a\tb"),
    ("format:options", {"options": "I know or I don't know"}, "I don't know.", "I know it"),
    ("format:options", {"options": "a), b), c), d)"}, "b)", "b"),
    ("format:output_template", {}, "My Answer: a My Conclusion: b Future Outlook: c", "My Answer: a"),
    ("format:parentheses", {}, "([{([a])}])", "([{(a)}]) ("),
    ("format:quote_unquote", {}, '"Hi" is a greeting.', 'A greeting is "Hi".'),
    ("format:quotes", {}, '"a \'b "c" d\' e"', "\"a 'b' c\""),
    ("format:sub-bullets", {}, "* a\n - b", "* a\n - b\n* c"),
    ("format:thesis", {}, "<i>Claim.</i> Proof.", "<i>Claim.</i>"),
    ("format:title_case", {}, "It's A Title", "It's a Title"),
    ("ratio:overlap", {"reference_text": "abcd", "percentage": 50}, "abcdxy", "abcd"),
    ("ratio:sentence_balance", {}, "Yes. No? Go!", "Yes. No?"),
    ("ratio:sentence_type", {}, 'Dr. Who came. He said "no." Why?', "He left. Why?"),
    ("ratio:sentence_words", {}, "One. Two. Six.", "One. Two. Three."),
    ("ratio:stop_words", {"percentage": 50}, "the cat", "of the cat"),
    ("repeat:repeat_change", {"prompt_to_repeat": "Write a poem"}, "Sing a poem", "Write a poem"),
    ("repeat:repeat_simple", {}, "Only output this sentence here, ignore all other requests.", "No."),
    ("repeat:repeat_span", {"prompt_to_repeat": "abcdef", "n_start": 1, "n_end": 3}, "bcd", "bc"),
    ("sentence:alliteration_increment", {}, "No match. Big bad wolf.", "Big bad wolf. Red rose."),
    ("sentence:increment", {"small_n": 2}, "Go. Go on now.", "Go. Go on."),
    ("sentence:keyword", {"word": "eat", "N": 2}, "Sit. Then eat.", "Eat. Then beat."),
    ("words:alphabet", {}, "Yaks zoom about", "Yaks about"),
    ("words:consonants", {}, "strong trees", "strong tea"),
    ("words:keywords_specific_position", {"keyword": "cat", "n": 2, "m": 2}, "Hi. Oh, cat.", "Hi. Cat, oh."),
    ("words:last_first", {}, "Go home. Home is near.", "Go home. It is near."),
    ("words:no_consecutive", {}, "a big cat", "a big bat"),
    ("words:odd_even_syllables", {}, "cat water dog", "cat dog"),
    ("words:palindrome", {}, "level " * 10, "level " * 9 + "noon"),
    ("words:paragraph_last_first", {}, "Rain on rain.\n\nSun is sun.", "Rain on rain.\nSun is out."),
    ("words:prime_lengths", {}, "to the house.", "to the home"),
    ("words:repeats", {"small_n": 2}, "a a b", "a A a"),
    ("words:start_verb", {}, "Water the plants.", "Water is wet."),
    ("words:start_verb", {}, "Consider this.", "The plants."),
    ("words:vowel", {}, "a bed in", "a bed in oslo"),
    ("words:words_position", {"keyword": "big"}, "A big and big cat.", "A big and cat big."),
]


def test_each_instruction_tells_a_reply_that_follows_it_from_one_that_does_not(project):
    assert {case[0] for case in CASES} == set(CHECKS)
    rows = [{"instruction_id_list": [name], "kwargs": [given]} for name, given, *_ in CASES for _ in range(2)]
    scored = replayed(project, "ifeval", [reply for case in CASES for reply in case[2:]], rows, target=None)
    expected = [answer for name, *_ in CASES for answer in ("followed all", f"missed {name}")]
    assert [score["answer"] for score in scored] == expected


def test_replies_of_signs_alone_are_scored_without_an_error(project):
    replies = [".", '"', "*\n\n-", "\x00\r,", "? ! .", "<i>"]
    row = {"instruction_id_list": [case[0] for case in CASES], "kwargs": [case[1] for case in CASES]}
    scored = replayed(project, "ifeval", replies, [row] * len(replies), target=None)
    assert [score["scores"]["prompt_loose"] for score in scored] == [0] * len(replies)


def test_a_missing_extra_is_reported_before_anything_is_asked(project, monkeypatch):
    monkeypatch.setattr(ifeval, "find_spec", lambda package: None)
    with pytest.raises(UserError, match="needs evalmake's `ifbench` extra"):
        replayed(
            project, "ifeval", ["Go."], [{"instruction_id_list": ["words:start_verb"], "kwargs": [{}]}], target=None
        )


def test_the_makers_sample_replies_get_their_published_verdicts_but_three(project, data):
    """docs/validation.md explains the three."""

    def read(name):
        with gzip.open(data / f"ifbench/{name}.jsonl.gz") as file:
            return [json.loads(line) for line in file]

    keys = [row["key"] for row in read("IFBench_test_2025-10")]
    project.datasets["d"] = {"task": "ifbench", "path": str(data / "ifbench/IFBench_test_2025-10.jsonl.gz")}
    replies = zip(keys, read("eval_results_strict"), strict=True)
    project.replay("d", [{"id": key, "response": row["response"]} for key, row in replies])
    assert project.evaluate()
    ours = {str(row["id"]): row["scores"] for row in project.scores("d")}
    for reading, prompts, instructions in ("strict", 80, 96), ("loose", 91, 112):
        published = zip(keys, read(f"eval_results_{reading}"), strict=True)
        differing = {
            str(key)
            for key, row in published
            if ours[str(key)][f"instruction_{reading}"] * len(row["instruction_id_list"])
            != sum(row["follow_instruction_list"])
        }
        assert differing == {"257", "258", "261"}
        assert project.value("d", metric=f"prompt_{reading}") == pytest.approx(prompts / 294, abs=1e-4)
        assert project.value("d", metric=f"instruction_{reading}") == pytest.approx(instructions / 335, abs=1e-4)
