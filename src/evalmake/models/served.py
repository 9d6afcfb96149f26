"""What a server says of the model that it holds. If that changes, it may have new weights under an old name."""

import json
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from evalmake.errors import UserError
from evalmake.files import read_json, write_json
from evalmake.secrets import redacted

Description = Mapping[str, str]
"""What one server said: its `model` in a reply, or its `weights` and their `size` in its list of models."""


@dataclass(frozen=True)
class Change:
    """A server says something else than it did when replies were stored."""

    field: str
    now: str
    before: str
    folder: Path

    def revision(self, present: object) -> str:
        """A `revision` for the new weights that differs from the present one."""
        return f"{self.now}-2" if self.now == present else self.now

    def explain(self, present_revision: object) -> str:
        accept = shlex.join(["evalmake", "reuse", str(self.folder.absolute()), f"--served-as={self.now}"])
        return (
            f"the server now gives its {self.field} as '{self.now}', but the stored replies came from '{self.before}'. "
            f"So that the two are not mixed, name these weights with "
            f"`revision: {json.dumps(self.revision(present_revision))}`. If they are the same weights, run: {accept}"
        )


class ServedModel:
    """The first value that a server gave for each field of a `Description`. It is kept in the model's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path = folder / "served.json"
        self._aliases_path = folder / "aliases.json"
        self.recorded = self._read()
        self._aliases = read_json(self._aliases_path, list[str]) or []

    def _read(self) -> dict[str, str]:
        return read_json(self._path, dict[str, str]) or {}

    def record(self, description: Description) -> None:
        """Keep the fields that are new."""
        new = {field: value for field, value in description.items() if value and field not in self.recorded}
        if new:
            self.recorded = redacted(new) | self._read()  # Another shard may have been first.
            write_json(self._path, self.recorded)

    def change_in(self, descriptions: Iterable[Description]) -> Change | None:
        for description in descriptions:
            for field, value in description.items():
                before = self.recorded.get(field, value)
                if value and value != before and redacted(value) not in (before, *self._aliases):
                    return Change(field, redacted(value), before, self._folder)
        return None

    def add_alias(self, *names: str) -> None:
        self._aliases = sorted({*self._aliases, *names})
        write_json(self._aliases_path, self._aliases)

    def take_over(self, other: "ServedModel") -> None:
        """Adopt the record of a folder whose replies are copied here, so that the next run checks its server."""
        change = self.change_in([other.recorded])
        if change and change.before not in other._aliases:
            raise UserError(
                f"These are two models: one server gave its {change.field} as '{change.now}', and the other as "
                f"'{change.before}'. Nothing was copied."
            )
        self.record(other.recorded)
        if other._aliases:
            self.add_alias(*other._aliases, *other.recorded.values())
