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
    span_index: int
    loglikelihood: float
    greedy: bool
    """Whether greedy decoding would have generated the scored tokens."""


def score_spans(runner: ModelRunner, spans: list[TokenSpan]) -> Iterator[list[SpanScore]]:
    """Yield the scores that each forward pass finished. Spans that share a prefix should be next to each other."""
    packable = {index: span for index, span in enumerate(spans) if runner.can_pack(len(span.tokens) - 1)}
    if packable:
        yield from _score_packed(runner, packable)
    yield from _score_padded(runner, {index: span for index, span in enumerate(spans) if index not in packable})


def _score_packed(runner: ModelRunner, spans_by_index: dict[int, TokenSpan]) -> Iterator[list[SpanScore]]:
    indexes = list(spans_by_index)
    spans = list(spans_by_index.values())
    tree = PrefixTree(runner, [span.tokens[:-1] for span in spans])
    nodes, targets, owners = _targets_by_node(tree, spans)
    remaining = np.bincount(owners)
    sums = np.zeros(len(spans))
    greedy = np.ones(len(spans), bool)
    scores: list[SpanScore] = []
    begin = 0
    while begin < tree.size:
        end = min(begin + runner.max_batch_tokens, tree.size)
        in_pass = slice(*np.searchsorted(nodes, np.array([begin, end], nodes.dtype)))
        wanted, rows = np.unique(nodes[in_pass], return_inverse=True)
        if not len(wanted):
            wanted = np.array([begin])  # Some models cannot run their output layer on zero tokens.
        try:
            logits = tree.forward(begin, end, wanted)
            # A GPU is still computing this pass. The scores of the one before are stored in the meantime.
            yield scores
            scores = []
            logprobs, is_argmax = _target_logprobs(logits, rows, targets[in_pass])
        except (RuntimeError, MemoryError) as error:
            yield scores
            scores = []
            runner.shrink_or_raise(error)
            continue
        del logits  # The next pass needs their memory.
        tree.commit()
        np.add.at(sums, owners[in_pass], logprobs)
        np.logical_and.at(greedy, owners[in_pass], is_argmax)
        np.subtract.at(remaining, owners[in_pass], 1)
        finished = [i for i in np.unique(owners[in_pass]) if not remaining[i]]
        scores = [SpanScore(indexes[i], float(sums[i]), bool(greedy[i])) for i in finished]
        begin = end
    yield scores


def _targets_by_node(tree: PrefixTree, spans: list[TokenSpan]) -> tuple[Indexes, Indexes, Indexes]:
    """For every scored token: the node that predicts it, its id, and its span. All three are sorted by node."""
    nodes = np.concatenate([path[span.start - 1 :] for path, span in zip(tree.paths, spans, strict=True)])
    targets = np.concatenate([span.tokens[span.start :] for span in spans])
    owners = np.repeat(np.arange(len(spans)), [len(span.tokens) - span.start for span in spans])
    order = np.argsort(nodes, kind="stable")
    return nodes[order], targets[order], owners[order]


def _score_padded(runner: ModelRunner, spans: dict[int, TokenSpan]) -> Iterator[list[SpanScore]]:
    """This reuses no prefix, but choices that differ only in their last token form a group that shares one row."""
    by_input = defaultdict(list)
    for index, span in spans.items():
        by_input[span.tokens[:-1].tobytes(), span.start].append(index)
    groups = sorted(by_input.values(), key=lambda group: -len(spans[group[0]].tokens))
    while groups:
        longest = len(spans[groups[0][0]].tokens)
        batch_size = 1 if runner.uses_longrope else max(1, runner.max_batch_tokens // longest)
        try:
            scores = _score_padded_batch(runner, spans, groups[:batch_size])
        except (RuntimeError, MemoryError) as error:
            runner.shrink_or_raise(error)
            continue
        yield scores
        del groups[:batch_size]


def _score_padded_batch(runner: ModelRunner, spans: dict[int, TokenSpan], groups: list[list[int]]) -> list[SpanScore]:
    inputs = []
    wanted: list[Indexes] = []
    logit_rows: dict[int, Indexes] = {}
    offset = 0
    for group in groups:
        span = spans[group[0]]
        inputs.append(span.tokens[:-1])
        wanted.append(np.arange(span.start - 1, len(span.tokens) - 1))
        logit_rows |= dict.fromkeys(group, offset + np.arange(len(wanted[-1])))
        offset += len(wanted[-1])
    targets = np.concatenate([spans[index].tokens[spans[index].start :] for index in logit_rows])
    logits = runner.forward_padded(inputs, wanted)
    logprobs, is_argmax = _target_logprobs(logits, np.concatenate(list(logit_rows.values())), targets)
    starts = np.cumsum([0, *map(len, logit_rows.values())])[:-1]
    sums = np.add.reduceat(logprobs, starts)
    greedy = np.logical_and.reduceat(is_argmax, starts)
    return list(map(SpanScore, logit_rows, sums.tolist(), greedy.tolist()))


def _target_logprobs(logits: Tensor, rows: Indexes, targets: Indexes) -> tuple[np.ndarray, np.ndarray]:
    """The log-probability of each target in its row of the logits, and whether greedy decoding would pick it."""
    row_ids = torch.as_tensor(rows, dtype=torch.long, device=logits.device)
    target_ids = torch.as_tensor(targets, dtype=torch.long, device=logits.device)
    target_logits = logits[row_ids, target_ids].float()
    max_logits = logits.amax(-1).float()[row_ids]
    chunk_size = 8 if logits.is_cpu else 256  # A few rows at a time stay in the CPU's cache.
    chunks = torch.split(logits, chunk_size)
    max_logprobs = torch.cat([chunk.log_softmax(-1, torch.float32).amax(-1) for chunk in chunks])[row_ids]
    logprobs = (target_logits - max_logits + max_logprobs).cpu().numpy()
    is_argmax = (target_logits == max_logits).cpu().numpy()
    # If several tokens have the highest logit, greedy decoding takes the first.
    candidates = np.flatnonzero(is_argmax)
    if len(candidates):
        firsts = torch.cat([logits[chunk].argmax(-1) for chunk in torch.split(row_ids[candidates], chunk_size)])
        is_argmax[candidates] = (firsts == target_ids[candidates]).cpu().numpy()
    return logprobs.astype(np.float64), is_argmax
