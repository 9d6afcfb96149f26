import asyncio
from contextlib import suppress

import pytest
from provider import completion

PRICE = {"input": 1e5, "output": 2e5}  # Each of the provider's replies costs 2.


def test_cost_counts_cached_tokens_and_is_summed_over_reruns(project, provider):
    dataset, model = project.sums(limit=3), project.api(provider)
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 4}}
    provider.script, provider.latency = lambda call: completion("1") | {"usage": usage}, 0.05
    project.evaluate()
    dataset["limit"], model["price"] = 8, PRICE | {"cached": 5e4}
    project.evaluate()
    [row] = project.table("usage.csv")
    assert [row[key] for key in ("replies", "input_tokens", "output_tokens")] == ["8", "80", "40"]
    assert float(row["cost"]) == pytest.approx(8 * 1.8)
    assert float(row["mean_seconds"]) >= 0.049


def test_thinking_that_is_counted_only_in_the_total_is_paid_for_too(project, provider):
    project.sums(count=1)
    project.api(provider, price=PRICE)
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 110}
    provider.script = lambda call: completion("1") | {"usage": usage}
    project.evaluate()
    assert float(project.table("usage.csv")[0]["cost"]) == 21


@pytest.mark.parametrize("shards", [1, 3])
def test_a_budget_is_never_passed_and_the_run_resumes_when_it_is_raised(project, provider, shards):
    project.sums(count=100)
    model = project.api(provider, price=PRICE, budget=61, shards=shards)

    async def wait_for_company(call):
        """The first replies come one at a time, since their cost is not known yet. So the wait has a limit."""
        if len(provider.calls) > 5:
            with suppress(TimeoutError):
                await asyncio.wait_for(provider.crowd(call, 6), 0.5)

    provider.script = wait_for_company
    for _ in range(2):
        assert not project.evaluate()
        assert provider.paid == 30
    assert "Raise `budget`" in project.status()["error"]
    assert provider.peak["m"] > 5
    model["budget"] = 1000
    assert project.evaluate()
    assert (provider.paid, project.value()) == (100, 0.75)


def test_a_budget_that_cannot_be_measured_stops_the_model(project, provider):
    project.sums()
    project.api(provider, price=PRICE, budget=100)
    provider.script = lambda call: completion("1") | {"usage": None}
    assert not project.evaluate()
    assert provider.paid == 1


def test_broken_replies_that_were_billed_count_towards_the_budget(project, provider):
    project.sums()
    project.api(provider, price=PRICE, budget=9)
    provider.script = lambda call: completion("The ans", "abort")
    for _ in range(2):
        assert not project.evaluate()
        assert provider.paid <= 5
    assert "Raise `budget`" in project.status()["error"]
