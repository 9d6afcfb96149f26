"""Forward passes of a transformers model. The output layer runs only on the tokens whose logits are needed.

A pass is either packed or padded. A packed pass lays many sequences end to end and uses our own attention, so a shared
prefix is computed once. A padded pass uses the model's own attention, and works with any architecture.
"""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AttentionInterface, GenerationConfig

from evalmake.models.tokens import Tokens

Indexes = NDArray[np.integer[Any]]

_PACKED_ATTENTION = "evalmake"
_IGNORED_OPTIONS = {
    "cache_position",
    "dropout",
    "is_causal",
    "logits_to_keep",
    "output_attentions",
    "output_hidden_states",
    "output_router_logits",
    "position_ids",
    "return_dict",
    "use_cache",
}
"""Arguments that models pass to an attention function, and that do not change its result."""
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
"""cuDNN's is left out. It builds a kernel for each new shape, and our shapes change at every pass."""


class PackedAttention(Protocol):
    """The attention of one packed pass. It knows which tokens may attend to which."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        """Tensors are [tokens, heads, head size]. `window` is the layer's sliding window, or 0 if it has none."""


@dataclass
class _PackedPass:
    """Travels through the model to each attention layer, and records what those layers are like."""

    attention: PackedAttention
    sliding_windows: list[int] = field(default_factory=list)
    kv_bytes_per_token: int = 0


def _attention_forward(
    module: object,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: object,
    *,
    packed: _PackedPass,
    **options: Any,
) -> tuple[Tensor, None]:
    """What transformers calls in place of its own attention during a packed pass."""
    scale = options.pop("scaling", None)
    window = options.pop("sliding_window", None) or 0
    unsupported = [name for name, option in options.items() if name not in _IGNORED_OPTIONS and option is not None]
    if unsupported or attention_mask is not None:
        raise NotImplementedError(f"its attention uses {', '.join(unsupported) or 'a custom mask'}")
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    layer = len(packed.sliding_windows)
    output = packed.attention.attend(layer, query, key, value, scale, window)
    packed.sliding_windows.append(window)
    packed.kv_bytes_per_token += key[0].nbytes + value[0].nbytes
    return output[None], None


AttentionInterface.register(_PACKED_ATTENTION, _attention_forward)


def causal_mask(query_positions: Tensor, key_positions: Tensor, window: int, like: Tensor) -> Tensor:
    """An additive mask that hides the keys after each query, and those before its sliding window."""
    hidden = key_positions > query_positions
    if window:
        hidden |= key_positions <= query_positions - window
    return like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)


def is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(text in str(error) for text in ("out of memory", "allocate memory"))


class ModelRunner:
    def __init__(self, model: Any, kv_cache_bytes: int) -> None:
        self.model = model
        self.device = model.device
        self.config = model.config.get_text_config()
        on_cpu = self.device.type == "cpu"
        self.max_batch_tokens = 1024 if on_cpu else 8192
        """The tokens in one forward pass."""
        self.query_block_size = 128 if on_cpu else 512
        """The queries in one call of the attention kernel. Smaller blocks waste less work on masked keys."""
        self.decode_block_rows = 16 if on_cpu else 256
        """The decoding rows in one call of it. A block reads only as far as its own longest row."""
        self.kv_cache_bytes = kv_cache_bytes
        """The memory that the KV cache of generation may take."""
        self.kv_reserve_tokens = 64 if on_cpu else 256
        """The room in the KV cache that a sequence gets beyond its length. More room means fewer rows."""
        self._initial_sizes = self.max_batch_tokens, kv_cache_bytes
        self.max_packed_length = 0
        """The longest sequence that a packed pass computes correctly. `probe` sets it."""
        self.supports_left_padding = False
        """Whether left padding leaves the results of transformers' `generate` unchanged. `probe` sets it."""
        self.uses_longrope = "longrope" in str(getattr(self.config, "rope_parameters", None))
        """With LongRoPE, one long sequence changes the position encoding of all the others in its batch."""
        self.kv_bytes_per_token = 1
        self.sliding_windows: list[int] = []
        """One for each attention layer. Like `kv_bytes_per_token`, it is known after the first packed pass."""
        self.last_mlp: Any = _find_last_mlp(model)
        self._default_attention = model.config._attn_implementation
        self._current_attention = self._default_attention

    def can_pack(self, length: int) -> bool:
        return length <= self.max_packed_length

    def shrink_or_raise(self, error: Exception) -> None:
        """Halve the batches if memory ran out and they can still be halved. Otherwise, raise the error."""
        if not is_out_of_memory(error) or self.max_batch_tokens == 1:
            # Small batches did not help, and would slow down the other datasets.
            self.max_batch_tokens, self.kv_cache_bytes = self._initial_sizes
            raise error
        self.max_batch_tokens //= 2
        self.kv_cache_bytes //= 2

    def forward_packed(self, tokens: Tokens, positions: Indexes, attention: PackedAttention, wanted: Indexes) -> Tensor:
        """The logits at the indexes `wanted` of `tokens`."""
        self._use_attention(_PACKED_ATTENTION)
        keep = self.tensor(wanted)
        packed = _PackedPass(attention)

        def scatter_back(module: object, inputs: object, output: Tensor) -> Tensor:
            whole = output.new_zeros(1, len(tokens), output.shape[-1])
            return whole.index_copy_(1, keep.to(output.device), output)

        with ExitStack() as hooks:
            if self.last_mlp and len(wanted) < len(tokens):
                # The last MLP can skip the other tokens, because nothing reads its output for them.
                hooks.enter_context(_only_on_tokens(self.last_mlp, keep))
                hooks.enter_context(self.last_mlp.register_forward_hook(scatter_back))
            logits = self._logits(tokens[None], keep, position_ids=self.tensor(positions)[None], packed=packed)
        self.sliding_windows = packed.sliding_windows
        self.kv_bytes_per_token = packed.kv_bytes_per_token
        return logits

    def forward_padded(self, rows: list[Tokens], wanted: list[Indexes]) -> Tensor:
        """The logits at each row's `wanted` indexes. Right padding needs no mask, as no token sees a later one."""
        self._use_attention(self._default_attention)
        width = max(map(len, rows))
        tokens = np.stack([np.pad(row, (0, width - len(row)), "edge") for row in rows])
        keep = np.concatenate([indexes + width * number for number, indexes in enumerate(wanted)])
        return self._logits(tokens, self.tensor(keep))

    def generate_padded(self, rows: list[Tokens], steps: int, **options: object) -> None:
        """Run transformers' `generate` on left-padded rows. Callers get the tokens through a logits processor."""
        self._use_attention(self._default_attention)
        width = max(map(len, rows))
        tokens = np.stack([np.pad(row, (width - len(row), 0), "edge") for row in rows])
        mask = np.stack([np.arange(width) >= width - len(row) for row in rows]).astype(int)
        self.model.generation_config = GenerationConfig(max_new_tokens=steps, do_sample=False)
        with sdpa_kernel(_ATTENTION_KERNELS):
            self.model.generate(input_ids=self.tensor(tokens), attention_mask=self.tensor(mask), **options)

    def tensor(self, numbers: Indexes) -> Tensor:
        return torch.from_numpy(numbers.astype(np.int64)).to(self.device)

    def _use_attention(self, name: str) -> None:
        if name != self._current_attention:
            self.model.set_attn_implementation(name)
            self._current_attention = name

    def _logits(self, tokens: Tokens, keep: Tensor, **inputs: Any) -> Tensor:
        # Calling the output layer ourselves would skip what some models do after it, such as soft-capping the logits.
        head = self.model.get_output_embeddings()
        with _only_on_tokens(head, keep) if head else ExitStack(), sdpa_kernel(_ATTENTION_KERNELS):
            logits: Tensor = self.model(input_ids=self.tensor(tokens), use_cache=False, **inputs).logits.flatten(0, -2)
        return logits if len(logits) == len(keep) else logits[keep.to(logits.device)]


def _find_last_mlp(model: Any) -> Any:
    """The MLP of the last decoder layer, or None if the model has no single stack of layers with plain MLPs."""
    stacks = [module for module in model.modules() if isinstance(module, torch.nn.ModuleList) and len(module)]
    mlps = [stack[-1].mlp for stack in stacks if hasattr(stack[-1], "mlp")]
    if len(mlps) == 1 and type(mlps[0]).__name__.endswith("MLP"):
        return mlps[0]
    return None


def _only_on_tokens(module: torch.nn.Module, keep: Tensor) -> torch.utils.hooks.RemovableHandle:
    """A context in which the module is given only the tokens at the indexes `keep`."""

    def select(_: object, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        hidden_states, *others = inputs
        return hidden_states.flatten(0, -2)[keep.to(hidden_states.device)][None], *others

    return module.register_forward_pre_hook(select)
