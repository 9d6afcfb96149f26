"""Shortcuts around the tokenizer must give what the tokenizer gives."""

import random
from functools import cache

import pytest
from tiny_models import request, save_tiny  # noqa: F401  `save_tiny` puts these tests on the worker that has torch.

from evalmake.models.backends.local.params import SamplingParams
from evalmake.models.backends.local.sequence import Sequence
from evalmake.models.tokens import PromptEncoder

PIECES = ["the", " the", "n", "a", "aa", " ", "  ", "\n", "\n\n", "1", "23", ".", "'s", "é", "日本", "<|end|>", "<|"]


def text(rng, pieces):
    """Some pieces come in long runs, where a tokenizer's choices depend on where the run began."""
    return "".join(rng.choice(PIECES) * rng.choice([1] * 30 + [3, 50, 131]) for _ in range(pieces))


@cache
def trained_tokenizer(kind):
    import tokenizers
    import transformers

    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    if kind == "bytes":
        core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
        core.decoder = tokenizers.decoders.ByteLevel()
    else:
        core.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(split=False, prepend_scheme="first")
        core.decoder = tokenizers.decoders.Metaspace(prepend_scheme="first")
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=330, special_tokens=["<|end|>"], initial_alphabet=alphabet)
    core.train_from_iterator([text(random.Random(seed), 100) for seed in range(20)], trainer)
    template = "{{ messages[0].content }}"
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="<|end|>", chat_template=template)


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece"])
def test_a_long_context_is_tokenized_once_and_each_choice_gets_the_tokens_of_its_whole_text(kind, monkeypatch):
    tokenizer, rng = trained_tokenizer(kind), random.Random(kind)
    contexts = [text(rng, 150) for _ in range(50)]
    cases = [(context, rng.choice([text(rng, 2), "end|>"])) for context in contexts for _ in range(8)]
    expected = tokenizer([context + choice for context, choice in cases])["input_ids"]
    encoder, seen, encode = PromptEncoder(tokenizer, 10**6, False, {}), [], PromptEncoder._encode
    monkeypatch.setattr(PromptEncoder, "_encode", lambda self, texts: seen.extend(texts) or encode(self, texts))
    spans = encoder.spans([request(*case) for case in cases])
    assert [span.tokens.tolist() for (span,) in spans] == expected
    assert sum(map(len, set(seen))) < 5 * sum(map(len, contexts))


@pytest.mark.parametrize("kind", ["bytes", "sentencepiece"])
@pytest.mark.parametrize("stop", ["then", "a ", "é", "n ü", "\n1"])
def test_a_reply_stops_at_the_token_that_completes_its_stop_string(kind, stop):
    tokenizer = trained_tokenizer(kind)
    tokens = tokenizer.encode(f"23.{stop}the 23")
    sequence = Sequence(request("a"), SamplingParams(stop=stop), PromptEncoder(tokenizer, 99, None, {}), set())
    while not sequence.reply:
        sequence.append(tokens.pop(0))
    assert stop in sequence.reply.text
    assert stop not in tokenizer.decode(sequence.output_ids[:-1])
