import asyncio
import errno
import random
import shutil

import pytest
from provider import error

from evalmake.errors import UserError
from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.records import Request
from evalmake.store.journals import Journals, key_of


def test_an_edited_row_or_a_raised_limit_pays_only_for_new_requests(project, provider):
    dataset, _ = project.sums(count=20, limit=5), project.api(provider)
    project.evaluate()
    dataset["limit"] = 20
    project.evaluate()
    assert provider.paid == 20
    path = project.folder / "sums.jsonl"
    path.write_text(path.read_text().replace("1000 + 3?", "1001 + 2?"))
    assert project.evaluate()
    assert provider.paid == 21


@pytest.mark.parametrize("change", ["prompt", "system", "model", "base_url", "params", "override"])
def test_a_changed_request_is_never_served_old_replies_and_going_back_is_free(project, providers, change):
    first, second = providers(), providers()
    dataset, model = project.sums(), project.api(first)
    project.evaluate()
    first.script = second.script = lambda call: "0"
    project.datasets["sums"] = dataset | {"prompt": {"prompt": "Q: {{ question }}"}, "system": {"system": "Hi"}}.get(
        change, {}
    )
    project.models["m"] = model | {
        "model": {"model": "another"},
        "base_url": {"base_url": second.url},
        "params": {"params": {"temperature": 0.8}},
        "override": {"overrides": {"sums": {"system": "Hi"}}},
    }.get(change, {})
    project.evaluate()
    assert (project.value(), first.paid + second.paid) == (0, 16)
    project.datasets["sums"], project.models["m"] = dataset, model
    project.evaluate()
    assert (project.value(), first.paid + second.paid) == (0.75, 16)


def test_workers_shards_and_names_cost_nothing_to_change(project, provider):
    project.sums(count=40)
    model = project.api(provider, shards=3, max_workers=7)
    provider.script, provider.latency = lambda call: provider.crowd(call, 7), 0.02
    project.evaluate()
    assert provider.peak["m"] == 7
    shards = [[row["id"] for row in project.predictions(shard=shard)] for shard in range(3)]
    assert all(ids and ids == sorted(ids) for ids in shards)
    assert [row["id"] for row in project.scores()] == list(range(40))
    model.update(shards=1, max_workers=2, params={"temperature": 0.0})
    project.models["renamed"] = model
    project.evaluate()
    assert (provider.paid, project.value(model="renamed")) == (40, 0.75)
    assert [path.name for path in project.results.glob("predictions/m/*")] == ["sums_0.jsonl"]


def test_prompts_that_are_much_alike_still_spread_over_the_shards(project, provider):
    project.sums(count=64)
    project.api(provider, shards=2)
    project.evaluate()
    assert 20 < project.status()["total"] < 44


def test_equal_requests_are_paid_once_across_rows_datasets_shards_and_aliases(project, provider):
    rows = [{"question": f"What is 1 + {i % 5}?", "answer": 1} for i in range(20)]
    project.dataset("a", rows)
    project.dataset("b", rows[3:])
    project.models["alias"] = project.api(provider, shards=3)
    provider.latency = 0.05
    assert project.evaluate()
    assert len(provider.calls) == 5


def test_repeats_are_kept_apart_and_more_of_them_add_only_the_new(project, provider):
    dataset, _ = project.sums(count=1, repeats=4), project.api(provider)
    provider.script = lambda call: str(len(provider.calls))
    project.evaluate()
    four = [row["response"] for row in project.predictions()]
    dataset["repeats"] = 8
    project.evaluate()
    assert sorted(four) == list("1234")
    assert [row["response"] for row in project.predictions()][:4] == four
    assert len(provider.calls) == 8
    assert provider.calls[0].body["temperature"] == 1


def test_a_journal_cut_at_any_byte_loses_only_the_lines_that_were_cut(project, provider):
    project.sums(count=12)
    project.api(provider)
    project.evaluate()
    rng = random.Random(0)
    for _ in range(8):
        journal = max(project.folder.glob("store/**/*.jsonl"), key=lambda path: path.stat().st_size)
        whole, paid = journal.read_bytes(), provider.paid
        cut = rng.randrange(len(whole) - 1)
        journal.write_bytes(whole[:cut])
        lost = [
            line for line in whole.splitlines() if line not in whole[:cut] and line.count(b"{") == line.count(b"}") > 0
        ]
        shutil.rmtree(project.results)
        assert project.evaluate()
        assert (provider.paid - paid, project.value()) == (len(lost), 0.75)


def test_a_damaged_prediction_file_is_made_again_and_never_scored(project, provider):
    project.sums()
    project.api(provider)
    project.evaluate()
    path = project.results / "predictions/m/sums_0.jsonl"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:3]))
    project.evaluate()
    assert (len(project.predictions()), project.row()["n"], provider.paid) == (8, "8", 8)


def test_the_next_dataset_starts_before_the_last_one_drains(project, provider):
    project.sums("a")
    project.sums("b")
    project.api(provider, max_workers=2, timeout=10, retries=0)

    async def script(call):
        while "1000 + 0" in call.prompt and project.status("b").get("status") != "done":
            await asyncio.sleep(0.02)

    provider.script = script
    assert project.evaluate()


def test_a_failed_request_is_neither_scored_nor_stored(project, provider):
    project.sums(count=10)
    project.api(provider, retries=2)
    provider.script = lambda call: error(500) if call.prompt.endswith(("+ 1?", "+ 2?")) else None
    assert not project.evaluate()
    assert [project.row()[key] for key in ("value", "status", "failed")] == ["", "incomplete", "2"]
    assert len(provider.calls) == 8 + 2 * 3
    provider.script = lambda call: None
    assert project.evaluate()
    assert (len(provider.calls), project.value()) == (16, 0.7)


def test_keys_of_stored_replies_never_change():
    request = Request(messages=[{"role": "user", "content": "é?"}], params={"top_p": 0.5}, defaults={"temperature": 0})
    assert key_of(request) == "90a354c7776e23e1f4fc688f16b7f1f0"


def test_a_store_from_a_later_version_is_refused(project, provider):
    project.sums()
    project.api(provider)
    (project.folder / "store").mkdir()
    (project.folder / "store/format.json").write_text('{"version": 99}')
    with pytest.raises(UserError, match="upgrade"):
        project.evaluate()


def test_a_store_of_format_1_opens_whole(project):
    journal = project.folder / "store/models/7e43eb5733b651c78569c2371745b90c/replies/1-old.jsonl"
    journal.parent.mkdir(parents=True)
    (project.folder / "store/format.json").write_text('{"version":1}')
    journal.write_text(
        '{"key":"a3d21e78d0b8d579e5fc76a35c74d820",'
        '"time":1798888888,"dataset":"sums","reply":{"text":"1000","reasoning":"hm",'
        '"outcome":"truncated","usage":{"input_tokens":3,"seconds":0.5},"model":"m","settings":{"temperature":0}}}\n'
    )
    project.sums(count=1)
    project.models["m"] = {"base_url": "http://127.0.0.1:9/v1", "model": "m", "api_key_env": "SO_THAT_NOTHING_IS_SENT"}
    assert project.evaluate()
    assert (project.value(), project.row()["truncated"], project.predictions()[0]["usage"]["input_tokens"]) == (
        1,
        "1",
        3,
    )


def test_nothing_more_is_sent_once_a_reply_cannot_be_stored(project, provider, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    sent, post = [], ReplicaPool.post
    monkeypatch.setattr(ReplicaPool, "post", lambda *arguments: sent.append(arguments) or post(*arguments))
    monkeypatch.setattr(Journals, "add", full)
    project.sums()
    project.api(provider, max_workers=1)
    with pytest.raises(ExceptionGroup):
        project.evaluate()
    assert len(sent) == 1
    assert "No space left on device" in project.status()["error"]


def test_a_new_scorer_checks_the_kept_samples_and_gets_their_rows_if_it_needs_them(project, provider):
    rows = [{"question": "What is 1 + 1?", "answer": "2"}, {"question": "What is 1 + 2?", "answer": "a few"}]
    dataset, _ = project.dataset("d", rows), project.api(provider)
    assert project.evaluate()
    kept = project.plan.results.samples("d")
    before, dataset["scorer"] = (project.folder / kept).stat().st_ino, "contains"
    assert project.evaluate()
    assert (project.value("d"), (project.folder / kept).stat().st_ino) == (0.5, before)
    dataset["scorer"] = "number"
    for _ in range(2):
        with pytest.raises(UserError, match=r"datasets.d: .*row 2: id 1: the target 'a few' is not a number"):
            project.evaluate()
    (project.folder / "mine.py").write_text("def long(row):\n    return len(row['answer'])\n")
    dataset["scorer"] = "mine.py:long"
    assert project.evaluate()
    assert (project.value("d"), provider.paid) == (3, 2)
