"""The log-likelihood of spans of tokens."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from evalmake.models.backends.local.prefix_tree import PrefixTree
from evalmake.models.backends.local.runner import Indexes, ModelRunner
from evalmake.models.tokens import TokenSpan


class SpanScore(NamedTuple):
    span: int
    """Its place in the list."""
    loglikelihood: float
    greedy: bool


def weigh(network: ModelRunner, spans: list[TokenSpan]) -> Iterator[list[SpanScore]]:
    """After each forward pass, the spans that it finished. Spans that share a prefix should be neighbours."""
    packed = {number: span for number, span in enumerate(spans) if len(span.tokens) - 1 <= network.reach}
    if packed:
        yield from _packed(network, packed)
    yield from _padded(network, {number: span for number, span in enumerate(spans) if number not in packed})


def _packed(network: ModelRunner, numbered: dict[int, TokenSpan]) -> Iterator[list[SpanScore]]:
    numbers, spans = list(numbered), list(numbered.values())
    tree = PrefixTree(network, [span.tokens[:-1] for span in spans])
    left = np.array([len(span.tokens) - span.start for span in spans])
    nodes = np.concatenate([path[span.start - 1 :] for path, span in zip(tree.paths, spans, strict=True)])
    order = np.argsort(nodes, kind="stable")
    nodes, owners = nodes[order], np.repeat(np.arange(len(spans)), left)[order]
    targets = np.concatenate([span.tokens[span.start :] for span in spans])[order]
    sums, greedy = np.zeros(len(spans)), np.ones(len(spans), bool)
    begin = 0
    while begin < tree.size:
        end = min(begin + network.pass_tokens, tree.size)
        here = slice(*np.searchsorted(nodes, np.array([begin, end], nodes.dtype)))
        wanted, rows = np.unique(nodes[here], return_inverse=True)
        try:
            # Some models cannot run their output layer on no tokens at all.
            wanted = wanted if len(wanted) else np.array([begin])
            values, likeliest = _read(tree.compute(begin, end, wanted), rows, targets[here])
        except (RuntimeError, MemoryError) as error:
            network.shrink(error)
            continue
        tree.advance()
        np.add.at(sums, owners[here], values)
        np.logical_and.at(greedy, owners[here], likeliest)
        np.subtract.at(left, owners[here], 1)
        yield [SpanScore(numbers[i], float(sums[i]), bool(greedy[i])) for i in np.unique(owners[here]) if not left[i]]
        begin = end


def _padded(network: ModelRunner, spans: dict[int, TokenSpan]) -> Iterator[list[SpanScore]]:
    """No prefix is reused, but choices that differ only in their last token still share a row."""
    by_input = defaultdict(list)
    for number, span in spans.items():
        by_input[span.tokens[:-1].tobytes(), span.start].append(number)
    groups = sorted(by_input.values(), key=lambda group: -len(spans[group[0]].tokens))
    while groups:
        count = 1 if network.length_matters else max(1, network.pass_tokens // len(spans[groups[0][0]].tokens))
        leaders = [spans[group[0]] for group in groups[:count]]
        wanted: list[Indexes] = [np.arange(span.start - 1, len(span.tokens) - 1) for span in leaders]
        places = np.split(np.arange(sum(map(len, wanted))), np.cumsum([len(one) for one in wanted])[:-1])
        rows = {number: place for group, place in zip(groups, places, strict=False) for number in group}
        targets = np.concatenate([spans[number].tokens[spans[number].start :] for number in rows])
        try:
            inputs = [span.tokens[:-1] for span in leaders]
            values, likeliest = _read(network.padded(inputs, wanted), np.concatenate(list(rows.values())), targets)
        except (RuntimeError, MemoryError) as error:
            network.shrink(error)
            continue
        starts = np.cumsum([0, *map(len, rows.values())])[:-1]
        sums, greedy = np.add.reduceat(values, starts), np.logical_and.reduceat(likeliest, starts)
        yield list(map(SpanScore, rows, sums.tolist(), greedy.tolist()))
        del groups[:count]


def _read(logits: Tensor, rows: Indexes, targets: Indexes) -> tuple[np.ndarray, np.ndarray]:
    """The log-probability of each target in its row of the logits, and whether greedy decoding would pick it."""
    at, tokens = (torch.as_tensor(numbers, dtype=torch.long, device=logits.device) for numbers in (rows, targets))
    chosen, tops = logits[at, tokens].float(), logits.amax(-1).float()
    # A few rows at a time stay in the processor's cache.
    step = 8 if logits.is_cpu else 256
    best = torch.cat([part.log_softmax(-1, torch.float32).amax(-1) for part in torch.split(logits, step)])
    values, likeliest = (chosen - tops[at] + best[at]).cpu().numpy(), (chosen == tops[at]).cpu().numpy()
    # Among equals, greedy decoding takes the first.
    if len(tied := np.flatnonzero(likeliest)):
        firsts = torch.cat([logits[part].argmax(-1) for part in torch.split(at[tied], step)])
        likeliest[tied] = (firsts == tokens[tied]).cpu().numpy()
    return values.astype(np.float64), likeliest
