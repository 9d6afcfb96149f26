import pytest
from scoring.replayed import replayed

from evalmake.errors import UserError

# A reply, the target, its F1 and whether it is exact.
SPANS = [
    ("So it is.\nAnswer: **The Bears**.", "Bears", 1, 1),
    ("Answer: Lions; Bears", "Bears; Lions", 1, 1),
    ("Answer: Bears", "Bears; Lions", 0.5, 0),
    ("Answer: Bears; Lions; Rams; Jets", "Bears", 0.25, 0),
    ("Answer: 1,250.50", "1250.5", 1, 1),
    ("Answer: 12.5%", "12.5", 1, 1),
    ("Answer: 12.5%", "125", 0, 0),
    ("Answer: 40 yards", "40-yard", 0.5, 0),
    ("Answer: 41-yard", "40-yard", 0, 0),
    ("Answer: 7", ["seven", "7"], 1, 1),
    ("Answer: B", "A", 0, 0),
    ("Answer: ?", "A", 0, 0),
    ("Answer: A", "A", 1, 1),
    ("Bears?\nOr not?", "Bears", 0, 0),
]


def test_spans_pairs_the_parts_of_an_answer_and_compares_numbers_by_value(project):
    rows = [{"answer": case[1]} for case in SPANS]
    scored = replayed(project, {"name": "spans", "after": "Answer:"}, [case[0] for case in SPANS], rows)
    assert [(row["scores"]["f1"], row["scores"]["accuracy"]) for row in scored] == [case[2:] for case in SPANS]


def test_recall_is_the_share_of_targets_found_as_whole_words(project):
    replies = ["1. Red-Fox\n2. **blue owl**", "red fox", "bred fox, blue owls", ""]
    scored = replayed(project, "recall", replies, [{"answer": ["red fox", "blue owl"]}] * 4)
    assert [row["scores"]["recall"] for row in scored] == [1, 0.5, 0, 0]


def test_recall_refuses_a_target_that_has_no_words(project):
    with pytest.raises(UserError, match="no letter or digit"):
        replayed(project, "recall", ["+"], [{"answer": "+"}])
