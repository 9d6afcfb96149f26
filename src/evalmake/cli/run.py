"""Ask the models and score their replies.

  evalmake run eval.yaml
  evalmake run eval.yaml score                 one stage: infer or score
  evalmake run eval.yaml --profile slurm       on a cluster
  evalmake run --model Qwen/Qwen3-8B --base-url http://localhost:8000/v1 --tasks gsm8k ifeval --limit 100

Every argument that is not listed here goes to Snakemake, such as --cores 4 or --dry-run.
"""

import atexit
import gc
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from evalmake.config.yaml_file import parse_yaml, read_yaml
from evalmake.errors import UserError
from evalmake.files import BUNDLED

_TAKES_A_FILE = ("--profile", "--workflow-profile", "--configfile")


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.usage = (
        "evalmake run CONFIG [SNAKEMAKE ARGUMENTS]\n       evalmake run --model NAME --tasks NAME [NAME ...] [...]"
    )
    line = parser.add_argument_group("without a config")
    line.add_argument("--model", help="its name on the server; without --base-url, a hub name or folder to run here")
    line.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server, usually ending in /v1")
    line.add_argument("--api-key-env", metavar="NAME", help="the environment variable that holds the key")
    line.add_argument("--tasks", "--task", nargs="+", metavar="NAME", help="built-in tasks; see `evalmake tasks`")
    line.add_argument("--limit", type=int, metavar="N", help="ask only so many samples of each")
    line.add_argument("--max-tokens", type=int, metavar="N", help="the longest reply")
    options, rest = parser.parse_known_args(words)
    given = (_one_line(options), Path.cwd()) if any(vars(options).values()) else _take_config(rest)

    for place, word in enumerate(rest):
        option, equals, value = word.partition("=")
        if option == "--profile":
            name = value if equals else "".join(rest[place + 1 : place + 2])
            if name and not Path(name).exists() and (BUNDLED / "profiles" / name).is_dir():
                rest[place : place + (1 if equals else 2)] = [f"--profile={BUNDLED / 'profiles' / name}"]
    if not any(re.match(r"-[a-zA-Z]*[cj]|--(cores|jobs|profile|executor)", word) for word in rest):
        rest.insert(0, "--cores=all")

    # Importing Snakemake makes many objects that live to the end, and collecting among them only takes time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from snakemake.cli import main as snakemake

    from evalmake.workflow.driver import Driver, Invocation, targets_in

    Driver.invocation = Invocation(*given, targets_in(rest))
    snakemake([f"--snakefile={BUNDLED / 'Snakefile'}", *rest])


def _take_config(words: list[str]) -> tuple[dict[str, Any], Path]:
    """Take the config out of the arguments. `-` stands for standard input."""
    for place, word in enumerate(words):
        first = place == 0 and (word == "-" or Path(word).is_file())
        if first or (word.endswith((".yaml", ".yml")) and not (place and words[place - 1] in _TAKES_A_FILE)):
            del words[place]
            if word == "-":
                return parse_yaml(sys.stdin.buffer.read(), "the config"), Path.cwd()
            return read_yaml(Path(word)), Path(word).absolute().parent
    raise UserError("Name a config file, or give --model and --tasks. `evalmake init` writes a config to start from.")


def _one_line(options: Namespace) -> dict[str, Any]:
    if not options.model or not options.tasks:
        raise UserError("Without a config, give both --model and --tasks. With one, put these settings in it.")
    model = {"model": options.model, "base_url": options.base_url} if options.base_url else {"local": options.model}
    model |= {"api_key_env": options.api_key_env} if options.api_key_env else {}
    model |= {"params": {"max_tokens": options.max_tokens}} if options.max_tokens else {}
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", Path(options.model).name).strip("._-") or "model"
    tasks = [task for word in options.tasks for task in word.split(",") if task]
    return {"models": {name: model}, "datasets": {task: {"task": task, "limit": options.limit} for task in tasks}}
