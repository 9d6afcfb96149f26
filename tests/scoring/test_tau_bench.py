"""GPT-4o's published τ-bench episodes, replayed against the makers' tools. docs/validation.md has the figures.

It takes a slice of the tasks. With EVALMAKE_FULL_REPLAY=1 it takes all.
"""

import gzip
import json
import os
from importlib.util import find_spec

import pytest

from evalmake.errors import UserError

FULL = bool(os.environ.get("EVALMAKE_FULL_REPLAY"))
INSTALLED = bool(find_spec("tau_bench"))


def replies(episodes, role):
    for episode in episodes:
        messages = [message for message in episode["traj"] if message["role"] == role]
        for turn, message in enumerate(messages):
            place = {"dataset": "d", "id": episode["task_id"], "repeat": episode["trial"], "turn": turn}
            yield place | {"response": message["content"] or "", "tool_calls": message.get("tool_calls")}


def tool_results(messages):
    """The makers renamed one key of the database after they had published the episodes (their commit 404f33e)."""
    return [message["content"].replace('"province":', '"state":') for message in messages if message["role"] == "tool"]


@pytest.mark.skipif(not INSTALLED, reason="τ-bench is not installed from the repository sierra-research/tau-bench")
def test_the_published_airline_episodes_get_their_published_rewards(project, data):
    tasks = 50 if FULL else 3
    published = json.loads(gzip.decompress((data / "tau_bench/gpt-4o-airline.json.gz").read_bytes()))
    episodes = {(episode["task_id"], episode["trial"]): episode for episode in published if episode["task_id"] < tasks}
    project.replay("d", replies(episodes.values(), "assistant"))
    project.config["judges"] = {"user": {"replay": project.write("user.jsonl", replies(episodes.values(), "user"))}}
    project.datasets["d"] = {"task": "tau_airline", "repeats": 4, "pass_at": [1, 2, 3, 4]}
    if not FULL:
        project.datasets["d"] |= {"limit": tasks, "pick": "first"}
    assert project.evaluate()

    rewards = {(row["id"], row["repeat"]): row["scores"]["accuracy"] for row in project.scores("d")}
    assert rewards == {key: episode["reward"] for key, episode in episodes.items()}
    if FULL:
        assert sum(rewards.values()) == 84
        figures = [project.value("d", metric=f"pass^{k}") for k in (1, 2, 3, 4)]
        assert figures == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
    for prediction in project.predictions("d"):
        episode = episodes[prediction["id"], prediction["repeat"]]
        assert tool_results(prediction["prompt"]) == tool_results(episode["traj"])


@pytest.mark.skipif(INSTALLED, reason="τ-bench is installed")
def test_without_the_makers_package_the_error_says_how_to_install_it(project):
    project.replay("d", ["Hello."])
    project.config["judges"] = {"user": project.models["m"]}
    project.datasets["d"] = {"task": "tau_retail"}
    with pytest.raises(UserError, match=r"pip install git.*sierra-research/tau-bench"):
        project.evaluate()
