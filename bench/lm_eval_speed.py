"""Time five-shot MMLU as a whole command, by lm-eval and by `lm_eval:`, on the same local rows and model.

    python bench/lm_eval_speed.py DATA_FOLDER [TASK] [MODEL]

evalmake starts with an empty cache and an empty store. It is then run again, with nothing left to do.
"""

import csv
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import snapshot_download
from lm_eval_data import mmlu, write_hub

ALL_ROWS = 10**6


def timed(name, command, folder):
    """Prints and returns the wall time and the CPU time of the command, with all that it starts."""
    environment = os.environ | {"HF_DATASETS_OFFLINE": "1", "HF_HUB_OFFLINE": "1"}
    # Neither side finds data that the other has converted.
    environment |= {"EVALMAKE_CACHE": f"{folder}/cache", "HF_DATASETS_CACHE": f"{folder}/datasets-{command[0]}"}
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    start = time.monotonic()
    finished = subprocess.run([sys.executable, "-m", *command], cwd=folder, env=environment, capture_output=True)
    wall = time.monotonic() - start
    if finished.returncode:
        sys.exit(finished.stderr.decode())
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{name:16} {wall:7.1f} s wall {cpu:7.1f} s CPU", flush=True)
    return wall, cpu


def main(data, task="mmlu_astronomy", model="distilbert/distilgpt2"):
    weights = snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_hub(folder, mmlu(Path(data), ALL_ROWS))
        ours = ["evalmake", "run", "--model", weights, "--tasks", f"lm_eval:{task}", "--shots", "5"]
        theirs = ["lm_eval", "--model", "hf", "--model_args", f"pretrained={weights},dtype=float32", "--device", "cpu"]
        theirs += ["--tasks", task, "--num_fewshot", "5", "--output_path", "theirs"]
        our_wall, our_cpu = timed("evalmake", ours, folder)
        timed("evalmake, again", ours, folder)
        their_wall, their_cpu = timed("lm-eval", theirs, folder)
        with (folder / "results/summary.csv").open() as file:
            row = next(csv.DictReader(file))
        expected = json.loads(next(folder.glob("theirs/**/results_*.json")).read_text())["results"][task]["acc,none"]
    print(f"{row['n']} questions. acc: {float(row['value']):.6f} by evalmake, {expected:.6f} by lm-eval.")
    print(f"evalmake is {their_wall / our_wall:.1f} times as fast, and takes {their_cpu / our_cpu:.1f} times less CPU.")


if __name__ == "__main__":
    main(*sys.argv[1:])
