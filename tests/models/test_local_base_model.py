import pytest
from tiny_models import TEMPLATE, save_tiny

from evalmake.models.tokens import PromptEncoder

TEXT = " 8.\n\nWhat is 3 + 4?\nThe answer is 7."


@pytest.mark.parametrize(("template", "response"), [(None, "8."), (TEMPLATE, TEXT.strip())])
def test_only_a_local_base_models_reply_is_cut_at_a_question_of_its_own(project, monkeypatch, template, response):
    save_tiny(project.folder / "tiny", template=template)
    monkeypatch.setattr(PromptEncoder, "decode", lambda self, tokens: TEXT)
    project.dataset("d", [{"question": "What is 5 and 2?", "answer": 7}], scorer="number")
    project.models["m"] = {"local": "tiny", "params": {"max_tokens": 1}}
    assert project.evaluate()
    assert project.predictions("d")[0]["response"].strip() == response
