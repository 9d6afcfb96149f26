"""Generation. A reply leaves the batch at the step that ends it, and the next prompt takes its row."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from evalmake.models.backends.local.runner import ModelRunner, attend, mask_of
from evalmake.models.backends.local.sequence import Draft
from evalmake.models.tokens import Tokens, shared_length


def write(network: ModelRunner, more: Callable[[], list[Draft]], most: int) -> Iterator[list[Draft]]:
    """After each step, the drafts that it finished. `more` is asked whenever fewer than `most` are waiting."""
    waiting: deque[Draft] = deque()
    unpackable: list[Draft] = []
    batch = Batch(network, most)
    while True:
        if len(waiting) < most and not unpackable:
            waiting.extend(more())
        while waiting and len(waiting[0]) > network.reach:
            unpackable.append(waiting.popleft())
        if waiting or batch.drafts:
            try:
                finished = batch.step(waiting)
            except (RuntimeError, MemoryError) as error:
                network.shrink(error)
                waiting.extendleft(batch.drafts)
                batch, finished = Batch(network, max(1, batch.most // 2)), []
            yield finished
        elif unpackable:
            batch = Batch(network, batch.most)
            yield from _padded(network, unpackable, batch.most)
        else:
            return


@dataclass(frozen=True)
class _Joining:
    """A prompt that takes a row. The keys and values of its first `shared` tokens are copied from row `source`."""

    row: int
    source: int
    shared: int
    length: int


class Batch:
    """The layout of a pass that holds one token of each reply under way, and then the prompts that join."""

    def __init__(self, network: ModelRunner, most: int) -> None:
        self._network, self.most = network, most
        self.drafts: list[Draft] = []
        """By row."""
        self._prompts: dict[int, Tokens] = {}
        """What each row begins with. This outlasts the row's reply, so a few-shot block does too."""
        self._memory: dict[tuple[int, str], Tensor] = {}
        """Each layer's keys and values, as [rows, heads, columns, width]."""
        self._rows = self._columns = 0

    def step(self, waiting: deque[Draft]) -> list[Draft]:
        while len(self.drafts) > 1 and not self._fits(self.drafts):
            waiting.appendleft(self.drafts.pop())
        tokens = [np.array(draft.written[-1:], np.int32) for draft in self.drafts]
        self._places = np.array([len(draft) - 1 for draft in self.drafts], np.int64)
        self._joining: list[_Joining] = []
        self._masks: dict[tuple[int, torch.device], tuple[Tensor, Tensor, Tensor]] = {}
        while waiting and len(waiting[0]) <= self._network.reach:
            if self.drafts and (sum(map(len, tokens)) >= self._network.pass_tokens or not self._has_room(waiting[0])):
                break
            tokens.append(self._join(waiting.popleft()))
        self._resize(len(waiting))
        positions = np.concatenate([self._places, *(np.arange(one.shared, one.length) for one in self._joining)])
        lasts = np.cumsum([len(part) for part in tokens]) - 1
        logits = self._network.packed(np.concatenate(tokens), positions, self, lasts)
        for draft, token in [(draft, draft.choose(row)) for draft, row in zip(self.drafts, logits, strict=True)]:
            draft.add(token)
        finished = [draft for draft in self.drafts if draft.reply]
        for row, draft in reversed(list(enumerate(self.drafts))):
            if draft.reply or len(draft) > self._network.reach:
                self._free(row)
                waiting.extendleft([] if draft.reply else [draft])
        return finished

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        keys, values = self._stored((layer, "keys"), key), self._stored((layer, "values"), value)
        outputs, at = [], len(self._places)
        if at:
            if (kind := (window, query.device)) not in self._masks:
                mask = mask_of(self._places[:, None] - np.arange(self._places.max() + 1), window, query)[:, None, None]
                self._masks[kind] = torch.arange(at).to(query.device), torch.tensor(self._places).to(query.device), mask
            rows, places, mask = self._masks[kind]
            keys[rows, :, places], values[rows, :, places] = key[:at], value[:at]
            # Heads that share keys stand where a sequence's queries would, so the keys are read once.
            groups, seen = torch.unflatten(query[:at], 1, (key.shape[1], -1)), np.s_[:at, :, : mask.shape[-1]]
            output = torch.nn.functional.scaled_dot_product_attention(
                groups, keys[seen], values[seen], mask, scale=scale
            )
            outputs.append(output.flatten(1, 2))
        for one in self._joining:
            own_keys, own_values = keys[one.row].transpose(0, 1), values[one.row].transpose(0, 1)
            if one.source != one.row:
                for stored in (keys, values):
                    stored[one.row, :, : one.shared] = stored[one.source, :, : one.shared]
            for begin in range(one.shared, one.length, self._network.block):
                end = min(begin + self._network.block, one.length)
                new = slice(at, at := at + end - begin)
                own_keys[begin:end], own_values[begin:end] = key[new], value[new]
                hidden = query.new_full((end - begin, end), -torch.inf)
                mask = hidden.triu(begin + 1) + hidden.tril(begin - window) if window else hidden.triu_(begin + 1)
                outputs.append(attend(query[new], own_keys[:end], own_values[:end], mask, scale))
        return torch.cat(outputs)

    def _join(self, draft: Draft) -> Tokens:
        """The part of its prompt that no row holds."""
        tokens, row = draft.tokens(), len(self.drafts)
        usable = {source: held for source, held in self._prompts.items() if source <= row}
        options = [(shared_length(tokens[:-1], held), source) for source, held in usable.items()]
        shared, source = max(options, default=(0, row))
        self.drafts.append(draft)
        self._prompts[row] = tokens
        self._joining.append(_Joining(row, source, shared, len(tokens)))
        return tokens[shared:]

    def _free(self, row: int) -> None:
        """The last row moves into the gap, so that a pass runs over no idle row."""
        last = self.drafts.pop()
        if row < (source := len(self.drafts)):
            self.drafts[row], self._prompts[row] = last, self._prompts[source]
            for stored in self._memory.values():
                stored[row, :, : len(last)] = stored[source, :, : len(last)]

    def _has_room(self, draft: Draft) -> bool:
        # With some to spare, or it would be put back and computed anew a few steps later.
        return len(self.drafts) < self.most and self._fits([*self.drafts, draft], spare=1.25)

    def _fits(self, drafts: list[Draft], spare: float = 1) -> bool:
        return len(drafts) * _columns(drafts) * spare * self._network.token_bytes <= self._network.room

    def _resize(self, waiting: int) -> None:
        if len(self.drafts) > self._rows or max(map(len, self.drafts)) > self._columns:
            self._columns = _columns(self.drafts)
            affordable = self._network.room // (self._columns * self._network.token_bytes)
            self._rows = max(len(self.drafts), min(self.most, affordable, len(self.drafts) + waiting))
            self._prompts = {row: held[: self._columns] for row, held in self._prompts.items() if row < self._rows}

    def _stored(self, name: tuple[int, str], like: Tensor) -> Tensor:
        """Resized a layer at a time, so that the old and the new are never both held whole."""
        shape, old = (self._rows, like.shape[1], self._columns, like.shape[2]), self._memory.get(name)
        if old is None or old.shape != shape:
            self._memory[name] = like.new_zeros(shape)
            if old is not None:
                both = tuple(slice(min(sizes)) for sizes in zip(shape, old.shape, strict=True))
                self._memory[name][both] = old[both]
        return self._memory[name]


def _columns(drafts: list[Draft]) -> int:
    """Enough for the longest to grow a while."""
    longest = max(map(len, drafts))
    return longest + 32 + longest // 8


def _padded(network: ModelRunner, drafts: list[Draft], most: int) -> Iterator[list[Draft]]:
    """Through the model's own `generate`, which suits any architecture, but runs each batch to its end."""
    most = most if network.pads and not network.length_matters else 1
    while drafts:
        drafts.sort(key=len, reverse=True)
        batch = drafts[: max(1, min(most, 16 * network.pass_tokens // len(drafts[0])))]
        try:
            _generate(network, batch)
        except (RuntimeError, MemoryError) as error:
            network.shrink(error)
            most = max(1, len(batch) // 2)
        drafts[:] = [draft for draft in drafts if not draft.reply]
        yield [draft for draft in batch if draft.reply]


def _generate(network: ModelRunner, drafts: list[Draft]) -> None:
    def steer(_: Tensor, logits: Tensor) -> Tensor:
        """Leaves `generate` no token but the one that each draft chose."""
        only = torch.full_like(logits, -torch.inf)
        for row, draft in enumerate(drafts):
            token = 0 if draft.reply else draft.choose(logits[row])
            only[row, token] = 0
            if not draft.reply:
                draft.add(token)
        return only

    def finished(tokens: Tensor, *_: object, **__: object) -> Tensor:
        return tokens.new_full([len(drafts)], all(draft.reply for draft in drafts), dtype=torch.bool)

    # No further than the longest may go, for a row that is finished still takes positions. The rest go on afterwards.
    steps = min(draft.room() for draft in drafts)
    generate(
        network, [draft.tokens() for draft in drafts], steps, logits_processor=[steer], stopping_criteria=[finished]
    )


def generate(network: ModelRunner, rows: list[Tokens], steps: int, **options: object) -> None:
    width = max(map(len, rows))
    tokens = np.stack([np.pad(row, (width - len(row), 0), "edge") for row in rows])
    mask = np.stack([np.arange(width) >= width - len(row) for row in rows]).astype(int)
    network.use_attention(None)
    network.model.generation_config = GenerationConfig(max_new_tokens=steps, do_sample=False)
    network.model.generate(input_ids=network.tensor(tokens), attention_mask=network.tensor(mask), **options)
