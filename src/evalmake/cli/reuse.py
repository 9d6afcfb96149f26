"""Keep stored replies when a model has moved. A run, or `evalmake check`, prints the command when it may be needed.

  evalmake reuse store/models/OLD store/models/NEW       after a new address, revision, header or working folder
  evalmake reuse store/models/OLD --served-as NAME       when a server gives the same weights another name or path

Nothing is deleted or asked. Use it only if the weights are the same, or one score will blend two models.
"""

from argparse import ArgumentParser
from pathlib import Path

from evalmake.errors import UserError
from evalmake.models.served import ServedModel
from evalmake.plan.reuse import copy_replies


def main(parser: ArgumentParser, words: list[str]) -> None:
    parser.add_argument("source", type=Path, help="the folder in the store that holds the replies")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("target", type=Path, nargs="?", help="the folder of the model that is to get them")
    choice.add_argument("--served-as", metavar="NAME", help="what a server may call the weights that gave them")
    options = parser.parse_args(words)
    if options.target:
        count = copy_replies(options.source.resolve(), options.target.resolve())
        print(f"Copied {count:,} replies. The next run uses them.")
        return
    if not (options.source / "identity.json").exists():
        raise UserError(f"{options.source} is not a model's folder. Name one such as store/models/0123abcd.")
    ServedModel(options.source).add_alias(options.served_as)
    print("Noted. The next run goes on with the stored replies.")
