"""The files between the watcher and the inference jobs on a dataset with `until`.

A job posts its predictions as they come. The watcher scores them, and says how far into the order it needs them.
"""

import os
from collections.abc import Sequence

import msgspec
from msgspec import Struct

from evalmake.files import read_json, write_json
from evalmake.plan.plan import Plan
from evalmake.records import Prediction

POLL_SECONDS = 0.02


class Demand(Struct, frozen=True, kw_only=True):
    """What the watcher wants from one model on one dataset."""

    needed: int = 1
    """The samples with a position below this are certain to be used."""
    stop: bool = False
    do_not_wait: bool = False
    """A job that the decision needs has not started, perhaps because the waiting ones hold its place."""


class GiveUp(Struct, frozen=True):
    """A shard's note that it will post nothing from this position on."""

    position: int
    reason: str


class Mailbox:
    """One model's predictions on one dataset, on their way to the watcher.

    Each post is a file that appears whole, which appending would not give on a network file system.
    """

    def __init__(self, plan: Plan, model: str, dataset: str) -> None:
        self._folder = plan.folder.mailbox(model, dataset)
        self._folder.mkdir(parents=True, exist_ok=True)

    def post(self, predictions: Sequence[tuple[int, Prediction]]) -> None:
        """Each prediction comes with its sample's position. The file's name begins with the lowest."""
        lowest = min(position for position, _ in predictions)
        write_json(self._folder / f"{lowest}-{os.urandom(8).hex()}.json", predictions)

    def take(self, needed: int) -> list[tuple[int, Prediction]]:
        """Remove and return the posts that hold a position below `needed`. The others wait on disk."""
        predictions = []
        for name in os.listdir(self._folder):
            lowest = name.partition("-")[0]
            if lowest.isdecimal() and int(lowest) < needed:
                path = self._folder / name
                predictions += msgspec.json.decode(path.read_bytes(), type=list[tuple[int, Prediction]])
                path.unlink()
        return predictions

    def give_up(self, shard: int, note: GiveUp) -> None:
        write_json(self._folder / f"gave-up-{shard}.json", note)

    def why_given_up(self, needed: int) -> str:
        """Empty unless a shard has given up on a sample that is needed."""
        notes = (read_json(path, GiveUp) for path in self._folder.glob("gave-up-*.json"))
        return next((note.reason for note in notes if note and note.position < needed), "")
