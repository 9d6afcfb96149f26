"""One forward pass of a transformers model, with the output layer run only where its result is used."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface

from evalmake.models.tokens import Tokens

Indexes = NDArray[np.integer[Any]]

_HARMLESS = {"dropout", "position_ids", "cache_position", "use_cache", "is_causal", "output_attentions"}
_HARMLESS |= {"output_hidden_states", "output_router_logits", "return_dict", "logits_to_keep"}


class Layout(Protocol):
    """Says which tokens see which, in a pass where many sequences lie end to end without padding."""

    def attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int) -> Tensor:
        """Tensors are [tokens, heads, width]. `window` is how far back a token sees, or 0 for all the way."""


@dataclass
class _Pass:
    layout: Layout
    windows: list[int] = field(default_factory=list)
    """Of each layer so far."""
    token_bytes: int = 0


def _attention(
    module: object, query: Tensor, key: Tensor, value: Tensor, attention_mask: object, *, packed: _Pass, **options: Any
) -> tuple[Tensor, None]:
    scale, window = options.pop("scaling", None), options.pop("sliding_window", None) or 0
    if attention_mask is not None or any(
        option is not None for name, option in options.items() if name not in _HARMLESS
    ):
        raise NotImplementedError(f"attention with {', '.join(options.keys() - _HARMLESS) or 'a mask of its own'}")
    query, key, value = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
    output = packed.layout.attend(len(packed.windows), query, key, value, scale, window)
    packed.windows.append(window)
    packed.token_bytes += key[0].nbytes + value[0].nbytes
    return output[None], None


AttentionInterface.register("evalmake", _attention)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float | None) -> Tensor:
    """Attention over [tokens, heads, width]. Heads that share keys are given a view of them, not a copy."""
    groups = torch.unflatten(query, 1, (key.shape[1], -1)).permute(1, 2, 0, 3)
    key, value = (tensor.transpose(0, 1)[:, None].expand(-1, groups.shape[1], -1, -1) for tensor in (key, value))
    output = torch.nn.functional.scaled_dot_product_attention(groups, key, value, mask, scale=scale)
    return output.permute(2, 0, 1, 3).flatten(1, 2)


def mask_of(distance: Indexes, window: int, like: Tensor) -> Tensor:
    """The mask by which each query sees the keys that lie behind it, and no further than the window."""
    hidden = (distance < 0) | (distance >= window) if window else distance < 0
    return like.new_zeros(distance.shape).masked_fill_(torch.from_numpy(hidden).to(like.device), -torch.inf)


def out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in ("out of memory", "allocate memory"))


class ModelRunner:
    def __init__(self, model: Any, room: int) -> None:
        self.model, self.device = model, model.device
        self.config = model.config.get_text_config()
        on_cpu = self.device.type == "cpu"
        self.pass_tokens = 1024 if on_cpu else 4096
        """Tokens in a forward pass."""
        self.block = 128 if on_cpu else 1024
        """Queries in one call of the attention kernel. Smaller blocks waste less on what the mask hides."""
        self.room = room
        """Bytes for the keys and values of the replies being written."""
        self._at_first = self.pass_tokens, room
        self.reach = 0
        """The longest sequence that can be packed. `probe` finds it out."""
        self.pads = False
        """Whether padding on the left leaves the model's own `generate` unchanged. `probe` finds it out."""
        self.length_matters = "longrope" in str(getattr(self.config, "rope_parameters", None))
        """Past some length, the longest sequence in a pass changes the positions of all."""
        self.token_bytes = 1
        self.windows: list[int] = []
        self._own_attention = self._attention = model.config._attn_implementation
        stacks = [part for part in model.modules() if isinstance(part, torch.nn.ModuleList) and len(part)]
        last = [stack[-1].mlp for stack in stacks if hasattr(stack[-1], "mlp")]
        self.last_mlp: Any = last[0] if len(last) == 1 and type(last[0]).__name__.endswith("MLP") else None

    def shrink(self, error: Exception) -> None:
        """Halve the batches if memory ran out and they can be. Otherwise, raise the error."""
        if not out_of_memory(error) or self.pass_tokens == 1:
            self.pass_tokens, self.room = self._at_first  # Small batches did not help, and would slow other datasets.
            raise error
        self.pass_tokens //= 2
        self.room //= 2

    def packed(self, tokens: Tokens, positions: Indexes, layout: Layout, wanted: Indexes) -> Tensor:
        """The logits after the wanted tokens."""
        self.use_attention("evalmake")
        keep, this = self.tensor(wanted), _Pass(layout)
        with ExitStack() as hooks:
            if self.last_mlp and len(wanted) < len(tokens):
                # Nothing reads what the last layer makes of the other tokens.
                def spread(module: object, inputs: object, output: Tensor) -> Tensor:
                    whole = output.new_zeros(1, len(tokens), output.shape[-1])
                    return whole.index_copy_(1, keep.to(output.device), output)

                hooks.enter_context(_narrowed(self.last_mlp, keep))
                hooks.enter_context(self.last_mlp.register_forward_hook(spread))
            logits = self._logits(tokens[None], keep, position_ids=self.tensor(positions)[None], packed=this)
        self.windows, self.token_bytes = this.windows, this.token_bytes
        return logits

    def padded(self, rows: list[Tokens], wanted: list[Indexes]) -> Tensor:
        """The same for any architecture. Padding on the right needs no mask, as no token sees a later one."""
        self.use_attention(None)
        width = max(map(len, rows))
        keep = np.concatenate([places + width * number for number, places in enumerate(wanted)])
        return self._logits(np.stack([np.pad(row, (0, width - len(row)), "edge") for row in rows]), self.tensor(keep))

    def use_attention(self, name: str | None) -> None:
        """None is the model's own."""
        if (name := name or self._own_attention) != self._attention:
            self.model.set_attn_implementation(name)
            self._attention = name

    def tensor(self, numbers: Indexes) -> Tensor:
        return torch.from_numpy(numbers.astype(np.int64)).to(self.device)

    def _logits(self, tokens: Tokens, keep: Tensor, **inputs: Any) -> Tensor:
        # A hook, and not a call of the layer, keeps what a model does to its logits afterwards, such as capping them.
        head = self.model.get_output_embeddings()
        with _narrowed(head, keep) if head else ExitStack():
            logits: Tensor = self.model(input_ids=self.tensor(tokens), use_cache=False, **inputs).logits.flatten(0, -2)
        return logits if len(logits) == len(keep) else logits[keep.to(logits.device)]


def _narrowed(module: torch.nn.Module, keep: Tensor) -> torch.utils.hooks.RemovableHandle:
    """While this is open, the module is given only the tokens to keep."""
    return module.register_forward_pre_hook(
        lambda _, inputs: (inputs[0].flatten(0, -2)[keep.to(inputs[0].device)][None], *inputs[1:])
    )
