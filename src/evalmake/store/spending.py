"""What models have cost, read from their journals."""

from collections import defaultdict, deque
from collections.abc import Iterable
from pathlib import Path

from evalmake.models.base import Backend
from evalmake.models.money import Price
from evalmake.store.folders import find_folder
from evalmake.store.journals import PAID_FOLDERS, decode, journal_paths


class Ledger:
    """One model's spending over all runs, entries and shards. Each call reads only the lines that are new."""

    def __init__(self, folder: Path, price: Price) -> None:
        self.folder = folder
        self.recent_costs = deque[float](maxlen=100)
        self.highest_costs: dict[tuple[str, str], float] = defaultdict(float)
        """By the job that paid (`Seat.writer`) and the dataset."""
        self._price = price
        self._spent = 0.0
        self._offsets: dict[Path, int] = {}

    def spent(self) -> float:
        for path in journal_paths(self.folder, PAID_FOLDERS):
            if path.stat().st_size > self._offsets.setdefault(path, 0):
                self._read_new_lines(path)
        return self._spent

    def _read_new_lines(self, path: Path) -> None:
        writer = path.stem.partition("-")[2]
        with path.open("rb") as file:
            file.seek(self._offsets[path])
            for line in file:
                if not line.endswith(b"\n"):
                    break  # It is still being written.
                self._offsets[path] += len(line)
                if (entry := decode(line)) and (cost := self._price.of(entry.reply.usage)):
                    self._spent += cost
                    self.recent_costs.append(cost)
                    paid_by = (writer, entry.dataset)
                    self.highest_costs[paid_by] = max(cost, self.highest_costs[paid_by])


def ledgers(store: Path, backends: Iterable[Backend]) -> dict[Path, Ledger]:
    """One for each model that has a price, by its folder.

    A journal does not say which of a model's entries paid. So the highest price counts, and no budget is overrun.
    """
    prices = defaultdict(list)
    for backend in backends:
        if backend.stored and backend.price:
            prices[find_folder(store, backend.identity())].append(backend.price)
    return {
        folder: Ledger(folder, max(its_prices, key=lambda price: price.input + price.output))
        for folder, its_prices in prices.items()
    }
