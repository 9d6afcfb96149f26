"""Download every dataset and local model that a config names. Later runs need no internet."""

from argparse import ArgumentParser
from pathlib import Path

from evalmake.data import sources
from evalmake.plan.parse import load_config


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("config", type=Path)
    config = load_config(parser.parse_args(words).config)
    for name, task in config.datasets.items():
        if task.lm_eval:
            print(f"{name}: at hand", flush=True)  # Reading the config has built it.
            continue
        files = sources.with_shot_files(task)
        noun = "file" if len(files) == 1 else "files"
        print(f"{name}: {len(files)} {noun} at hand", flush=True)
    for name, model in config.backends.items():
        model.fetch()
        print(f"{name}: ready", flush=True)
