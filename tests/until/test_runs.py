"""`until` in whole runs, against a provider whose models have known skills."""

import asyncio
import shutil

import pytest
from provider import SUM
from skilled_models import SKILLS, decision, forget_everything, reply, stops, summary


def test_best_names_the_winner_for_a_fraction_and_says_so(project, provider, race, call):
    race(["low", "top", "mid"], {"goal": "best"}, count=1500, model_keys={"price": {"input": 100, "output": 0}})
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
    assert "B is better" in call("compare", "mid", "top")


def test_the_stop_depends_on_neither_arrival_order_nor_shards(project, provider, race):
    race(["top", "mid"], {"goal": "best"})
    assert project.evaluate()
    first = stops(project)
    forget_everything(project)

    async def wrong_replies_come_first(call):
        await asyncio.sleep(0.01 * (int(reply(call).split()[-1][:-1]) == sum(map(int, SUM.findall(call.prompt)[-1]))))
        return reply(call)

    provider.script = wrong_replies_come_first
    project.models["top"] |= {"shards": 3, "max_workers": 24}
    assert project.evaluate()
    assert stops(project) == first
    project.datasets["sums"]["seed"] = 1
    assert project.evaluate()
    assert stops(project) != first


def test_a_repeated_run_pays_nothing_and_a_full_run_pays_only_for_the_rest(project, provider, race):
    race(["top", "mid"], {"goal": "best"}, count=200)
    assert project.evaluate()
    first, paid = stops(project), provider.paid
    shutil.rmtree(project.results)
    project.models["top"]["max_workers"] = 64  # It would now ask much further ahead.
    assert project.evaluate()
    assert (stops(project), provider.paid) == (first, paid)
    project.config["stop_early"] = False
    assert project.evaluate()
    assert (provider.paid, provider.paid_twice) == (400, 0)
    assert project.table("comparisons.csv")[0]["test"] == "mcnemar"
    del project.config["stop_early"]
    assert project.evaluate()
    assert stops(project) == first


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
