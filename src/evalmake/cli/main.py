"""The command line. Each command is a module that is imported only when it is called."""

import argparse
import io
import sys
from importlib import import_module

from evalmake.errors import UserError, describe, suggest
from evalmake.secrets import redact_output
from evalmake.version import __version__

COMMANDS = {
    "init": "write a starter config",
    "check": "validate a config, show its prompts and estimate its cost; spends nothing",
    "run": "ask the models and score their replies",
    "status": "show how far a run has come, from any terminal or machine",
    "show": "print samples with their replies, answers and targets",
    "compare": "test whether two models, or two results folders, really differ",
    "tasks": "list the built-in tasks",
    "fetch": "download data and weights beforehand, for nodes with no internet",
    "forget": "set stored replies aside, so that the next run asks for them again",
    "reuse": "keep stored replies when a model has a new address, revision or folder",
    "export": "send a run's scores to MLflow or Weights & Biases",
    "schema": "print the JSON Schema of a config, for editors",
}


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The locale may lack characters that a prompt holds.
    listing = "\n".join(f"  {name:9}{purpose}" for name, purpose in COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="evalmake",
        usage="evalmake COMMAND [ARGUMENTS]",
        description=f"make for language-model evaluations\n\ncommands:\n{listing}",
        epilog="`evalmake COMMAND --help` says more.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=__version__)
    name, *words = sys.argv[1:] or ["--help"]
    if name not in COMMANDS:
        if name.startswith("-"):
            parser.parse_args([name])  # Handles --help and --version, and exits.
        parser.error(f"'{name}' is not a command. {suggest(name, COMMANDS)}")
    command = import_module(f"evalmake.cli.{name}")
    command_parser = argparse.ArgumentParser(
        prog=f"evalmake {name}", description=command.__doc__, formatter_class=parser.formatter_class, allow_abbrev=False
    )
    redact_output()
    try:
        sys.exit(command.main(command_parser, words))
    except BrokenPipeError:
        sys.stdout = None  # The reader, such as `head`, has left. Python must not flush to it at exit.
    except (UserError, OSError) as error:
        print(f"evalmake: {describe(error)}", file=sys.stderr)
        # `compare` keeps exit status 1 for a significant drop, so its errors exit with 2.
        sys.exit(2 if name == "compare" else 1)
    except KeyboardInterrupt:
        sys.exit(130)
