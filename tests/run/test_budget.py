"""A budget is one sum."""

import random
import re
from argparse import ArgumentParser
from contextlib import chdir

import pytest
from provider import completion

from evalmake.cli import check
from evalmake.errors import UserError
from evalmake.models.money import Price, prompt_bytes
from evalmake.models.tools import calling_message
from evalmake.records import Reply, Request, ToolCall, Usage
from evalmake.report.summary import read_summary
from evalmake.workflow.terminal import print_table

PRICE = {"input": 1e5, "output": 2e5}  # Each of the provider's replies costs 2.
BY_OUTPUT = {"input": 0, "output": 1e6}


def writes(provider, length):
    """Replies take `length()` tokens. Returns the list of their lengths."""
    lengths = []

    def script(call):
        lengths.append(min(length(), call.body.get("max_tokens", 10**6)))
        return completion("1") | {"usage": {"prompt_tokens": 10, "completion_tokens": lengths[-1]}}

    provider.script = script
    return lengths


def test_entries_and_shards_of_one_model_share_its_budget(project, provider):
    project.sums(count=30)
    for number, shards in enumerate([1, 1, 2]):
        params = {"temperature": number / 2}
        project.api(provider, f"t{number}", model="m", price=PRICE, budget=20, params=params, shards=shards)
    provider.latency = 0.01
    for _ in range(2):
        assert not project.evaluate()
        assert provider.paid == 10


def test_a_cheaper_entry_of_a_model_does_not_hide_what_a_dearer_one_spends(project, provider):
    project.sums(count=30)
    project.api(provider, "cheap", model="m", price={"input": 1, "output": 1}, params={"seed": 1})
    project.api(provider, "dear", model="m", price=PRICE, params={"seed": 2})
    assert project.evaluate()
    assert read_summary(project.results).spent == pytest.approx(120)


def test_jobs_in_processes_of_their_own_share_a_budget(project, provider):
    project.sums(count=100)
    project.api(provider, price=PRICE, budget=100, shards=2)
    provider.latency = 0.05
    assert "budget of 100 is used up" in project.run("infer", code=1)
    assert provider.paid == 50


def test_one_shard_may_use_what_another_does_not_need(project, provider):
    project.dataset("d", [{"question": "What is 1 + 1?", "answer": 2}], repeats=10)
    project.api(provider, price=PRICE, budget=20, shards=4)
    assert project.evaluate()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("params", [{}, {"max_tokens": 100}])
def test_a_budget_is_passed_by_one_reply_at_most(project, provider, seed, params):
    rng = random.Random(seed)
    budget = rng.randint(100, 3000)
    project.sums(count=100)
    project.api(provider, price=BY_OUTPUT, budget=budget, params=params, shards=rng.randint(1, 3))
    lengths = writes(provider, lambda: rng.randint(1, 100) if lengths else 1)
    assert not project.evaluate()
    assert budget - 100 <= sum(lengths) <= budget + max(lengths)


@pytest.mark.parametrize(("template_tokens", "digits"), [(80, 0), (2000, 0), (8, 200)])
def test_a_budget_holds_when_prompts_have_more_tokens_than_they_seem_to(project, provider, template_tokens, digits):
    rows = [{"question": f"{row}" + " 7" * digits * (row > 0), "answer": 1} for row in range(60)]
    project.dataset("d", rows)
    budget = 10 * (template_tokens + 2 * digits)
    project.api(provider, price={"input": 1e6, "output": 0}, budget=budget, params={"max_tokens": 10})
    billed = []

    def script(call):
        billed.append(template_tokens + len(call.prompt))
        return completion("1") | {"usage": {"prompt_tokens": billed[-1], "completion_tokens": 1}}

    provider.script = script
    provider.latency = 0.01
    assert not project.evaluate()
    assert abs(sum(billed) - budget) <= max(billed)


def test_the_arguments_of_earlier_tool_calls_count_towards_what_a_request_reserves():
    reply = Reply(tool_calls=[ToolCall("1", "write", "x" * 5000)], sealed={"reasoning_content": "y" * 3000})
    assert prompt_bytes(Request(messages=[calling_message(reply)])) > 8000


def test_a_top_level_budget_covers_all_models_and_judges(project, provider):
    project.sums(scorer="judge")
    project.api(provider, "a", price=PRICE)
    project.api(provider, "b", price=PRICE)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}
    project.config["budget"] = 40
    with pytest.raises(UserError, match=r"judges\.j: the top-level `budget` needs its `price`"):
        project.evaluate()
    project.config["judges"]["j"]["price"] = PRICE
    provider.script = lambda call: "Verdict: [[correct]]" if call.body["model"] == "j" else None
    for _ in range(2):
        assert not project.evaluate()
        assert provider.paid == 20
    assert "top-level budget of 40 is used up" in project.row(model="b")["notes"]
    project.config["budget"] = 48
    assert project.evaluate()
    assert provider.paid == 24


def test_a_batch_costs_half_with_cached_tokens_too():
    price = Price(input=1, output=2, cached=0.1)
    usage = Usage(input_tokens=10**6, cached_tokens=900_000, batch_input_tokens=10**6)
    assert price.of(usage) == pytest.approx(0.095)
    assert price.of(Usage(input_tokens=10, cached_tokens=10**6)) > 0
    assert price.of(Usage(input_tokens=10**6, cache_write_tokens=10**6)) == 1.25


def test_the_summary_names_what_was_spent_and_what_its_scores_cost(project, provider, capsys):
    dataset = project.sums()
    project.api(provider, price=PRICE)
    assert project.evaluate()
    dataset |= {"prompt": "Q: {{ question }}", "limit": 3}
    assert project.evaluate()
    with chdir(project.folder):
        print_table(project.plan.results)
    assert re.search(r"Cost of these scores.*: 6\.\nSpent on these models.*: 22\.", capsys.readouterr().out)


@pytest.mark.parametrize(("batch", "cost"), [(False, "56"), (True, "28")])
def test_check_estimates_a_new_prompt_from_the_lengths_of_stored_replies(project, provider, capsys, batch, cost):
    dataset = project.sums()
    model = project.api(provider, price=BY_OUTPUT, params={"max_tokens": 4000})
    writes(provider, lambda: 7)
    assert project.evaluate()
    dataset["prompt"] = "Q: {{ question }}"
    model["batch"] = batch
    project.save()
    with chdir(project.folder):
        check.main(ArgumentParser(), ["eval.yaml"])
    assert f"Estimated cost: {cost}.0000" in capsys.readouterr().out
