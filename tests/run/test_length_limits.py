"""A stored reply serves any length limit that it fits in."""

import random
import shutil
from statistics import fmean

import pytest
from provider import SUM, completion, error


def of_length(tokens, call):
    limit = call.body.get("max_tokens") or call.body.get("max_completion_tokens") or tokens
    usage = {"prompt_tokens": 10, "completion_tokens": min(tokens, limit)}
    return completion(str(min(tokens, limit)), "length" if tokens > limit else "stop") | {"usage": usage}


def by_row(call):
    """Row 0 takes 1 token, and row 99 takes 100."""
    return of_length(int(SUM.search(call.prompt)[2]) + 1, call)


def lengths(project):
    return [row["usage"]["output_tokens"] for row in project.predictions()]


@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_raising_the_limit_asks_only_for_the_truncated_replies(project, provider, name):
    project.sums(count=100)
    model = project.api(provider, params={name: 78})
    provider.script = by_row
    assert project.evaluate()
    assert project.row()["truncated"] == "22"
    for params, paid in (({name: 90}, 122), ({}, 132), ({"max_tokens": 500}, 132), ({name: 78}, 132)):
        model["params"] = params
        assert project.evaluate()
        assert provider.paid == paid
        assert lengths(project) == [min(row + 1, params.get(name, 100)) for row in range(100)]


def test_a_reply_never_serves_a_limit_that_it_would_have_passed(project, provider):
    project.sums(count=20)
    model = project.api(provider)
    provider.script = by_row
    assert project.evaluate()
    model["params"] = {"max_tokens": 15}
    assert project.evaluate()
    assert (provider.paid, project.row()["truncated"], max(lengths(project))) == (25, "5", 15)


def test_entries_that_differ_only_in_their_limit_share_replies_within_a_run(project, provider):
    project.sums(count=20)
    project.api(provider, "short", model="m", params={"max_tokens": 15})
    project.api(provider, "long", model="m", params={"max_tokens": 50})
    provider.script = by_row
    assert project.evaluate()
    assert provider.paid == 25


def test_a_limit_that_the_server_wanted_under_another_name_is_still_found(project, provider):
    project.sums(count=20)
    model = project.api(provider)
    unsupported = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    provider.script = lambda call: error(400, unsupported) if "max_tokens" in call.body else by_row(call)
    for limit in (15, 50):
        model["params"] = {"max_tokens": limit}
        assert project.evaluate()
    assert (provider.paid, max(lengths(project))) == (25, 20)


def test_a_prompt_that_was_too_long_with_one_limit_is_asked_again_with_another(project, provider):
    project.sums(count=1)
    model = project.api(provider, params={"max_tokens": 50})
    provider.script = lambda call: error(400, code="context_length_exceeded")
    project.evaluate()
    provider.script = by_row
    model["params"] = {"max_tokens": 20}
    assert project.evaluate()
    assert lengths(project) == [1]


@pytest.mark.parametrize("limits", [(100, 50), (30, 60, 100)])
def test_under_sampling_reuse_does_not_favour_short_replies(project, provider, limits):
    """Lengths are uniform from 1 to 100. A free second draw would leave 25% over 50 tokens, and not 50%."""
    project.sums(count=300)
    model = project.api(provider)
    provider.script = lambda call: of_length(random.Random(f"{call.prompt} {len(asked(call))}").randint(1, 100), call)
    history = {}

    def asked(call):
        history.setdefault(call.prompt, []).append(call.body["seed"])
        return history[call.prompt]

    for limit in limits:
        model["params"] = {"max_tokens": limit, "temperature": 1, "seed": 0}
        assert project.evaluate()
    long = fmean(row["outcome"] == "truncated" or row["usage"]["output_tokens"] > 50 for row in project.predictions())
    assert long == pytest.approx(0.5, abs=0.08)
    assert fmean(lengths(project)) == pytest.approx(fmean(min(n, limit) for n in range(1, 101)), abs=4.5)
    assert min(map(len, history.values())) == 1
    assert all(seeds.count(seed) < len(limits) for seeds in history.values() for seed in seeds if seed)


def test_a_rerun_after_rejection_sampling_gives_the_same_replies_and_asks_nothing(project, provider):
    project.sums(count=20)
    model = project.api(provider)
    rng = random.Random(0)
    provider.script = lambda call: of_length(rng.randint(1, 100), call)
    for limit in (30, 60, 100, 50):
        model["params"] = {"max_tokens": limit, "temperature": 1}
        assert project.evaluate()
        before = (provider.paid, lengths(project))
        shutil.rmtree(project.results)
        assert project.evaluate()
        assert (provider.paid, lengths(project)) == before


def test_under_sampling_replies_of_unknown_length_are_all_asked_again(project, provider):
    project.sums(count=20)
    model = project.api(provider)
    provider.script = lambda call: by_row(call) | {"usage": None}
    for limit in (15, 50):
        model["params"] = {"max_tokens": limit, "temperature": 1}
        assert project.evaluate()
    assert provider.paid == 40
