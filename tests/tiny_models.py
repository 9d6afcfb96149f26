"""Tiny models with random weights, and the plain unbatched computations that the engine must agree with."""

import asyncio
import string
from pathlib import Path

from evalmake.models.backends.local.backend import Local
from evalmake.models.base import Seat, parsing
from evalmake.records import Request

START, END = "<s>", "</s>"
WORDS = [START, END, "<think>", "</think>", *string.ascii_letters, *string.digits, *" \n.,:?", "su", "sun"]
MERGES = [("s", "u"), ("su", "n"), ("sun", "s"), ("suns", "e"), ("sunse", "t")]
VOCABULARY = {word: i for i, word in enumerate([*WORDS, "suns", "sunse", "sunset"])}
TEMPLATE = "<s>{% for m in messages %}{{ m.role }}:{{ m.content }}\n{% endfor %}bot:{{ opening }}"

_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA = {**_SIZES, "intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 96}
_LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4, "rope_theta": 1e4}
_TEMPERED = {"attention_chunk_size": 20, "floor_scale": 20, "no_rope_layers": [1, 0]}
ARCHITECTURES = {
    "gpt2": {**_SIZES, "n_positions": 96},
    "llama": _LLAMA,
    "mistral": {**_LLAMA, "sliding_window": 12},
    "gemma3_text": {**_LLAMA, "sliding_window": 12, "layer_types": ["sliding_attention", "full_attention"]},
    "gemma2": {**_LLAMA, "sliding_window": 12, "attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0},
    "phi3": {**_LLAMA, "original_max_position_embeddings": 24, "rope_parameters": _LONGROPE},
    "mixtral": {**_LLAMA, "num_local_experts": 3},
    "phi": _LLAMA,
    "llama4_text": {**_LLAMA, "intermediate_size_mlp": 48, "num_local_experts": 2, **_TEMPERED},
    "bloom": _SIZES,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
    "bert": {**_SIZES, "intermediate_size": 48},
}


def save_tiny(folder, architecture="llama", seed=0, start=False, template=None, **sizes):
    """Returns the model. Its tokenizer has a token for each character, and for `sun` and `sunset`."""
    import torch
    import transformers
    from tokenizers import Tokenizer, decoders, models, processors

    core = Tokenizer(models.BPE(VOCABULARY, MERGES))
    core.decoder = decoders.Fuse()
    if start:
        core.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=[(START, 0), (END, 1)])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, bos_token=START, eos_token=END)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    special = {"bos_token_id": 0, "eos_token_id": 1, "pad_token_id": None}
    keys = {"vocab_size": len(VOCABULARY), "initializer_range": 0.3, **special, **ARCHITECTURES[architecture], **sizes}
    torch.set_num_threads(1)  # More threads only slow down such a small model.
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(transformers.AutoConfig.for_model(architecture, **keys))
    model.save_pretrained(folder)
    return model.eval()


def ids(text):
    return [VOCABULARY[character] for character in text]


def spelt(tokens):
    return "".join(list(VOCABULARY)[token] for token in tokens)


def plain_logits(model, tokens):
    import torch

    with torch.inference_mode():
        return model(torch.tensor([tokens], device=model.device), use_cache=False).logits[0].float()


def plain_weight(model, context, continuation):
    """The log-likelihood of the continuation's tokens, and whether each was the likeliest."""
    rows = plain_logits(model, [*context, *continuation[:-1]])[len(context) - 1 :].log_softmax(-1)
    total = sum(float(row[token]) for row, token in zip(rows, continuation, strict=True))
    return total, rows.argmax(-1).tolist() == list(continuation)


def plain_greedy(model, prompt, count, ends=(1,)):
    written = []
    while len(written) < count and (token := int(plain_logits(model, prompt + written)[-1].argmax())) not in ends:
        written.append(token)
    return written


def request(prompt, continuation=None, repeat=0, **params):
    return Request(
        messages=[{"role": "user", "content": prompt}],
        continuation=continuation,
        repeat=repeat,
        params=params,
        defaults={"temperature": 0},
    )


def ask(folder, requests, adjust=None, **keys):
    """The replies, or the errors in their place. `adjust` is handed the engine's runner once it is loaded."""

    async def asking():
        async with Local(local=str(folder), cores=1, **keys).resolve(Path(), "m").open(Seat("m", Path())) as engine:
            if adjust:
                adjust(engine._runner)
            return await asyncio.gather(*map(parsing(engine, True), requests), return_exceptions=True)

    return asyncio.run(asking())


def small_batches(runner):
    """So that short texts cross the borders of passes and blocks."""
    runner.max_batch_tokens = 23
    runner.query_block_size = 5


def record_passes(runner, passes):
    """Note the number of tokens in each forward pass."""
    embeddings = runner.model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0].numel()))
