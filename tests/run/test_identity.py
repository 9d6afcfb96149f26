"""Which model answered: replies of two models never meet in one score."""

import os
import re
import shlex
import shutil
import sys
import time
from argparse import ArgumentParser
from contextlib import chdir

import pytest
from aiohttp import web
from provider import completion, cut, error

from evalmake.cli import forget, reuse
from evalmake.errors import UserError
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import make_plan
from evalmake.progress.selection import Selection
from evalmake.stages.prepare import prepare_run
from evalmake.workflow.terminal import print_table


def lists(provider, *entries):
    async def models(request):
        return web.json_response({"data": entries})

    provider.routes["GET /v1/models"] = models


def notices(project):
    """What a run says before it spends."""
    with chdir(project.folder):
        return "\n".join(prepare_run(Selection(make_plan(parse_config(project.config, project.folder)))))


def follow(advice):
    """Run the command that a message offers."""
    reuse.main(ArgumentParser(), shlex.split(re.search(r"evalmake reuse (.*)", advice)[1]))


def identity(project, **block):
    config = {"models": {"m": {"model": "m", **block}}, "datasets": {"sums": project.sums()}}
    return parse_config(config, project.folder).models["m"].identity()


def test_models_that_differ_only_in_a_header_are_each_asked(project, provider):
    names = ["x-model-version", "X-Portkey-Config", "x-routing-key", "X-Tenant", "x-portkey-virtual-key"]
    old = dict.fromkeys([*names, "X-Token-Budget"], "1")
    project.sums(count=1, start=1)
    project.api(provider, "old", model="m", headers=old)
    for header in old:
        project.api(provider, header, model="m", headers=old | {header: "2"})
    provider.script = lambda call: None if any(call.headers[header] == "2" for header in old) else "0"
    assert project.evaluate()
    assert [project.value(model=name) for name in project.models] == [0] + [1] * len(old)
    assert provider.paid == 1 + len(old)


def test_credentials_and_bookkeeping_headers_are_no_part_of_identity(project, provider, monkeypatch):
    monkeypatch.delenv("TEAM_TOKEN", raising=False)
    names = ["Authorization", "api-key", "x-portkey-api-key", "Cookie", "User-Agent", "X-Request-Id", "X-Title"]
    headers = dict.fromkeys(names, "some-value-1") | {"X-Team": "${TEAM_TOKEN}"}
    assert identity(project, base_url=provider.url, headers=headers) == identity(project, base_url=provider.url)
    upper = identity(project, base_url=provider.url, headers={"X-Route": "blue"})
    assert upper == identity(project, base_url=provider.url, headers={"x-route": "blue"})
    assert "blue" not in str(upper)


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("python app.py {port}", "app.py"),
        ("python app.py {port}", "prompts.py"),
        ("python -m app {port}", "app.py"),
        ("uvicorn app:api --port {port}", "prompts.py"),
        ("./start.sh {port}", "app.py"),
        ("sh -c 'python app.py {port}'", "app.py"),
        ("vllm serve org/name --port {port} --chat-template=chat.jinja", "chat.jinja"),
    ],
)
def test_editing_a_file_of_a_serve_command_makes_another_model_and_its_log_does_not(project, command, edited):
    files = {"app.py": "import prompts", "prompts.py": "", "start.sh": "python app.py $1 > app.log", "chat.jinja": ""}
    for name, text in files.items():
        (project.folder / name).write_text(text)
    command += " --log-file server.txt"
    before = identity(project, serve=command)
    (project.folder / "server.txt").write_text("started")
    (project.folder / "app.log").write_text("started")
    assert identity(project, serve=command) == before
    (project.folder / edited).write_text(files[edited] + "\n# edited")
    assert identity(project, serve=command) != before


def test_an_edited_app_is_asked_again(project):
    source = (
        f"import sys, time; sys.path.insert(0, {os.path.dirname(os.path.dirname(__file__))!r})\n"
        "from provider import Provider\n"
        "Provider(port=int(sys.argv[1])).script = lambda call: {}\n"
        "time.sleep(600)"
    )
    project.sums()
    project.models["m"] = {"serve": f"{sys.executable} app.py {{port}}", "model": "m"}
    for reply, value in (("None", 0.75), ("'0'", 0)):
        (project.folder / "app.py").write_text(source.format(reply))
        assert project.evaluate()
        assert project.value() == value


@pytest.mark.parametrize(("revision", "limit"), [(None, 4), (None, 8), ("mine", 8), ("org/new", 4)])
def test_a_server_that_echoes_any_name_and_holds_other_weights_stops_the_run(project, provider, revision, limit):
    dataset = project.sums(limit=4)
    model = project.api(provider, revision=revision)
    lists(provider, {"id": "org/old"})
    assert project.evaluate()
    lists(provider, {"id": "org/new"})
    dataset["limit"] = limit
    assert not project.evaluate()
    assert (provider.paid, project.row()["value"]) == (4, "")
    model["revision"] = re.search(r'`revision: "(.*?)"`', project.status()["error"])[1]
    assert project.evaluate()
    assert provider.paid == 4 + limit


def test_a_restart_with_other_weights_in_the_middle_of_a_run_stops_it(project, provider):
    project.sums()
    project.api(provider, max_workers=1)
    lists(provider, {"id": "m", "meta": {"size": 1}})

    def script(call):
        if len(provider.calls) == 4:
            lists(provider, {"id": "m", "meta": {"size": 2}})
            return cut(call)
        return "new" if len(provider.calls) > 4 else None

    provider.script = script
    assert not project.evaluate()
    assert "size as '2'" in project.status()["error"]
    assert not any('"new"' in path.read_text() for path in project.folder.glob("store/models/*/replies/*"))


def test_replicas_with_different_weights_stop_the_run_until_they_are_said_to_be_the_same(project, providers):
    first, second = providers(), providers()
    lists(first, {"id": "m", "root": "/a"})
    lists(second, {"id": "m", "root": "/b"})
    project.sums()
    project.api(first, base_url=[first.url, second.url])
    assert not project.evaluate()
    assert first.paid + second.paid == 0
    follow(project.status()["error"])
    assert project.evaluate()


def test_a_reply_that_names_another_model_stops_the_run_under_a_revision_too(project, provider):
    dataset = project.sums(limit=4)
    project.api(provider, revision="mine")
    assert project.evaluate()
    next(project.folder.glob("store/models/*/served.json")).unlink()  # As evalmake 0.1.0 left it.
    provider.script = lambda call: completion("1") | {"model": "other"}
    dataset["limit"] = 8
    assert not project.evaluate()
    assert "'other'" in project.status()["error"]


def test_models_may_take_turns_on_one_server_and_a_rerun_needs_none(project, provider, capsys):
    project.sums()
    for name in ("a", "b"):
        project.api(provider, name)
        lists(provider, {"id": name, "root": f"/weights/{name}"})
        assert project.evaluate()

    async def down(request):
        return error(502)

    provider.routes["GET /v1/models"] = down
    shutil.rmtree(project.results)
    assert project.evaluate()
    assert provider.paid == 16
    with chdir(project.folder):
        print_table(project.plan.results)
    assert re.search(r"The replies of a, b are from \d{4}-\d\d-\d\d", capsys.readouterr().out)


def test_a_change_of_fingerprint_is_named_beside_the_score_and_can_be_forgotten(project, provider, monkeypatch):
    dataset = project.sums(limit=4)
    project.api(provider)
    provider.script = lambda call: completion("1") | {"system_fingerprint": "fp_old"}
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() - 86400)
        assert project.evaluate()
    assert "fingerprint" not in project.row()["notes"]
    provider.script = lambda call: completion("1") | {"system_fingerprint": "fp_new"}
    dataset["limit"] = 8
    assert project.evaluate()
    assert re.search(r"may blend two models.*fp_old: 4 from .*fp_new: 4 from", project.row()["notes"])
    project.save()
    with chdir(project.folder):
        forget.main(ArgumentParser(), ["eval.yaml", "--model", "m", "--fingerprint", "fp_old", "--yes"])
    assert project.evaluate()
    assert (provider.paid, project.row()["notes"].count("fingerprint")) == (12, 0)


def test_replicas_with_fingerprints_of_their_own_stop_nothing(project, provider):
    project.sums()
    project.api(provider, max_workers=1)
    provider.script = lambda call: completion("1") | {"system_fingerprint": f"fp_{len(provider.calls) % 2}"}
    assert project.evaluate()
    assert "more than one system_fingerprint" in project.row()["notes"]


@pytest.mark.parametrize("move", ["address", "revision", "header", "working folder"])
def test_a_run_offers_one_command_that_keeps_the_replies_of_a_model_that_moved(project, providers, move):
    first, second = providers(), providers()
    project.sums()
    model = project.api(first)
    assert not notices(project)
    assert project.evaluate()
    if move == "working folder":
        (project.folder / "sub").mkdir()
        project.folder = project.folder / "sub"
        project.results = project.folder / "results"
        project.sums(start=1000)
    model |= {
        "address": {"base_url": second.url},
        "revision": {"revision": "v1"},
        "header": {"headers": {"X-Tenant": "a"}},
    }.get(move, {})
    offer = notices(project)
    assert "8 are stored" in offer
    for _ in range(2):
        follow(offer)
    assert not notices(project)
    assert project.evaluate()
    assert (first.paid + second.paid, project.value()) == (8, 0.75)


def test_the_command_checks_a_finished_models_server_and_offers_reuse_before_the_first_request(project, providers):
    first, second = providers(), providers()
    project.sums(count=1)
    project.api(first)
    project.api(first, "moved")
    lists(first, {"id": "m", "root": "/old"}, {"id": "moved"})
    assert project.evaluate()
    lists(first, {"id": "m", "root": "/new"}, {"id": "moved"})
    project.api(second, "moved")
    seen = []
    second.script = lambda call: seen.append(process.screen())
    process = project.start()
    assert process.wait(240) == 1
    assert "now gives its weights as '/new'" in process.screen()
    assert re.search("moved has no stored replies.*evalmake reuse", seen[0], re.DOTALL)


def test_replies_that_were_carried_over_are_checked_against_the_new_server(project, providers):
    first, second = providers(), providers()
    lists(first, {"id": "m", "root": "/old"})
    lists(second, {"id": "m", "root": "/new"})
    project.sums()
    project.api(first)
    assert project.evaluate()
    project.api(second)
    follow(notices(project))
    assert not project.evaluate()
    assert "'/new'" in project.status()["error"]


def test_replies_are_not_carried_to_a_model_that_is_known_to_be_another(project, providers):
    project.sums()
    for root in ("/old", "/new"):
        lists(server := providers(), {"id": "m", "root": root})
        project.api(server)
        offer = notices(project)
        assert project.evaluate()
    with pytest.raises(UserError, match="two models"):
        follow(offer)


BROKEN = {
    "same error text": lambda call: "Error: the model is not loaded.",
    "same text": lambda call: "Our service is warming up, please hold on.",
    "empty": lambda call: "",
    "too long": lambda call: error(400, "too many tokens", code="context_length_exceeded"),
}


@pytest.mark.parametrize(("cause", "shards"), [*zip(BROKEN, [1, 2, 1, 2], strict=True), ("too long", 1)])
def test_a_broken_servers_replies_are_named_and_asked_again_once_it_works(project, provider, cause, shards):
    project.sums(count=12)
    project.api(provider, shards=shards)
    provider.script = BROKEN[cause]
    assert project.evaluate()
    assert re.search(f"every .* {cause}", project.row()["notes"])
    assert project.evaluate()
    assert len(provider.calls) == 12 + shards
    provider.script = lambda call: None
    for _ in range(2):
        assert project.evaluate()
        assert (len(provider.calls), project.value(), project.row()["notes"]) == (24 + shards, 0.75, "")
        shutil.rmtree(project.results)


def test_a_mended_server_is_found_when_the_limit_is_raised_and_after_an_interruption(project, provider):
    dataset = project.sums(limit=4)
    project.api(provider, max_workers=1)
    provider.script = BROKEN["empty"]
    assert project.evaluate()
    provider.script = lambda call: error(401) if len(provider.calls) > 6 else None
    assert not project.evaluate()
    provider.script = lambda call: None
    dataset["limit"] = 8
    assert project.evaluate()
    assert (project.value(), provider.paid) == (0.75, 4 + 8)


@pytest.mark.parametrize(
    "script", [lambda call: "The answer is 5.", lambda call: "" if call.prompt.endswith(("1?", "2?")) else None]
)
def test_a_weak_model_is_not_taken_for_a_broken_server(project, provider, script):
    project.sums(count=12)
    project.api(provider)
    provider.script = script
    for _ in range(2):
        assert project.evaluate()
        shutil.rmtree(project.results)
    assert len(provider.calls) == 12
