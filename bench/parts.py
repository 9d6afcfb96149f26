"""CPU time of single parts of a run, each measured in this process.

python bench/parts.py requests    `flood`'s requests through each transport, with no store, retries or scoring
python bench/parts.py reading     a million rows of JSON Lines and of CSV, made into samples
python bench/parts.py scorers     each text scorer on its slowest kind of looping reply, a megabyte long
python bench/parts.py report      the tables and the page for 100,000 replies, and opening that page in Chromium
"""

import argparse
import asyncio
import csv
import gc
import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path
from typing import Any

import uvloop
from provider import REASONING
from race import provider
from workloads import STORY, WORKLOADS

from evalmake.files import read_lines
from evalmake.models.backends.api.replicas import read_json
from evalmake.models.backends.api.transports.plain import Endpoint, PlainTransport, Transport
from evalmake.plan.parse import parse_config
from evalmake.plan.plan import Plan, make_plan
from evalmake.plan.samples import prepare
from evalmake.records import Prediction, Sample
from evalmake.stages.in_process import run_in_process
from evalmake.stages.summarize import publish

TASK = {"prompt": "{{ question }}", "target": "{{ answer }}", "scorer": "number"}
UNUSED_MODEL = {"base_url": "http://127.0.0.1/v1", "model": "sim"}
LOOPS = [
    *["the answer is ", "Answer: 7 ", "Wait, ", "not 7 or ", "word ", "A ", "(A) or ", "Б ", "答案是", "５", "1,", "1"],
    *[" ", "\n", "**", "(", "$", r"\boxed{", r"\frac{1}{", "<answer>1</answer> or ", '{"a": ', "- item\n", "No. "],
]
SCORERS: dict[str, dict[str, Any]] = {
    **{name: {"scorer": name} for name in ("exact", "number", "math", "contains", "f1", "rouge", "chrf", "bleu")},
    "regex": {"scorer": {"name": "regex", "pattern": r"is (\d+)"}},
    "choice": {"scorer": "choice", "choices": "options", "target": "A"},
}


@contextmanager
def timed(label: str) -> Iterator[None]:
    began, cpu_before = time.monotonic(), time.process_time()
    yield
    cpu = time.process_time() - cpu_before
    print(f"{label}: {cpu:.2f} s of CPU time, {time.monotonic() - began:.2f} s on the clock", flush=True)


def write_lines(name: str, rows: Iterable[dict[str, Any]]) -> str:
    with open(name, "w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return name


def sums(count: int) -> Iterator[dict[str, str]]:
    return ({"question": f"Count the crates. What is {i} + 7?", "answer": str(i + 7)} for i in range(count))


def plan_of(dataset: dict[str, Any], model: dict[str, Any] = UNUSED_MODEL) -> Plan:
    return make_plan(parse_config({"models": {"m": model}, "datasets": {"d": TASK | dataset}}, Path.cwd()))


def requests() -> None:
    flood = WORKLOADS["flood"]
    with timed("importing the openai package"):
        from evalmake.models.backends.api.transports.openai_sdk import OpenAITransport

    async def send_each(transport: Transport, pairs: Iterator[tuple[int, int]]) -> None:
        for a, b in pairs:
            body = {"model": "sim", "messages": [{"role": "user", "content": f"{STORY}What is {a} + {b}?"}]}
            response = await transport.send("/chat/completions", body)
            assert (await read_json(response))["choices"]
            await response.close()

    async def compare(url: str) -> None:
        api = plan_of({"path": write_lines("d.jsonl", sums(1))}, {"base_url": url, "model": "sim"}).config.models["m"]
        transports = {"aiohttp": PlainTransport(Endpoint(api, url)), "openai": OpenAITransport(api, Endpoint(api, url))}
        for name, transport in transports.items():
            pairs = iter(flood.every_sum())
            with timed(name):
                await asyncio.gather(*(send_each(transport, pairs) for _ in range(flood.workers)))
            await transport.close()

    gc.set_threshold(50_000, 20, 100)  # As in a job.
    with provider(flood.provider) as url:
        uvloop.run(compare(url))


def reading() -> None:
    with open("d.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, ["question", "answer"])
        writer.writeheader()
        writer.writerows(sums(10**6))
    for name in (write_lines("d.jsonl", sums(10**6)), "d.csv"):
        with timed(name):
            prepare(plan_of({"path": name}), "d")


def scorers() -> None:
    path = write_lines("d.jsonl", [{"question": "?", "answer": "7", "options": ["iron", "tin"]}])
    for name, keys in SCORERS.items():
        plan = plan_of({"path": path, **keys})
        prepare(plan, "d")
        [sample] = read_lines(plan.results.samples("d"), Sample)
        [scorer] = plan.config.scorers["d"]
        seconds = {}
        for loop in LOOPS:
            megabyte = loop * (10**6 // len(loop.encode()))
            prediction = Prediction(id=0, repeat=0, prompt="?", response=megabyte, outcome="ok")
            before = time.process_time()
            asyncio.run(scorer.score(sample, prediction))
            seconds[loop] = time.process_time() - before
        slowest = max(seconds, key=seconds.__getitem__)
        print(f"{name}: {seconds[slowest]:.2f} s of CPU time, on {slowest!r}", flush=True)


def report() -> None:
    from playwright.sync_api import sync_playwright

    count = 100_000
    replies = ({"dataset": "d", "id": i, "response": f"{REASONING}So there are {i + 7} crates."} for i in range(count))
    plan = plan_of({"path": write_lines("d.jsonl", sums(count))}, {"replay": write_lines("m.jsonl", replies)})
    assert run_in_process(plan)
    with timed("writing"):
        publish(plan)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto((plan.results.root / "report.html").absolute().as_uri())
        page.locator("nav").wait_for()
        metrics = {each["name"]: each["value"] for each in devtools.send("Performance.getMetrics")["metrics"]}
        print(f"opening: {metrics['TaskDuration']:.2f} s of CPU time on Chromium's main thread")


def main() -> None:
    parts = {part.__name__: part for part in (requests, reading, scorers, report)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        parts[options.part]()


if __name__ == "__main__":
    main()
