import asyncio
import os
import random
import signal

from project import wait_for
from provider import PASSING, error


def test_random_faults_and_kills_end_with_the_scores_of_an_undisturbed_run(project, provider):
    rng = random.Random(1)
    project.sums("a", 100)
    project.sums("b", 60, repeats=2)
    project.sums("c", 80)
    model = project.api(provider, timeout=1, retries=30)
    faults = [*PASSING.values(), lambda call: error(429, headers={"retry-after-ms": "20"})]
    provider.script = lambda call: rng.choice(faults)(call) if rng.random() < 0.25 else asyncio.sleep(0.03)
    in_flight = 0
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        model.update(max_workers=rng.randint(4, 8), shards=rng.randint(1, 2))
        in_flight += model["max_workers"]
        enough = provider.paid + rng.randint(20, 50)
        process = project.start()
        wait_for(lambda: provider.paid >= enough)  # noqa: B023
        os.killpg(process.pid, number)
        process.wait(30)
    project.run()
    assert provider.paid <= 300 + in_flight
    disturbed = project.table(), [project.scores(name) for name in "abc"]

    provider.script = lambda call: None
    model["revision"] = "asked afresh"
    assert project.evaluate()
    assert (project.table(), [project.scores(name) for name in "abc"]) == disturbed
