import pytest
from scoring.replayed import replayed

from evalmake.errors import UserError
from evalmake.scoring.ifeval.checks import CHECKS

ENGLISH = "the weather is very pleasant this morning and we should go for a walk"
GERMAN = "das wetter ist heute morgen sehr angenehm und wir sollten spazieren gehen"
# An instruction, its arguments, a reply that follows it and one that does not.
CASES = [
    ("change_case:capital_word_frequency", {"capital_relation": "at least", "capital_frequency": 2}, "GO NOW", "X-RAY"),
    ("change_case:english_capital", {}, ENGLISH.upper(), GERMAN.upper()),
    ("change_case:english_lowercase", {}, ENGLISH, ENGLISH.capitalize()),
    ("combination:repeat_prompt", {"prompt_to_repeat": "Say hi."}, "say hi. Hi!", "Hi! Say hi."),
    ("combination:two_responses", {}, "a\n******\nb", "a\n******\na"),
    ("detectable_content:number_placeholders", {"num_placeholders": 2}, "[a] [b]", "[a] [b"),
    ("detectable_content:postscript", {"postscript_marker": "P.S."}, "Hi\np. s. bye", "Hi\nPASS"),
    ("detectable_format:constrained_response", {}, "My answer is no.", "No."),
    ("detectable_format:json_format", {}, '```json\n{"a": 1}\n```', "[" * 100_000),
    ("detectable_format:multiple_sections", {"section_spliter": "Day", "num_sections": 2}, "Day 1 Day 2", "Day 1 Day"),
    ("detectable_format:number_bullet_lists", {"num_bullets": 2}, "**Hi**\n* a\n- b", "* a\n* b\n* c"),
    ("detectable_format:number_highlighted_sections", {"num_highlights": 2}, "*a* **b**", "**a** * *"),
    ("detectable_format:title", {}, "<<Hi>>", "<< >>"),
    ("keywords:existence", {"keywords": ["C++", "go"]}, "c++ and Go", "ccc and go"),
    ("keywords:forbidden_words", {"forbidden_words": ["rock"]}, "rocket", "Rock!"),
    ("keywords:frequency", {"keyword": "war", "relation": "less than", "frequency": 2}, "war", "War, war"),
    ("keywords:letter_frequency", {"letter": "#", "let_relation": "at least", "let_frequency": 2}, "#a #b", "#a"),
    ("language:response_language", {"language": "de"}, GERMAN, ENGLISH),
    (
        "length_constraints:nth_paragraph_first_word",
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "so"},
        'a\n\n"So, b',
        "so\n\nsome",
    ),
    ("length_constraints:number_paragraphs", {"num_paragraphs": 2}, "a\n***\nb", "a *** *** b"),
    (
        "length_constraints:number_sentences",
        {"relation": "less than", "num_sentences": 3},
        "1. Dr. Li paid 2.5 dollars in the U.S. today.\n2. Fine!",
        'One. "Two?" Three',
    ),
    ("length_constraints:number_words", {"relation": "at least", "num_words": 3}, "a b c", "किताब - पुरानी"),
    ("punctuation:no_comma", {}, "a b", "a, b"),
    ("startend:end_checker", {"end_phrase": "Any questions?"}, '"Hi. any questions?"', "Any questions? Bye"),
    ("startend:quotation", {}, '"a\nb"', '"'),
]


def row(*instructions):
    return {"instruction_id_list": [name for name, _ in instructions], "kwargs": [given for _, given in instructions]}


def test_each_instruction_tells_a_reply_that_follows_it_from_one_that_does_not(project):
    assert {case[0] for case in CASES} == set(CHECKS)
    rows = [row(case[:2]) for case in CASES for _ in range(2)]
    scored = replayed(project, "ifeval", [reply for case in CASES for reply in case[2:]], rows, target=None)
    expected = [answer for name, *_ in CASES for answer in ("followed all", f"missed {name}")]
    assert [score["answer"] for score in scored] == expected


def test_instructions_are_counted_over_the_corpus_and_the_loose_reading_forgives_a_preamble(project):
    # Copies on the hub give every instruction every argument, as null where it does not apply.
    no_comma, quoted = ("punctuation:no_comma", {"num_words": None}), ("startend:quotation", None)
    short = ("length_constraints:number_words", {"relation": "less than", "num_words": 9.0, "keyword": None})
    rows = [row(no_comma, quoted, short), row(no_comma), row(no_comma)]
    replayed(project, "ifeval", ['Sure, here:\n**"Hi"**', "Hi", ""], rows, target=None)
    expected = {"prompt_strict": 1 / 3, "instruction_strict": 2 / 5, "prompt_loose": 2 / 3, "instruction_loose": 4 / 5}
    assert {name: project.value("d", metric=name) for name in expected} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "needs the columns"),
        (row(("punctuation:no_commas", {})), "Did you mean 'punctuation:no_comma'"),
        (row(("length_constraints:number_words", {"relation": "at least"})), "needs `num_words`"),
        (row(("length_constraints:number_words", {"relation": "about", "num_words": 1})), "needs `relation`"),
        (row(("language:response_language", {"language": "German"})), "cannot be detected"),
    ],
)
def test_an_instruction_that_cannot_be_checked_is_refused(project, columns, message):
    with pytest.raises(UserError, match=message):
        replayed(project, "ifeval", ["Hi"], [columns], target=None)
