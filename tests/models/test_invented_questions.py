"""A base model whose prompt gives no stop string is scored only on the question that it was asked."""

import pytest


@pytest.mark.parametrize("invented", ["\n\nWhat is 3 + 4?\n", "\n\nQuestion 2: Add 3 and 4.\n", "\nQ: 3 + 4\nA: "])
def test_a_reply_ends_where_the_model_invents_a_question(project, provider, invented):
    project.dataset("d", [{"question": "What is 5 + 2?", "answer": 7}], scorer="number")
    project.api(provider, api="completions")
    answer = "\n\nAdd them.\n\nThe answer is 8."
    text = answer + invented + "The answer is 7."
    provider.script = lambda call: {"choices": [{"text": text, "finish_reason": "length"}]}
    assert project.evaluate()
    assert project.predictions("d")[0]["response"].strip() == answer.strip()
    assert (project.value("d"), project.row("d")["truncated"]) == (0, "0")
    assert "stop" not in provider.calls[0].body  # Or the replies already stored would be paid for again.


@pytest.mark.parametrize(
    ("question", "text", "keys"),
    [
        ("Why?", "def f():\n\n    # Is it even?\n    pass\n\n# Done?\n", {"api": "completions"}),
        ("Write a riddle.", "Here:\n\nWhat has keys?", {"api": "completions"}),
        ("Why?", "So.\n\nWhat else?\nNo.", {"api": "completions", "params": {"stop": None}}),
        ("Why?", "So.\n\nWhat else?\nNo.", {}),
    ],
)
def test_other_replies_are_kept_whole(project, provider, question, text, keys):
    project.dataset("d", [{"question": question, "answer": 7}])
    project.api(provider, **keys)
    choice = {"text": text, "message": {"content": text}, "finish_reason": "stop"}
    provider.script = lambda call: {"choices": [choice]}
    project.evaluate()
    assert project.predictions("d")[0]["response"].strip() == text.strip()
