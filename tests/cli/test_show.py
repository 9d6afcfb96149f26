import json
import re
import subprocess
import unicodedata
from argparse import ArgumentParser
from contextlib import chdir

import pytest
from project import BIN, Project
from provider import error

from evalmake.cli import show as command
from evalmake.errors import UserError

CONTROLS = "".join(map(chr, [*range(32), *range(127, 160), *range(0x202A, 0x202F), *range(0x2066, 0x206A), 0x200F]))
HOSTILE = f"\x1b]0;title\x07{CONTROLS}\n== b on sums, id 9\nThe answer is 3."


@pytest.fixture
def show(capsys):
    def show(project, *words):
        capsys.readouterr()
        with chdir(project.folder):
            command.main(ArgumentParser(), list(words))
        return capsys.readouterr()

    return show


@pytest.fixture
def found(show):
    def found(project, *words):
        return [json.loads(line) for line in show(project, "--json", *words).out.splitlines()]

    return found


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("show"))
    rows = [{"question": f"Say {i}.", "answer": i, "kind": "odd" if i % 2 else "even"} for i in range(4)]
    project.dataset("sums", rows, scorer="number", subset="{{ kind }}")
    project.dataset("secret", [{"question": "Classified?", "answer": 7}], scorer="number", private=True)
    project.dataset("poems", [{"question": "A poem.", "answer": "roses are red"}], scorer="chrf")
    for model, replies in {"a": ["0", "It is 5.", "No idea", HOSTILE], "b": ["0", "1", "2", "4"]}.items():
        rows = [{"dataset": "sums", "id": i, "response": reply} for i, reply in enumerate(replies)]
        rows += [{"dataset": name, "id": 0, "response": "8 roses"} for name in ("secret", "poems")]
        project.models[model] = {"replay": project.write(f"{model}.jsonl", rows)}
    assert project.evaluate()
    return project


def test_a_sample_is_shown_with_its_prompt_reply_answer_and_target(finished, show):
    assert show(finished, "--model", "a", "--dataset", "sums", "--id", "1").out.splitlines() == [
        "== a on sums, id 1, subset odd, accuracy 0",
        "prompt     Say 1.",
        "reply      It is 5.",
        "answer     5",
        "target     1",
        "",
    ]


@pytest.mark.parametrize(
    "words, expected",
    [
        ("", "a0 a1 a2 a3 b0 b1 b2 b3"),
        ("--wrong", "a1 a2 b3"),
        ("--wrong --model b", "b3"),
        ("--wrong --subset odd", "a1 b3"),
        ("--wrong --limit 2", "a1 a2"),
        ("--outcome no_answer", "a2"),
        ("--id 0 --id 3", "a0 a3 b0 b3"),
        ("--id 0 --wrong", ""),
    ],
)
def test_filters_combine(finished, found, words, expected):
    rows = found(finished, "--dataset", "sums", *words.split())
    assert [f"{row['model']}{row['id']}" for row in rows] == expected.split()


@pytest.mark.parametrize(
    "words, message",
    [
        ("--model c", "--model: there is no 'c'. Choose from: a, b."),
        ("--dataset sum", "Did you mean 'sums'?"),
        ("--subset od", "Did you mean 'odd'?"),
        ("--outcome noanswer", "Did you mean 'no_answer'?"),
        ("--id 77", "no question has the id '77'"),
        ("--limit 0", "1 or more"),
        ("elsewhere", "holds no summary"),
        ("--dataset poems --wrong", "chrf on poems does not say whether a sample is right or wrong"),
        ("--dataset secret", "secret is private. Add --private"),
    ],
)
def test_a_mistake_gets_a_clear_error(finished, show, words, message):
    with pytest.raises(UserError) as raised:
        show(finished, *words.split())
    assert message in str(raised.value)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_a_private_dataset_is_shown_only_on_request(finished, show, form):
    out, err = show(finished, *form)
    assert "Classified" not in out + err
    assert err.count("secret is private") == 1
    assert "Classified" in show(finished, "--private", *form).out


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_control_characters_never_reach_the_terminal(finished, show, form):
    out = show(finished, "--model", "a", "--id", "3", *form).out
    assert {char for char in out if unicodedata.category(char) in ("Cc", "Cf")} == {"\n"}
    assert "\\u001b]0;title" in out
    assert "\n== b" not in out


def test_json_holds_the_exact_reply(finished, found):
    [row] = found(finished, "--model", "a", "--id", "3")
    assert (row["response"], row["answer"], row["target"], row["scores"]) == (HOSTILE, "3", "3", {"accuracy": 1})


def test_a_failed_request_is_not_wrong(project, provider, show, found):
    provider.script = lambda call: error(500, "the disk is on fire") if "+ 1?" in call.prompt else None
    project.api(provider, retries=0)
    project.sums(tolerate_failures=0.2)
    assert project.evaluate()
    assert [row["id"] for row in found(project, "--wrong")] == [0, 4]
    out = show(project, "--outcome", "failed").out
    assert out.startswith("== m on sums, id 1, failed\n")
    assert "the disk is on fire" in out


def test_each_reply_meets_its_own_score_with_shards_repeats_and_variants(project, provider, found):
    project.api(provider, shards=3, params={"temperature": 1})
    dataset = project.sums(repeats=2, primary="pass@2")
    dataset["prompts"] = {"terse": dataset.pop("prompt"), "polite": "Please: {{ question }}"}
    assert project.evaluate()
    assert len(found(project, "--model", "m")) == 32
    rows = found(project, "--model", "m/polite", "--wrong")
    assert [(row["id"], row["repeat"]) for row in rows] == [(0, 0), (0, 1), (4, 0), (4, 1)]
    for row in rows:
        assert f"Please: What is 1000 + {row['id']}?" in str(row["prompt"])
        assert row["response"] == f"The answer is {row['answer']}."


def test_an_incomplete_dataset_is_left_out_and_named(project, show):
    project.sums(count=2)
    project.replay("sums", ["1", "2"], name="whole")
    project.replay("sums", ["1"], name="part")
    assert not project.evaluate()
    out, err = show(project, "--wrong")
    assert out.count("== whole") == out.count("== ") == 2
    assert "part on sums is incomplete" in err


def test_new_replies_are_never_shown_with_old_scores(project, show):
    project.sums(count=1)
    project.replay("sums", ["1"])
    assert project.evaluate()
    old_summary = (project.results / "summary.json").read_bytes()
    project.replay("sums", ["2"])
    assert project.evaluate()
    (project.results / "summary.json").write_bytes(old_summary)
    with pytest.raises(UserError, match="have changed since the summary"):
        show(project)


def test_a_reader_that_leaves_early_causes_no_error(project):
    project.sums(count=100)
    project.replay("sums", ["word " * 1000] * 100)
    assert project.evaluate()
    pipeline = f"set -o pipefail; '{BIN}/evalmake' show | head -1"
    done = subprocess.run(["bash", "-c", pipeline], cwd=project.folder, capture_output=True, text=True)
    assert (done.returncode, done.stdout[:12], done.stderr) == (0, "== m on sums", "")


def test_choices_stay_with_their_questions_when_a_dataset_stopped_early(project, provider, show, found):
    def echo(call):
        tokens = [*re.findall(r"\s*\S+", call.prompt), " next"]
        logprobs = [None, *(-2.0 if "no" in token else -0.25 for token in tokens[1:])]
        return {"choices": [{"logprobs": {"tokens": tokens, "token_logprobs": logprobs}}]}

    provider.script = echo
    project.api(provider, max_workers=2)
    rows = [{"question": f"Q{n}?", "options": [f"yes{n}", f"no{n}"], "answer": "B"} for n in range(200)]
    project.dataset("quiz", rows, choices="options", method="loglikelihood", until={"width": 0.5})
    assert project.evaluate()
    wrong = found(project, "--wrong")
    assert len(wrong) == int(project.row("quiz")["n"]) < 200
    assert all(row["choices"] == rows[row["id"]]["options"] for row in wrong)
    last = wrong[-1]["id"]
    assert f"logprob    -0.250  A. yes{last}\nlogprob    -2.000  B. no{last}\n" in show(project, "--id", str(last)).out
