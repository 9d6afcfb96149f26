"""How store/ and scores.json were made. Run it in this folder, with the release installed and tests/ on the path."""

import csv
import json
import os
import shutil
import subprocess
from pathlib import Path

from provider import SUM, Provider, answer, completion


def script(call):
    body = call.body
    if body["model"] == "judge":
        return "Verdict: [[incorrect]]" if "What is 100 + 0" in call.prompt else "Verdict: [[correct]]"
    if "tools" in body:
        if body["messages"][-1]["role"] == "tool":
            return f"The answer is {call.prompt}."
        a, b = SUM.search(call.prompt).groups()
        function = {"name": "add", "arguments": f'{{"a": {a}, "b": {b}}}'}
        return completion(None, "tool_calls", tool_calls=[{"id": "call_1", "function": function}])
    thinking = "<think>Perhaps 7.</think>" if body["model"] == "thinker" else ""
    if "max_tokens" in body and "+ 1?" in call.prompt:
        cut = "<think>Perhaps" if thinking else "Let me see. First"
        return completion(cut, "length") | {"usage": {"prompt_tokens": 10, "completion_tokens": 20}}
    if body["temperature"] and len(server.calls) % 3 == 0:
        return completion("The answer is 0.", reasoning_content="A guess." if thinking else None)
    further = "\nQ: What is 1 + 1?\nThe answer is 2." if call.prompt.startswith("Go on") else ""
    return thinking + answer(call.prompt) + further


server = Provider()
server.script = script
os.environ |= {"PROVIDER": f"http://127.0.0.1:{server.port}", "GATEWAY_KEY": "key-0123456789"}
subprocess.run(["evalmake", "run", "eval.yaml"], check=True)
with open("results/summary.csv", newline="") as file:
    scores = {"{model}/{dataset}/{metric}".format(**row): float(row["value"]) for row in csv.DictReader(file)}
Path("scores.json").write_text(json.dumps(scores, indent=1) + "\n")
shutil.rmtree("results")
shutil.rmtree(".snakemake")
