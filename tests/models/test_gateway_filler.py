"""A gateway whose model is down may answer with status 200, no tokens, and an empty text or an error text."""

import pytest
from provider import completion

NO_TOKENS = {"usage": {"prompt_tokens": 0, "completion_tokens": 0}}


@pytest.mark.parametrize("text", ["", "Error: upstream connect error"])
def test_replies_from_a_partial_outage_are_never_scored_and_are_asked_again(project, provider, text):
    project.sums()
    project.api(provider, max_workers=1, retries=0)
    provider.script = lambda call: completion(text) | NO_TOKENS if len(provider.calls) > 3 else None
    for _ in range(2):
        assert not project.evaluate()
        assert project.status()["failed"] == 5
    provider.script = lambda call: None
    assert project.evaluate()
    assert project.value() == 0.75


@pytest.mark.parametrize("usage", [{}, NO_TOKENS, {"usage": None}])
def test_a_model_may_write_about_errors_whether_or_not_its_server_counts_tokens(project, provider, usage):
    project.dataset("d", [{"question": str(row), "answer": "There is an error."} for row in range(2)], scorer="exact")
    project.api(provider, retries=0)
    provider.script = lambda call: completion("There is an error.") | usage
    assert project.evaluate()
    assert project.value("d") == 1
