import base64

import pytest

from evalmake.errors import UserError


def png(number):
    return "data:image/png;base64," + base64.b64encode(b"\x89PNG" + bytes([number])).decode()


def shown(sample):
    """The last message, with each image as the number that `png` put in it."""
    parts = []
    for part in sample.messages[-1]["content"]:
        if part["type"] == "text":
            parts.append(part["text"])
        else:
            with open(part["path"], "rb") as file:
                parts.append(file.read()[-1])
    return parts


MARKED = {"images": "images", "image_marker": "<image {n}>"}


def test_each_image_follows_its_first_marker_in_the_question_or_the_choices(load):
    row = {"question": "Is <image 3> like <image 1>, or is <image 3> not?", "options": ["<image 4>", "<image 5>"]}
    row |= {"answer": "A", "images": [png(1), None, png(3), png(4), png(5), png(6)]}
    [sample] = load([row], choices="options", **MARKED)
    question = ["Is <image 3>", 3, " like <image 1>", 1, ", or is <image 3> not?\nA. <image 4>", 4, "\nB. <image 5>", 5]
    assert shown(sample) == [6, *question]


def test_a_shot_has_its_own_images_at_its_own_markers(load):
    rows = [{"question": f"Q{i} <image 1>?", "answer": f"a{i}", "images": [png(i)]} for i in (1, 2)]
    assert shown(load(rows, shots=1, **MARKED)[0]) == ["Q2 <image 1>", 2, "?\na2\n\nQ1 <image 1>", 1, "?"]


def test_without_the_key_a_marker_is_plain_text(load):
    [sample] = load([{"question": "See <image 1>.", "answer": "a", "images": [png(1)]}], images="images")
    assert shown(sample) == [1, "See <image 1>."]


def test_a_marker_without_its_image_is_refused(load):
    with pytest.raises(UserError, match="'<image 2>', but the row has no image 2"):
        load([{"question": "See <image 2>.", "answer": "a", "images": [png(1)]}], **MARKED)
    with pytest.raises(UserError, match="image_marker: it needs `images`"):
        load([{}], images="images", image_marker="<image>")


def test_a_row_function_takes_the_datasets_arguments_over_those_of_its_task(load, tmp_path):
    (tmp_path / "keep.py").write_text("def keep(row, low, high):\n    return row if low <= row['n'] <= high else None")
    (tmp_path / "t.yaml").write_text("prompt: '{{ n }}'\nrow: keep.py:keep\narguments: {low: 1, high: 2}")
    rows = [{"n": n} for n in range(6)]
    assert [s.messages[0]["content"] for s in load(rows, task="t.yaml", arguments={"high": 3})] == ["1", "2", "3"]
    with pytest.raises(UserError, match="unexpected keyword argument 'hihg'"):
        load(rows, task="t.yaml", arguments={"hihg": 3})
    with pytest.raises(UserError, match="arguments: they are given to the `row` function"):
        load(rows, arguments={"high": 3})
