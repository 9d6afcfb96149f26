import json
import random

import pytest
from provider import completion

from evalmake.models.thinking import ReasoningMarkers, split_thinking

PAIRS = [
    ("<think>", "</think>"),
    ("<reason>", "</reason>"),
    ("<Thought>", "</Thought>"),
    ("<seed:think>", "</seed:think>"),
    ("<longcat_think>", "</longcat_think>"),
    ("<scratchpad>", "</scratchpad>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|inner_prefix|>", "<|inner_suffix|>"),
    ("<｜begin▁of▁thinking｜>", "<｜end▁of▁thinking｜>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|end|><|channel|>final <|constrain|>json<|message|>"),
    ("analysis", "assistantfinal"),
]


@pytest.mark.parametrize(("start", "end"), PAIRS)
def test_reasoning_is_recognised_by_its_form(start, end):
    assert split_thinking(f"{start}It's not 7.{end}It's 8") == ("It's not 7.", "It's 8")
    assert split_thinking(f"It's not 7.{end}\n8") == ("It's not 7.", "8")
    assert split_thinking(f"{start}So it is 8. But") == ("So it is 8. But", None)


@pytest.mark.parametrize(
    "answer",
    [
        "```python\ndef strip(text):\n    return text.replace(END, '')\nEND = </think>\n```",
        "def strip(text):\n    return text.split('</think>')[-1]",
        'Split at "</think>" first.',
        "The tag `</think>` ends it, and `<|channel|>final<|message|>` or `assistantfinal` begins the answer.",
        "<label>spam</label><reason>It sells pills.</reason>",
        "analysis of the data shows 8",
        "analysisResult = 8",
        "<b>8</b> [NOTE] x < y",
        "DeepSeek writes between <think> and </think> tags.",
        "The closing tag is </think>.",
        "It ends with </think>",
        "Qwen closes it (</think>) before it answers.",
        "<think> is the tag that opens reasoning.",
        "<think> and </think> enclose it.",
        "Apriel writes [BEGIN FINAL RESPONSE] before its answer.",
    ],
)
def test_an_answer_that_only_quotes_a_marker_stays_whole(answer):
    assert split_thinking(answer) == ("", answer)
    assert split_thinking(f"<think>Hm. ```</think>\n{answer}") == ("Hm. ```", answer)


def test_special_tokens_around_the_answer_are_removed():
    text = "<|begin_of_thought|>Hm.<|end_of_thought|>\n<|begin_of_solution|>\n8\n<|end_of_solution|>"
    assert split_thinking(text) == ("Hm.", "8")
    assert split_thinking("<|channel|>final<|message|>8<|return|>") == ("", "8")


def test_a_marker_with_spaces_around_it_still_ends_the_reasoning():
    assert split_thinking("<think> it must be b </think> b") == ("it must be b", "b")
    assert split_thinking("It must be b. </think> b") == ("It must be b.", "b")


def test_markers_around_the_answer_alone_are_recognised():
    assert split_thinking("Not 7.\n[BEGIN FINAL RESPONSE]\n8\n[END FINAL RESPONSE]\n<|end|>") == ("Not 7.", "8")


def test_users_can_name_their_own_markers():
    markers = ReasoningMarkers(start="Thoughts:", end="Response:")
    assert split_thinking("Thoughts: not 7. Response: 8", markers) == ("not 7.", "8")
    assert split_thinking("Thoughts: it is 8", markers) == ("it is 8", None)
    assert split_thinking("<think>8</think>", markers) == ("", "<think>8</think>")
    assert split_thinking("The answer is 8. Or", ReasoningMarkers(end="</think>")) == ("The answer is 8. Or", None)


def test_any_mix_of_markers_gives_an_answer_that_is_part_of_the_reply():
    rng = random.Random(0)
    pieces = [marker for pair in PAIRS for marker in pair] + ["```", "`", "'", '"', "\n", " ", "8", "We go "]
    for _ in range(3000):
        text = "".join(rng.choices(pieces, k=rng.randrange(8)))
        assert (split_thinking(text).answer or "") in text


def test_the_store_keeps_what_the_server_sent_so_other_markers_cost_no_request(project, provider):
    project.dataset("d", [{"question": "?", "answer": "8"}])
    model = project.api(provider, params={"stop": ["\nQ:"]})
    sent = "<think>Hm.</think>(not 7) 8\nQ: more"
    provider.script = lambda call: completion(sent)
    for markers, response in [(True, "(not 7) 8"), ({"end": ")"}, "8"), (False, "<think>Hm.</think>(not 7) 8")]:
        model["reasoning_markers"] = markers
        assert project.evaluate()
        assert project.predictions("d")[0]["response"] == response
    [journal] = project.folder.glob("store/models/*/replies/*.jsonl")
    assert json.loads(journal.read_text())["reply"]["text"] == sent
    assert provider.paid == 1
