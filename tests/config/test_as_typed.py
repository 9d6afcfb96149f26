"""A config means what its author typed, or is refused with the cause."""

import os
import random

import pytest
import yaml

from evalmake.config.settings import results_folder
from evalmake.config.yaml_file import parse_yaml
from evalmake.errors import UserError
from evalmake.plan.parse import parse_config


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r'prompt: "Put it in \boxed{}"', r"the backslash in \boxed makes a control character. Write \\boxed"),
        (r'prompt: "Find \alpha"', r"the backslash in \alpha"),
        (r'prompt: "Find \Pi"', r"the backslash in \Pi"),
        (r'turns: ["2 \times 3"]', r"the backslash in \times"),
        (r'prompt: "Find \sqrt{2}"', "a backslash starts an escape"),
        (r'path: "C:\Users\me"', "a backslash starts an escape"),
        (r"params: {stop: ['\n\n']}", "a line break only within double quotes"),
        ("params: {max_tokens:100}", "write 'max_tokens: ' with a colon and then a space"),
        ("params: {max_tokens=100}", "write 'max_tokens: ' with a colon and then a space"),
        ("params: {temperature: 0,7, max_tokens: 4,096}", "the comma before '7'"),
        ("params: {max_tokens: 4,096}", "the comma before '096'"),
        ("params:\n  top_k: 1,000", "line 2: 1,000 has a comma"),
        ("params: {enable_thinking: no}", "Write true or false"),
        ("d: {system: Be brief, please}", "a comma ends a value"),
        ("prompt: solve problem #1 {{ q }}", "YAML takes the # for the start of a comment"),
        ("prompt: Solve {{ q }} as in example #2", "YAML takes the # for"),
        ("é: Café\nsystem: Give the # of legs", "line 2: YAML takes the # for"),
        ("target: “{{ answer }}”", "curly quotes"),
        ("target: {{ a }} or {{ b }}", "put quotes around a value that starts with {{"),
        ("prompt: Question: {{ q }}", "Put quotes around a value that holds ': '"),
        ("models:\n\tm: 1", "line 2: it is indented with a tab"),
        ("models:\n  m:\n    a: 1\n\tb: 2", "line 4: it is indented with a tab"),
        ("models:\n\xa0\xa0m: 1", "line 2: it holds a no-break space"),
        ("a: 1\nlimit:\xa05\nb: 2", "line 2: it holds a no-break space"),
        ("params:\n  seed:\xa05", "line 2: it holds a no-break space"),
        ("params: {a: 1,\xa0b: 2}", "no-break space"),
        ("model: gpt\u200b", "zero width space"),
        ("a: 1\nlimit:5\nb: 2", "line 2: could not find expected ':'. Put a space after the key's colon"),
        ("```yaml\na: 1\n```", "Markdown code block"),
        ("a: 1\nb: \x08", "line 2: it holds the control character U+0008"),
    ],
)
def test_a_slip_in_yaml_is_refused_with_its_cause(text, message):
    with pytest.raises(UserError) as error:
        parse_yaml(text.encode(), "c.yaml")
    assert message in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        r"""{a: "\\boxed{}\nequal\tto", b: '\boxed{}', stop: ["\n\n"]}""",
        "a: |\n  \\frac #1\n  \tQuestion\xa0: 1,5\n",
        "a: {temperature: null, seed: , pass_at: [1,10]}",
        "a: gpt-4 #old\nb: Be brief. # new\nc: Be brief  # two spaces\nlimit: 5 #100\nserve: vllm serve x # big",
        "a: Quel âge\xa0? Dis “dix” ou non",
        "a: &a {x: 1}\nb: {<<: *a, y: 2}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_that_means_what_it_says_is_read(text, encoding):
    assert parse_yaml(text.replace("\n", "\r\n").encode(encoding), "c.yaml") == yaml.safe_load(text)


def test_text_that_a_program_saved_as_yaml_is_read_back():
    rng = random.Random(0)
    for _ in range(300):
        pieces = rng.choices(["\\boxed", "\\", " #1", ", ", ": ", "\n", "\t", "{", "é", "😀", '"', "'"], k=6)
        config = {"prompt": "x" + "".join(pieces)}
        text = yaml.safe_dump(config, allow_unicode=rng.random() < 0.5, default_flow_style=rng.random() < 0.5)
        assert parse_yaml(text.encode(), "c.yaml") == config


def test_variables_are_filled_in_every_path(project, provider, monkeypatch):
    team = project.folder / "team"
    team.mkdir()
    monkeypatch.setenv("TEAM", str(team))
    (team / "tidy.py").write_text("def tidy(row):\n    return row\n")
    project.write("team/a.jsonl", [{"question": "What is 1 + 1?", "answer": 2}])
    project.write("team/replies.json", [{"dataset": "d", "id": 0, "response": "2"}])
    project.dataset("d", [], path="${TEAM}/*.jsonl", row="${TEAM}/tidy.py:tidy")
    project.api(provider)
    project.models["replayed"] = {"replay": "${TEAM}/replies.json"}
    project.config.update(store_dir="${TEAM}/store", results_dir="${TEAM}/results")
    assert project.evaluate()
    assert list(team.glob("store/models/*/replies/*"))
    assert (results_folder(project.config) / "summary.csv").exists()
    assert not list(project.folder.glob("$*"))
    project.save()
    assert f"No run has started in {team}" in project.evalmake("status", "eval.yaml", code=1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"store_dir": "${NO_SUCH_TEAM}/store"}, "store_dir: the environment variable NO_SUCH_TEAM is not set"),
        ({"store_dir": "$TEAM/store"}, "write a variable as ${TEAM}"),
        ({"results_dir": "%TEAM%/results"}, "write a variable as ${TEAM}"),
        ({"store_dir": "sums.jsonl/store"}, "sums.jsonl is a file"),
        ({"watch": "log_interval:5"}, "Write 'log_interval: ' with a colon and then a space"),
        ({"models": [{"headers": {"Authorization": "sk-1"}}]}, "expected keys and values, got a list."),
    ],
)
def test_a_setting_that_cannot_mean_what_was_typed_is_refused(project, provider, keys, message):
    project.api(provider)
    project.sums()
    project.config.update(keys)
    with pytest.raises(UserError) as error:
        project.evaluate()
    assert message in str(error.value)


def test_check_shows_accents_under_an_ascii_locale(project):
    project.dataset("d", [{"question": "Café?", "answer": "é"}])
    project.replay("d", ["é"])
    ascii_locale = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"Caf\xe9?" in project.run("check", "eval.yaml", command=["evalmake"], env=ascii_locale)


def test_a_datasets_parameter_that_a_local_model_lacks_is_refused_with_the_config(project):
    (project.folder / "weights").mkdir()
    (project.folder / "weights/config.json").write_text("{}")
    project.models["m"] = {"local": "weights"}
    project.sums(params={"logit_bias": {"5": 1}})
    with pytest.raises(UserError, match=r"datasets\.sums\.params\.logit_bias: unknown key.*models\.m cannot take it"):
        parse_config(project.config, project.folder)
    project.models["m"]["params"] = {"logit_bias": None}
    assert parse_config(project.config, project.folder).pairs() == [("m", "sums")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nsystem: &mut self", "line 2: YAML takes '&mut' for an anchor"),
        ("stop: [&end]", "YAML takes '&end' for an anchor"),
        ("system: !important Be brief", "for a tag"),
        ("system: ! Be brief", "for a tag"),
        ("system: *Always* be brief", "an alias"),
        ("stop: ####", "YAML takes the # for"),
        ("stop:\n  - ###\n  - END", "YAML takes the # for"),
        ("system: # Role", "YAML takes the # for"),
        ("system: Use #hashtags", "YAML takes the # for"),
    ],
)
def test_text_that_yaml_would_drop_from_a_config_is_refused(text, message):
    with pytest.raises(UserError, match=message):
        parse_yaml(text.encode(), "c.yaml")


def test_anchors_and_tags_that_drop_no_text_are_read():
    text = "a: &url x\nb: *url\nc: &spare {x: 1}\nd: &other\n  - 1\ne: !!str 5\nstop: # two\n  - x"
    assert parse_yaml(text.encode(), "c.yaml") == yaml.safe_load(text)
