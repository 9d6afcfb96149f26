from provider import error


def test_prompts_that_were_too_long_are_asked_again_once_the_context_has_grown(project, provider):
    project.sums()
    project.api(provider)
    provider.script = lambda call: error(400, code="context_length_exceeded") if "+ 1" in call.prompt else None
    assert project.evaluate()
    assert (project.value(), project.row()["too_long"]) == (0.625, "1")
    provider.script = lambda call: None
    assert project.evaluate()
    assert (project.value(), provider.paid) == (0.75, 8)


def test_a_result_with_too_long_prompts_stands_while_the_server_is_down(project, provider):
    project.sums()
    project.api(provider, retries=0)
    provider.script = lambda call: error(400, code="context_length_exceeded") if "+ 1" in call.prompt else None
    assert project.evaluate()
    provider.stop()
    assert project.evaluate()
    assert project.value() == 0.625


def test_two_entries_that_differ_only_in_their_key_are_said_to_share_replies(project, provider, monkeypatch, capsys):
    project.sums(count=1)
    for name in "AB":
        monkeypatch.setenv(f"KEY_{name}", f"key-{name}-0123456789")
        project.api(provider, name, model="m", api_key_env=f"KEY_{name}")
    assert project.evaluate()
    assert "A and B differ in their key" in capsys.readouterr().out
