"""Ask the models and score their replies.

  evalmake run eval.yaml
  evalmake run eval.yaml score                 one stage: infer or score
  evalmake run eval.yaml --profile slurm       on a cluster
  evalmake run --model Qwen/Qwen3-8B --base-url http://localhost:8000/v1 --tasks gsm8k ifeval --limit 100

Every argument that is not listed here goes to Snakemake, such as --cores 4 or --dry-run.
"""

import gc
import re
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from evalmake.cli.task_names import dataset_for
from evalmake.config.yaml_file import parse_yaml, read_yaml
from evalmake.errors import UserError
from evalmake.files import BUNDLED
from evalmake.plan.paths import safe_name
from evalmake.workflow.fork_server import fork_server

_TAKES_A_FILE = ("--profile", "--workflow-profile", "--configfile")
_SETS_CORES = re.compile(r"-[a-zA-Z]*[cj]|--(cores|jobs|profile|executor)")
"""Snakemake options that decide how many jobs run at once, such as `-c4`, `-nj 2` or `--profile`."""


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.usage = (
        "evalmake run CONFIG [SNAKEMAKE ARGUMENTS]\n       evalmake run --model NAME --tasks NAME [NAME ...] [...]"
    )
    group = parser.add_argument_group("without a config")
    group.add_argument("--model", help="its name on the server; without --base-url, a hub name or folder to run here")
    group.add_argument("--base-url", metavar="URL", help="an OpenAI-compatible server, usually ending in /v1")
    group.add_argument("--api-key-env", metavar="NAME", help="the environment variable that holds the key")
    group.add_argument(
        "--tasks", "--task", nargs="+", metavar="NAME", help="our tasks or lm-eval's; see `evalmake tasks`"
    )
    group.add_argument("--shots", "--num_fewshot", type=int, metavar="N", help="solved examples before each question")
    group.add_argument("--limit", type=int, metavar="N", help="ask only so many samples of each")
    group.add_argument("--max-tokens", type=int, metavar="N", help="the longest reply")
    options, snakemake_args = parser.parse_known_args(words)
    if any(vars(options).values()):
        config, folder = _config_from_options(options), Path.cwd()
    else:
        config, folder = _take_config(snakemake_args)
    _expand_bundled_profile(snakemake_args)
    if not any(_SETS_CORES.match(word) for word in snakemake_args):
        snakemake_args.insert(0, "--cores=all")

    fork_server()  # It imports what jobs need, while this process imports Snakemake.
    gc.disable()  # Imports make no garbage. The driver turns the collector on again.
    from evalmake.workflow.driver import Driver, Invocation, targets_in
    from evalmake.workflow.internals import run_snakemake, skip_unused_imports

    skip_unused_imports(snakemake_args)
    Driver.invocation = Invocation(config, folder, targets_in(snakemake_args))
    run_snakemake([f"--snakefile={BUNDLED / 'Snakefile'}", *snakemake_args])


def _expand_bundled_profile(words: list[str]) -> None:
    """Turn `--profile slurm` into the path of evalmake's own profile, unless the user has a folder of that name."""
    for index, word in enumerate(words):
        option, equals, value = word.partition("=")
        if option != "--profile":
            continue
        end = index + 1 if equals else index + 2
        name = value if equals else "".join(words[index + 1 : end])
        bundled = BUNDLED / "profiles" / name
        if name and not Path(name).exists() and bundled.is_dir():
            words[index:end] = [f"--profile={bundled}"]


def _take_config(words: list[str]) -> tuple[dict[str, Any], Path]:
    """Remove the config's name from the arguments. Returns the config and its folder. `-` is standard input."""
    for index, word in enumerate(words):
        is_leading_file = index == 0 and (word == "-" or Path(word).is_file())
        is_option_value = index > 0 and words[index - 1] in _TAKES_A_FILE
        if is_leading_file or (word.endswith((".yaml", ".yml")) and not is_option_value):
            del words[index]
            if word == "-":
                return parse_yaml(sys.stdin.buffer.read(), "the config"), Path.cwd()
            return read_yaml(Path(word)), Path(word).absolute().parent
    raise UserError("Name a config file, or give --model and --tasks. `evalmake init` writes a config to start from.")


def _config_from_options(options: Namespace) -> dict[str, Any]:
    if not options.model or not options.tasks:
        raise UserError("Without a config, give both --model and --tasks. With one, put these settings in it.")
    model = {"model": options.model, "base_url": options.base_url} if options.base_url else {"local": options.model}
    if options.api_key_env:
        model["api_key_env"] = options.api_key_env
    if options.max_tokens:
        model["params"] = {"max_tokens": options.max_tokens}
    name = safe_name(Path(options.model).name) or "model"
    tasks = [task for word in options.tasks for task in word.split(",") if task]
    shared = {"limit": options.limit}
    if options.shots is not None:
        shared["shots"] = options.shots
    datasets = {dataset: block | shared for dataset, block in map(dataset_for, tasks)}
    return {"models": {name: model}, "datasets": datasets}
