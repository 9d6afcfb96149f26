import inspect
import json
import os
import random
import shutil
import signal
import textwrap
from argparse import ArgumentParser
from contextlib import chdir

import pytest
from anthropic_server import AnthropicServer, text
from project import ROOT, Project
from provider import completion, error

from evalmake import UserError
from evalmake.cli import check, forget
from evalmake.workers import live

BANK = '''
import sqlite3

def note(word):
    with open("ran.log", "a") as log:
        print(word, file=log)

class Bank:
    def __init__(self, row):
        note("open")
        self._row = row
        self._db = sqlite3.connect(":memory:")  # It may be used on one thread only.
        self._db.execute("CREATE TABLE paid (amount)")

    def deposit(self, amount: int):
        """Add money."""
        note("deposit")
        self._row.setdefault("seen", []).append(amount)
        self._db.execute("INSERT INTO paid VALUES (?)", [amount])
        return len(self._row["seen"])

    def state(self):
        return {"balance": self._db.execute("SELECT total(amount) FROM paid").fetchone()[0]}

    def close(self):
        note("close")
'''


def has_the_total(state, row):
    return state["balance"] == row["total"]


@pytest.fixture(autouse=True)
def scorer_in_a_thread(tmp_path, monkeypatch):
    """As in a notebook. The scorer is not the subject here, and would take two processes in each run."""
    monkeypatch.setitem(live.FUNCTIONS, str(tmp_path / "score.py"), {"check": has_the_total})


def calling(*calls):
    made = [{"id": f"c{i}", "function": {"name": name, "arguments": text}} for i, (name, text) in enumerate(calls)]
    return completion(None, "tool_calls", tool_calls=made)


def depositor(call):
    """Makes three deposits. The model `careless` makes two."""
    messages = call.body["messages"]
    amount = int(next(message for message in messages if message["role"] == "user")["content"].split()[1])
    if sum(message["role"] == "tool" for message in messages) < (2 if call.body["model"] == "careless" else 3):
        return calling(("deposit", json.dumps({"amount": amount})))
    return f"Paid {amount}."


def bank(project, provider, count=2, change="", **keys):
    """`change` is the body of a subclass."""
    subclass = f"class Mine(Bank):\n{textwrap.indent(textwrap.dedent(change or 'pass'), '    ')}\n"
    (project.folder / "bank.py").write_text(BANK + subclass)
    (project.folder / "score.py").write_text(inspect.getsource(has_the_total) + "check = has_the_total")
    rows = [{"question": f"Deposit {n} three times.", "total": 3 * n} for n in range(1, count + 1)]
    project.dataset("d", rows, **{"target": None, "environment": "bank.py:Mine", "scorer": "score.py:check", **keys})
    project.api(provider, retries=0)
    provider.script = depositor


def ran(project):
    """What the environment has done since the last look."""
    log = project.folder / "ran.log"
    words = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return words


def command(project, module, *words):
    project.save()
    with chdir(project.folder):
        assert not module.main(ArgumentParser(), ["eval.yaml", *words])


def failing_at(length, script=depositor):
    return lambda call: error(500) if len(call.body["messages"]) == length else script(call)


def test_each_model_sample_and_repeat_has_a_state_of_its_own(project, provider):
    bank(project, provider, count=3, repeats=2)
    project.api(provider, "careless")
    assert project.evaluate()
    assert (project.value("d"), project.value("d", "careless")) == (1, 0)
    first = project.predictions("d")[0]
    assert first["episode"] == {
        "state": {"balance": 3},
        "steps": 4,
        "tool_errors": 0,
        "cost": None,
        "ended_by": "agent",
        "user_usage": {},
        "diverged": False,
    }
    for prediction in project.predictions("d"):
        assert [message["content"] for message in prediction["prompt"] if message["role"] == "tool"] == ["1", "2", "3"]
    [tool] = provider.calls[0].body["tools"]
    assert (tool["function"]["description"], tool["function"]["parameters"]["required"]) == ("Add money.", ["amount"])
    assert ran(project).count("close") == 12


def test_a_finished_episode_is_never_run_again_even_if_its_tools_are_random(project, provider):
    bank(
        project,
        provider,
        change="def deposit(self, amount: int): return super().deposit(amount), id(object()), id(self)",
    )
    assert project.evaluate()
    assert ran(project)
    (project.folder / "other.py").write_text("def balance(state):\n    return state['balance']\n")
    project.datasets["d"]["scorer"] = "other.py:balance"
    assert project.evaluate()
    shutil.rmtree(project.results)
    assert project.evaluate()
    assert (project.value("d"), ran(project), len(provider.calls)) == (4.5, [], 8)


def test_editing_a_file_that_the_environment_reads_runs_it_again_for_free(project, provider):
    bank(project, provider, change="def state(self): return {'balance': int(open('seed.txt').read())}")
    for balance, accuracy in ((3, 0.5), (4, 0), (6, 0.5)):
        (project.folder / "seed.txt").write_text(str(balance))
        assert project.evaluate()
        assert (project.value("d"), project.predictions("d")[0]["episode"]["state"]) == (accuracy, {"balance": balance})
    assert len(provider.calls) == 8


@pytest.mark.parametrize(
    "balance", ["3 * len(list(Path('docs').glob('*.txt')))", "3 * Path('docs/a.txt').exists()", "self._optional()"]
)
def test_adding_a_file_that_the_environment_looked_for_runs_it_again(project, provider, balance):
    change = f"""
        def _optional(self):
            try:
                return int(open("docs/a.txt").read())
            except FileNotFoundError:
                return 0

        def state(self):
            from pathlib import Path
            return {{"balance": {balance}}}
    """
    bank(project, provider, count=1, change=change)
    (project.folder / "docs").mkdir()
    assert project.evaluate() and project.value("d") == 0
    (project.folder / "docs/a.txt").write_text("3")
    assert project.evaluate() and project.value("d") == 1
    assert len(provider.calls) == 4


def test_what_a_later_episode_writes_does_not_run_the_episodes_again(project, provider):
    change = """
        import tempfile
        _scratch = tempfile.TemporaryDirectory()

        def state(self):
            import os
            os.listdir("out"), os.listdir(self._scratch.name), os.path.exists("out/last.txt")
            list(os.walk("."))  # This lists the store and the results too.
            return super().state()

        def deposit(self, amount: int):
            import os, time
            if amount == 2:
                while os.system("grep -q close ran.log"):
                    time.sleep(0.01)
                time.sleep(0.1)
                open("out/last.txt", "w").close()
            return super().deposit(amount)
    """
    bank(project, provider, change=change)
    (project.folder / "out").mkdir()
    assert project.evaluate() and ran(project)
    shutil.rmtree(project.results)
    assert project.evaluate() and not ran(project)


def test_a_tool_that_answers_otherwise_on_resuming_is_followed_and_counted(project, provider, monkeypatch):
    change = """
        def deposit(self, amount: int):
            import os
            count = super().deposit(amount)
            return os.environ["DAY"] if (amount, count) == (1, 2) else count
    """
    bank(project, provider, change=change)
    monkeypatch.setenv("DAY", "Monday")
    provider.script = failing_at(7)
    assert not project.evaluate()
    monkeypatch.setenv("DAY", "Tuesday")
    provider.script = depositor
    for _ in range(2):
        assert project.evaluate()
        assert [row["episode"]["diverged"] for row in project.predictions("d")] == [True, False]
        assert (project.value("d"), provider.paid, project.status("d")["meter"]["replies"]) == (1, 9, 8)
        assert "in 1 resumed episodes" in project.row("d")["notes"]
        shutil.rmtree(project.results)


def test_check_and_forget_run_no_tool(project, provider, capsys):
    bank(project, provider)
    command(project, check)
    assert ran(project) == []
    provider.script = failing_at(5)
    assert not project.evaluate()
    ran(project)
    capsys.readouterr()
    command(project, check)
    assert ["m", "d", "4", "2"] in [line.split()[:4] for line in capsys.readouterr().out.splitlines()]
    command(project, forget, "--model", "m", "--dataset", "d", "--yes")
    assert "Forgot 4 replies" in capsys.readouterr().out
    assert ran(project) == []
    provider.script = depositor
    assert project.evaluate()
    assert (project.value("d"), provider.paid) == (1, 12)


def test_a_forgotten_reply_that_comes_back_different_is_not_scored_on_the_old_state(project, provider):
    bank(project, provider, count=1)
    provider.script = lambda call: completion("I", "length") if len(call.body["messages"]) == 5 else depositor(call)
    assert project.evaluate()
    command(project, forget, "--model", "m", "--outcome", "truncated", "--yes")
    provider.script = depositor
    assert project.evaluate()
    assert (project.value("d"), provider.paid, project.status("d")["meter"]["replies"]) == (1, 5, 4)


def test_a_bad_call_is_told_to_the_model(project, provider):
    bank(project, provider, count=1, scorer=["score.py:check", "episode"])
    bad = [("state", "{}"), ("close", "{}"), ("__init__", "{}"), ("deposit", "{oops"), ("deposit", '{"amount": "x"}')]
    provider.script = lambda call: "Done." if call.body["messages"][1:] else calling(*bad, ("deposit", '{"amount": 3}'))
    assert project.evaluate()
    results = [message["content"] for message in provider.calls[1].body["messages"][2:]]
    assert [text.startswith("Error: ") for text in results] == [True] * 5 + [False]
    assert project.scores("d")[0]["scores"] == {"accuracy": 1, "steps": 2, "tool_errors": 5}


@pytest.mark.parametrize(
    ("change", "messages"),
    [
        (
            "def __init__(self, row): 1 / (row['total'] - 3); super().__init__(row)\n"
            "def state(self): return object() if self._row['total'] == 6 else super().state()",
            ["Mine(row) failed", "what JSON can hold"],
        ),
        ("def deposit(self, amount: int): import os; amount == 1 and os._exit(3); super().deposit(amount)", ["code 3"]),
    ],
    ids=["exception", "crash"],
)
def test_a_broken_environment_fails_its_own_episode_alone(project, provider, change, messages):
    bank(project, provider, count=len(messages) + 1, change=change, tolerate_failures=0.7)
    assert project.evaluate()
    assert [row["outcome"] for row in project.scores("d")] == ["failed"] * len(messages) + ["ok"]
    for message, prediction in zip(messages, project.predictions("d"), strict=False):
        assert message in prediction["error"]
    assert project.value("d") == 1


@pytest.mark.parametrize("limit", [{"max_steps": 3}, {"max_episode_tokens": 45}, {"max_episode_cost": 40e-6}])
def test_an_episode_that_reaches_a_limit_is_truncated_and_gets_no_credit(project, provider, limit):
    scorers = ["score.py:check", {"name": "episode", "measures": ["steps", "tool_errors", "tokens", "cost"]}]
    bank(project, provider, count=1, scorer=scorers, **limit)
    project.models["m"]["price"] = {"input": 1, "output": 1}
    assert project.evaluate()
    [row], [prediction] = project.scores("d"), project.predictions("d")
    assert (row["outcome"], prediction["episode"]["ended_by"]) == ("truncated", *limit)
    assert row["scores"] == pytest.approx({"accuracy": 0, "steps": 3, "tool_errors": 0, "tokens": 45, "cost": 45e-6})


def test_an_environment_can_bring_its_own_tools_and_prompt_hear_the_agent_and_end_the_episode(project, provider):
    change = """
        heard = ""
        def __tools__(self): return [{"type": "function", "function": {"name": "pay", "parameters": {}}}]
        def __call_tool__(self, name, arguments): return self.deposit(arguments["n"])
        def __system__(self): return "Policy."
        def __hear__(self, text): self.heard = text; return "Yes."
        def __done__(self): return "seen" in self._row
        def state(self): return super().state() | {"heard": self.heard}
    """
    bank(project, provider, count=1, change=change, system="Be kind.")
    provider.script = lambda call: calling(("pay", '{"n": 3}')) if call.prompt == "Yes." else "Sure?"
    assert project.evaluate()
    body = provider.calls[0].body
    assert (body["messages"][0]["content"], body["tools"][0]["function"]["name"]) == ("Policy.\n\nBe kind.", "pay")
    episode = project.predictions("d")[0]["episode"]
    assert (episode["ended_by"], episode["state"]["heard"], len(provider.calls)) == ("environment", "Sure?", 2)
    assert (project.scores("d")[0]["outcome"], project.value("d")) == ("ok", 1)


def with_customer(call):
    """The customer asks for a deposit, and leaves when told that it is paid."""
    if call.body["model"] != "customer":
        return depositor(call)
    return "Thanks! ###STOP###" if call.prompt.startswith("Paid") else call.body["messages"][0]["content"]


def add_customer(project, provider):
    project.datasets["d"] |= {"prompt": "How can I help?", "user": {"brief": "{{ question }}", "opens": True}}
    price = {"input": 1e5, "output": 0}
    project.config["judges"] = {"customer": {"base_url": provider.url, "model": "customer", "price": price}}
    provider.script = with_customer


def test_a_simulated_users_replies_are_stored_and_priced_and_the_agent_never_sees_the_brief(project, provider):
    bank(project, provider, count=4)
    add_customer(project, provider)
    project.models["m"]["shards"] = 2
    for _ in range(2):
        assert project.evaluate()
        assert (project.value("d"), provider.paid) == (1, 4 * 6)
        assert [float(row["cost"]) for row in project.table("usage.csv") if row["judge"] == "customer"] == [8]
        transcript = project.predictions("d")[0]["prompt"]
        assert [message["role"] for message in transcript] == ["user", *["assistant", "tool"] * 3, "assistant", "user"]
        shutil.rmtree(project.results)
    assert not [call for call in provider.calls if call.body["model"] == "customer" and "tools" in call.body]


@pytest.mark.parametrize("api", ["anthropic", "responses"])
def test_episodes_run_over_other_apis(project, provider, api):
    def anthropic(body):
        if len(body["messages"]) > 1:
            return [text("Paid.")]
        call = {"type": "tool_use", "id": "c", "name": "deposit", "input": {"amount": 3}}
        return {"content": [call], "stop_reason": "tool_use"}

    def responses(call):
        if call.body["input"][-1].get("type") == "function_call_output":
            return {"output": [{"type": "message", "content": [{"type": "output_text", "text": "Paid."}]}]}
        return {"output": [{"type": "function_call", "call_id": "c", "name": "deposit", "arguments": '{"amount": 3}'}]}

    bank(project, provider, count=1)
    server = AnthropicServer(provider) if api == "anthropic" else provider
    server.script = anthropic if api == "anthropic" else responses
    project.api(server, api=api, retries=0)
    assert project.evaluate()
    assert (project.value("d"), project.predictions("d")[0]["response"]) == (1, "Paid.")


def test_replays_can_take_both_seats_and_repeats_give_pass_hat_k(project, provider):
    bank(project, provider, count=1, repeats=4, pass_at=[1, 2, 4], user={"brief": "Be a customer."})
    agent, customer = [], []
    for repeat, amount in enumerate([3, 3, 3, 2]):
        calls = [{"name": "deposit", "arguments": {"amount": amount}}]
        replies = [{"response": "Sure?"}, {"tool_calls": calls}, {"response": "Paid."}]
        agent += [{"id": 0, "repeat": repeat, "turn": turn, **reply} for turn, reply in enumerate(replies)]
        texts = enumerate(["Yes.", "###STOP###"])
        customer += [{"id": 0, "repeat": repeat, "turn": turn, "response": text} for turn, text in texts]
    project.replay("d", agent)
    project.replay("d", customer, "customer")
    project.config["judges"] = {"customer": project.models.pop("customer")}
    assert project.evaluate()
    values = {row["metric"]: float(row["value"]) for row in project.table()}
    assert [values[name] for name in ("pass^1", "pass^2", "pass^4", "pass@2")] == [0.75, 0.5, 0, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"environment": "bank.py:note"}, "must be a class"),
        ({"environment": "bank.py:Bnak"}, "Bank"),
        ({"environment": {"class": "bank.py:Bank", "arguments": {"size": 1}}}, "size"),
        ({"functions": ["bank.py:note"]}, "Remove `functions`"),
        ({"user": {"brief": "Hi"}}, "put one model under `judges:`"),
        ({"max_episode_cost": 1}, "needs a `price`"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_spent(project, provider, keys, message):
    bank(project, provider, **keys)
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert not provider.calls


LEDGER = """
from collections import Counter
paid = Counter()
def deposit(amount: int):
    paid[amount] += amount
    return paid[amount]
"""
IN_PROCESS = """
import pathlib, sys
from evalmake.plan.parse import load_config
from evalmake.plan.plan import make_plan
from evalmake.stages.in_process import run_in_process
sys.exit(not run_in_process(make_plan(load_config(pathlib.Path("eval.yaml")))))
"""


@pytest.mark.parametrize("tools", ["environment", "functions"])
def test_runs_killed_at_random_steps_score_as_an_undisturbed_run_and_repeat_only_requests_in_flight(
    tmp_path, providers, tools
):
    def script(call):
        if tools == "environment":
            return with_customer(call)
        return call.prompt if len(call.body["messages"]) == 7 else depositor(call)

    def set_up(name):
        (tmp_path / name).mkdir()
        project, provider = Project(tmp_path / name), providers()
        bank(project, provider, count=4)
        project.models["m"]["max_workers"] = 2
        if tools == "environment":
            add_customer(project, provider)
            project.config["judges"]["customer"]["max_workers"] = 1
        else:
            (project.folder / "ledger.py").write_text(LEDGER)
            functions = {"environment": None, "functions": ["ledger.py:deposit"]}
            project.datasets["d"] |= functions | {"target": "{{ total }}", "scorer": "number"}
        provider.script = script
        return project, provider

    calm, calm_provider = set_up("calm")
    assert calm.evaluate()
    project, provider = set_up("killed")
    rng = random.Random(17)
    kills = 3
    running = []

    def killing(call):
        if running and len(provider.calls) >= kill_at:
            os.killpg(running.pop().pid, signal.SIGKILL)
        return script(call)

    provider.script = killing
    try:
        for _ in range(kills):
            kill_at = len(provider.calls) + rng.randint(2, 5)
            process = project.start(command=("python", "-c", IN_PROCESS))
            running.append(process)
            assert process.wait(90) == -signal.SIGKILL, process.screen()
    finally:
        project.close()
    assert project.evaluate()
    assert project.value("d") == 1
    assert project.scores("d") == calm.scores("d")
    assert provider.served.keys() == calm_provider.served.keys()
    most_in_flight = 3 if tools == "environment" else 2
    assert len(provider.calls) - len(calm_provider.calls) <= kills * most_in_flight


def test_the_shop_example_catches_an_agent_that_claims_more_than_it_did(project):
    shutil.copytree(ROOT / "examples/shop", project.folder / "shop", ignore=shutil.ignore_patterns("results", "store"))
    project.run(command=("evalmake", "run", "shop/eval.yaml"))
    assert [row["scores"]["accuracy"] for row in project.scores("shop", "recorded")] == [1, 1, 1, 1, 1, 0]
    assert project.value("shop", "recorded", "tool_errors") == pytest.approx(1 / 6, abs=1e-3)


def test_a_list_in_the_class_body_is_not_shared_between_episodes(project, provider):
    change = """
        paid = []

        def deposit(self, amount: int):
            self.paid.append(amount)

        def state(self):
            return {"balance": sum(self.paid)}
    """
    bank(project, provider, count=3, change=change)
    assert project.evaluate()
    assert project.value("d") == 1
