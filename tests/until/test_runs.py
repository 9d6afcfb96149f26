"""`until` in whole runs, against a provider whose models have known skills."""

import asyncio
import json
import os
import random
import shutil
import signal

import pytest
from project import descendant, wait_for
from provider import SUM, error

from evalmake.errors import UserError

SKILLS = {"top": 0.9, "twin": 0.9, "mid": 0.6, "low": 0.2}


def reply(call):
    """`twin` answers as `top` does."""
    model = call.body["model"]
    total = sum(map(int, SUM.findall(call.prompt)[-1]))
    skill = SKILLS[model] - 0.6 * ("Guess" in call.prompt)
    is_right = random.Random(f"{SKILLS[model]} {total}").random() < skill
    return f"The answer is {total + (not is_right)}."


@pytest.fixture
def race(project, provider):
    provider.script = reply

    def set_up(names, until, count=1500, model_keys=None, **keys):
        for name in names:
            project.api(provider, name, **{"max_workers": 4, **(model_keys or {})})
        return project.sums(count=count, until=until, **keys)

    return set_up


def summary(project):
    return json.loads((project.results / "summary.json").read_text())


def decision(project):
    return summary(project)["decisions"][0]["text"]


def stops(project):
    return {row["model"]: (row["n"], row["value"], row["ci_low"], row["ci_high"]) for row in project.table()}


def forget_everything(project):
    shutil.rmtree(project.results)
    shutil.rmtree(project.folder / "store")


def test_best_names_the_winner_for_a_fraction_and_says_so(project, provider, race):
    race(["low", "top", "mid"], {"goal": "best"}, model_keys={"price": {"input": 100, "output": 0}})
    screen = project.run()
    asked = {model: int(project.row(model=model)["n"]) for model in project.models}
    assert asked["low"] <= asked["mid"] == asked["top"] < 300
    assert f"sums: top is the best, after {asked['top']} of 1,500 questions." in screen
    assert f"That took {provider.paid} of 4,500 replies" in screen
    assert summary(project)["decisions"][0]["saved"] == pytest.approx((4500 - provider.paid) * 0.001)
    assert provider.paid < 900
    for model, n in asked.items():
        assert project.row(model=model)["status"] == project.status(model=model)["status"] == "done"
        assert [row["id"] for row in project.predictions(model=model)] == [
            row["id"] for row in project.scores(model=model)
        ]
        assert project.status(model=model)["total"] == len(project.scores(model=model)) == n
    comparisons = {(row["model_a"], row["model_b"]): row for row in project.table("comparisons.csv")}
    assert {row["test"] for row in comparisons.values()} == {"sequential"}
    assert comparisons["top", "mid"]["better"] == "top"
    assert int(comparisons["low", "top"]["n"]) == asked["low"]
    assert "B is better" in project.evalmake("compare", "mid", "top")


def test_the_stop_depends_on_neither_arrival_order_nor_shards(project, provider, race):
    race(["top", "mid"], {"goal": "best"})
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)

    async def wrong_replies_come_first(call):
        await asyncio.sleep(0.03 * (int(reply(call).split()[-1][:-1]) == sum(map(int, SUM.findall(call.prompt)[-1]))))
        return reply(call)

    provider.script = wrong_replies_come_first
    project.models["top"] |= {"shards": 3, "max_workers": 24}
    assert project.evaluate()
    assert stops(project) == first
    project.datasets["sums"]["seed"] = 1
    assert project.evaluate()
    assert stops(project) != first


def test_a_repeated_run_pays_nothing_and_a_full_run_pays_only_for_the_rest(project, provider, race):
    race(["top", "mid"], {"goal": "best"}, count=600)
    assert project.evaluate()
    first, paid = stops(project), provider.paid
    shutil.rmtree(project.results)
    project.models["top"]["max_workers"] = 64  # It would now ask much further ahead.
    assert project.evaluate()
    assert (stops(project), provider.paid) == (first, paid)
    project.config["stop_early"] = False
    assert project.evaluate()
    assert (provider.paid, provider.paid_twice) == (1200, 0)
    assert project.table("comparisons.csv")[0]["test"] == "mcnemar"
    del project.config["stop_early"]
    assert project.evaluate()
    assert stops(project) == first


def test_a_killed_run_stops_at_the_same_place_without_the_watcher_scoring_others(project, provider, race):
    race(["top", "mid"], {"goal": "best"})
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)
    provider.served.clear()
    provider.latency = 0.05
    project.config["watch"] = False
    project.sums("other")
    process = project.start()
    wait_for(lambda: provider.paid > 40)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    provider.latency = 0
    project.run()
    assert {row["model"]: row["n"] for row in project.table() if row["dataset"] == "sums"} == {
        model: numbers[0] for model, numbers in first.items()
    }
    assert project.row("other", "top")["n"] == "8"
    assert provider.paid_twice <= 8  # Those in flight at the kill.


def test_the_pool_stays_full_behind_a_slow_reply(project, provider, race):
    race(["top"], {"width": 0.3}, model_keys={"max_workers": 16})

    async def first_waits_for_many_others(call):
        while call is provider.calls[0] and provider.paid < 47:
            await asyncio.sleep(0.01)
        await provider.crowd(call, 16)
        return reply(call)

    provider.script = first_waits_for_many_others
    assert project.evaluate()
    assert provider.paid < 200


def test_models_within_the_margin_are_equivalent(project, race):
    race(["top", "twin", "low"], {"goal": "best", "margin": 0.05})
    assert project.evaluate()
    assert decision(project).startswith("top and twin are the best, and equivalent within 0.05, after")
    assert int(project.row(model="top")["n"]) < 300


def test_equal_models_without_a_margin_save_nothing_and_name_no_winner(project, race):
    race(["top", "twin"], {"goal": "best"}, count=60)
    assert project.evaluate()
    assert decision(project) == "Not settled by all 60 questions: top or twin could be the best."
    assert summary(project)["decisions"][0]["savings"] == "That took all 120 replies, so nothing was saved."


def test_ranked_orders_prompt_variants_too(project, race):
    dataset = race(["top", "mid"], {"goal": "ranked"})
    del dataset["prompt"]
    dataset["prompts"] = {"plain": "{{ question }}", "hasty": "Guess. {{ question }}"}
    assert project.evaluate()
    assert decision(project).endswith("questions: top/plain, mid/plain, top/hasty, mid/hasty.")


def test_width_stops_each_model_when_its_reported_interval_is_that_narrow(project, race):
    race(["top", "mid"], {"width": 0.2})
    assert project.evaluate()
    for row in project.table():
        assert 0.18 < float(row["ci_high"]) - float(row["ci_low"]) <= 0.2
        assert float(row["ci_low"]) < SKILLS[row["model"]] < float(row["ci_high"])
        assert row["stderr"] == ""
    assert int(project.row(model="top")["n"]) < int(project.row(model="mid")["n"]) < 400


def test_clusters_equal_prompts_and_repeats_are_asked_whole(project, provider):
    provider.script = reply
    rows = [{"question": f"What is 1 + {i // 2}?", "answer": 1 + i // 2, "text": i // 6} for i in range(1200)]
    project.dataset("sums", rows, scorer="number", cluster="{{ text }}", repeats=2, until={"goal": "best"})
    for name in ("top", "low"):
        project.api(provider, name, max_workers=4)
    assert project.evaluate()
    ids = [row["id"] for row in project.scores(model="low")]
    texts = sorted({each // 6 for each in ids})
    assert ids == [6 * text + row for text in texts for row in range(6) for _ in range(2)]
    assert 16 <= len(texts) < 100


def test_a_macro_average_weighs_subsets_equally_and_reaches_each(project):
    """`a` is better on most questions, and `b` on most subsets."""
    subsets = ["large"] * 1200 + ["small"] * 300 + ["smaller"] * 300
    rows = [{"question": f"q{i}", "answer": "yes", "part": part} for i, part in enumerate(subsets)]
    dataset = project.dataset("parts", rows, subset="{{ part }}", until={"goal": "best"})
    project.replay("parts", ["yes" if part == "large" else "no" for part in subsets], "a")
    project.replay("parts", ["no" if part == "large" else "yes" for part in subsets], "b")
    assert project.evaluate()
    assert decision(project).startswith("a is the best")
    dataset["average"] = "macro"
    assert project.evaluate()
    assert decision(project).startswith("b is the best")
    row = project.row("parts", "b")
    assert float(row["ci_low"]) < float(row["value"]) == pytest.approx(2 / 3)
    assert int(row["n"]) < 1800


def test_a_judge_rates_only_the_replies_that_are_scored_and_each_once(project, provider, race):
    judge = {"name": "judge", "mode": "rating", "scale": [1, 5], "rubric": "Rate it."}
    race(["top", "low"], {"goal": "best"}, scorer=judge)
    project.config["judges"] = {"j": {"base_url": provider.url, "model": "j"}}

    def script(call):
        if call.body["model"] == "j":
            return "Rating: 5" if "by top" in call.prompt else "Rating: 2"
        return f"{call.prompt} by {call.body['model']}"

    provider.script = script
    assert project.evaluate()
    assert decision(project).startswith("top is the best, after 16 of")
    assert sum(call.body["model"] == "j" for call in provider.calls) == 32
    assert 1 <= float(project.row(model="low")["ci_low"]) < 2 < float(project.row(model="low")["ci_high"]) < 5


def test_where_lower_is_better_the_lower_wins_and_a_value_off_the_scale_is_an_error(project, race):
    source = "def errors(response, target):\n    return 0 if f' {target}.' in response else 10\n"
    (project.folder / "own.py").write_text(source)
    scorer = {"name": "python", "function": "own.py:errors", "lower_is_better": ["errors"]}
    dataset = race(["low", "top"], {"goal": "best", "scale": [0, 10]}, scorer=scorer)
    assert project.evaluate()
    assert decision(project).startswith("top is the best")
    assert project.table("comparisons.csv")[0]["better"] == "top"
    dataset["until"]["scale"] = [0, 5]
    assert not project.evaluate()
    assert "outside the `scale`" in summary(project)["entries"][0]["error"]


def test_a_broken_model_leaves_no_decision_and_the_rerun_makes_one(project, provider, race):
    race(["top", "mid", "low"], {"goal": "best"})
    provider.script = lambda call: error(401) if call.body["model"] == "top" else reply(call)
    assert not project.evaluate()
    assert decision(project) == "No decision, since the results of top are incomplete."
    assert provider.paid < 600
    provider.script = reply
    assert project.evaluate()
    assert decision(project).startswith("top is the best")
    assert not provider.paid_twice


def test_a_fault_beyond_the_stop_does_not_matter(project, provider, race):
    race(["top", "low"], {"goal": "best"})
    assert project.evaluate()
    first = stops(project)
    needed = {row["prompt"][-1]["content"] for row in project.predictions(model="top")}
    forget_everything(project)

    async def script(call):
        if call.prompt in needed:
            return reply(call)
        await asyncio.sleep(0.05)
        return error(400)

    provider.script = script
    assert project.evaluate()
    assert stops(project) == first


def test_a_budget_that_runs_out_beyond_the_stop_does_not_matter(project, provider, race):
    race(["top", "low"], {"goal": "best"}, model_keys={"max_workers": 16})
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)
    needed = int(first["top"][0])
    project.models["top"] |= {"price": {"input": 1e5, "output": 0}, "budget": needed + 12, "params": {"max_tokens": 9}}

    async def low_is_slow(call):
        await asyncio.sleep(0.3 * (call.body["model"] == "low"))
        return reply(call)

    provider.script = low_is_slow
    assert project.evaluate()
    assert stops(project) == first


def test_a_job_that_is_started_again_after_its_stop_keeps_its_rows(project, provider, race):
    race(["top"], {"width": 0.5}, model_keys={"price": {"input": 1, "output": 1}})
    project.sums("later", start=90000)
    held = [True]

    async def script(call):
        while held and "9000" in call.prompt:
            await asyncio.sleep(0.02)
        return reply(call)

    provider.script = script
    project.models["top"]["max_workers"] = 12
    process = project.start("--retries", "1")
    wait_for(lambda: project.status(model="top").get("status") == "done")
    descendant(process, "infer_top_0").kill()
    held.clear()
    assert process.wait(60) == 0, process.screen()
    assert "Attempt 2" in process.screen()
    assert len(project.predictions(model="top")) == int(project.row(model="top")["n"]) > 0


def test_jobs_that_cannot_run_together_do_not_wait_for_ever(project, race):
    race(["top", "low"], {"goal": "best"}, count=200)
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)
    project.run("--resources", "waiting_jobs=1")
    assert stops(project) == first


def test_jobs_fail_if_the_watcher_dies(project, provider, race):
    race(["top", "twin"], {"goal": "best"})
    provider.latency = 0.05
    process = project.start()
    wait_for(lambda: provider.paid > 10)
    wait_for(lambda: descendant(process, "watch")).kill()
    assert process.wait(60) == 1
    assert "the watcher, which decides when to stop, has ended" in process.screen()


def test_the_gate_passes_a_harmless_change_early_and_fails_a_harmful_one(project, provider, race):
    dataset = race(["top"], {"baseline": "baseline", "margin": 0.05}, count=800)
    with pytest.raises(UserError, match="baseline holds no results"):
        project.evaluate()
    project.run("--config", "stop_early=false")
    project.results.rename(project.folder / "baseline")

    dataset["prompt"] = "Please. {{ question }}"
    assert project.evaluate()
    assert provider.paid < 800 + 200
    assert decision(project).startswith("top has not dropped from the baseline by more than 0.05")
    assert "Gate: passed" in project.evalmake("compare", "baseline", "results", "--fail-on-drop")
    project.evalmake("compare", "baseline", "results", "--floor", "0.5")
    assert "within its interval" in project.evalmake("compare", "baseline", "results", "--floor", "0.88", code=2)
    stricter = project.evalmake("compare", "baseline", "results", "--tolerate-drop", "0.01", code=2)
    assert "leave a drop of up to" in stricter

    dataset["prompt"] = "Guess. {{ question }}"
    assert project.evaluate()
    assert decision(project).startswith("top is worse than the baseline by more than 0.05")
    assert "Gate: failed" in project.evalmake("compare", "baseline", "results", "--tolerate-drop", "0.05", code=1)

    shutil.rmtree(project.folder / "baseline")
    project.results.rename(project.folder / "baseline")
    with pytest.raises(UserError, match="stopped early"):
        project.evaluate()


@pytest.mark.parametrize("change", [{"scorer": "contains"}, {"average": "macro"}, {"target": "{{ other }}"}])
def test_a_baseline_that_measured_something_else_settles_nothing(project, change):
    rows = [{"question": i, "answer": "yes", "other": "yes" if i % 2 else "no", "part": i % 3} for i in range(200)]
    dataset = project.dataset("d", rows, subset="{{ part }}")
    project.replay("d", ["yes"] * 200)
    assert project.evaluate()
    project.results.rename(project.folder / "baseline")
    dataset |= {"until": {"baseline": "baseline", "margin": 0.2}, **change}
    assert project.evaluate()
    assert decision(project).startswith("m was asked all 200 questions")


def test_one_model_under_two_names_is_refused(project, provider, race):
    race(["top", "low"], {"goal": "best"}, count=4)
    project.models["again"] = project.models["top"]
    with pytest.raises(UserError, match="top and again are one model"):
        project.evaluate()
    assert not provider.calls


def test_a_number_with_no_stated_scale_gets_no_interval(project, race):
    source = "def grade(response, target):\n    return {'accuracy': f' {target}.' in response, 'seconds': 0.5}\n"
    (project.folder / "own.py").write_text(source)
    race(["top", "low"], {"goal": "best", "scale": [0, 1]}, scorer="own.py:grade")
    assert project.evaluate()
    assert project.row(model="top", metric="seconds")["ci_high"] == ""
    assert [row["metric"] for row in project.table("comparisons.csv")] == ["accuracy"]


def test_other_metrics_get_valid_intervals_or_none(project):
    labels = ["cat", "dog"] * 300
    rows = [{"question": f"q{i}", "answer": label, "part": i % 3} for i, label in enumerate(labels)]
    project.dataset("pets", rows, scorer="classify", subset="{{ part }}", until={"goal": "best"})
    project.replay("pets", labels, "a")
    project.replay("pets", ["cat"] * 600, "b")
    project.config["groups"] = {"all": ["pets"]}
    assert project.evaluate()
    assert project.row("pets", "b", "macro_f1")["ci_low"] == ""
    assert [row["metric"] for row in project.table("comparisons.csv")] == ["accuracy"]
    assert not project.table("subset_comparisons.csv")
    assert {row["stderr"] for row in project.table() + project.table("subsets.csv")} == {""}


@pytest.mark.parametrize(
    ("until", "keys", "message"),
    [
        ({}, {}, "give one of"),
        ({"goal": "best", "width": 0.1}, {}, "give one of"),
        ({"goal": "fastest"}, {}, "'fastest' is not known"),
        ({"goal": "best", "margin": 1}, {}, "would settle everything"),
        ({"goal": "best", "margin": -0.1}, {}, "positive number"),
        ({"width": 2}, {}, "would settle everything"),
        ({"baseline": "old"}, {}, "margin is missing"),
        ({"baseline": "results", "margin": 0.1}, {}, "would overwrite"),
        ({"goal": "best"}, {"models": ["top"]}, "needs two models"),
        ({"goal": "best"}, {"scorer": "bleu"}, "bleu is not one"),
        ({"goal": "best"}, {"scorer": "classify", "primary": "macro_f1"}, "Set `primary: accuracy`"),
        ({"goal": "best"}, {"scorer": "own.py:grade"}, r"`scale: \[0, 1\]`"),
        ({"goal": "best", "scale": [0, 100]}, {}, "runs from 0 to 1"),
    ],
)
def test_what_until_cannot_handle_is_refused_before_any_request(project, provider, race, until, keys, message):
    (project.folder / "own.py").write_text("def grade(response):\n    return len(response)\n")
    race(["top", "low"], until, count=4, **keys)
    with pytest.raises(UserError, match=message):
        project.evaluate()
    assert not provider.calls


def test_check_and_compare_say_how_many_questions_it_takes(project, provider):
    project.sums(count=400, limit=196)
    project.api(provider)
    assert "sums: 196 questions can detect a difference of 0.1 in accuracy." in project.evalmake("check", "eval.yaml")
    project.datasets.clear()
    project.models.clear()
    project.dataset("d", [{"question": i, "answer": "yes"} for i in range(100)])
    project.replay("d", ["yes"] * 10 + ["no"] * 90, "a")
    project.replay("d", ["no"] * 85 + ["yes"] * 15, "b")
    assert project.evaluate()
    assert "really differ by 0.05, about 710 more questions" in project.evalmake("compare", "a", "b")
