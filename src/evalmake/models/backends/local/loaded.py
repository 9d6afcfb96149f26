"""A transformers model that the caller has loaded already, as in a training loop."""

import copy
import hashlib
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import torch
from msgspec.structs import replace

from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models.backends.local import load, scheduler
from evalmake.models.backends.local.backend import Local
from evalmake.workers import live

_VALUES_HASHED = 4096
"""Of each tensor. That is enough to notice training, and takes no time."""
_LOADING_KEYS = ("adapter", "dtype", "gpus", "cores", "trust_remote_code")


class Loaded(Local, frozen=True, kw_only=True):
    """`local` is its handle in `live.MODELS`, and `revision` is the caller's name for its weights."""

    _checksum: str = ""

    def resolve(self, folder: Path, where: str) -> Self:
        defaults = Local(local="")
        for key in _LOADING_KEYS:
            if getattr(self, key) != getattr(defaults, key):
                raise UserError(f"{where}.{key}: a loaded model runs as it is and where it is. Remove this key.")
        self.check_own_params(where)
        model, tokenizer = live.MODELS[self.local]
        model = _unwrapped(model)
        if not hasattr(model, "generation_config") or model.config.is_encoder_decoder:
            raise UserError(f"{where}.local: a {type(model).__name__} is not a causal language model of transformers.")
        return replace(self, _checksum=_checksum(model, tokenizer))

    def identity(self) -> dict[str, Any]:
        """The checksum keeps apart two training runs that both have a `step-100`."""
        options = {key: value for key, value in self._options().items() if key != "dtype"}
        return {"revision": self.revision, "checksum": self._checksum} | options

    def fingerprint(self) -> object:
        return self.identity()

    def has_slow_identity(self) -> bool:
        return False

    def _saved_chat_template(self) -> str:
        return ""

    def resources(self) -> dict[str, int | str]:
        return {}

    def _load(self, thread: Executor, held: ExitStack) -> scheduler.Engine:
        model, tokenizer = live.MODELS[self.local]
        try:
            runner = load.runner_for(_copy_sharing_weights(_unwrapped(model)))
            return self._engine(runner, copy.deepcopy(tokenizer), thread)
        except Exception as error:
            raise scheduler.explain(error) from error


def _unwrapped(model: Any) -> Any:
    """The transformers model inside the wrappers of `torch.compile`, data parallelism and LoRA."""
    if isinstance(model, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    if hasattr(model, "_orig_mod"):
        return _unwrapped(model._orig_mod)
    if hasattr(model, "get_base_model"):
        load.check_plain_lora(model.active_peft_config, "the model's adapter")
        return _unwrapped(model.get_base_model())
    return model


def _copy_sharing_weights(model: Any) -> Any:
    """The engine changes a model's mode, attention, hooks and generation config. It does that to this copy."""
    attributes = [value for module in model.modules() for value in vars(module).values()]
    tensors = [*model.parameters(), *model.buffers(), *filter(torch.is_tensor, attributes)]
    return copy.deepcopy(model, memo={id(tensor): tensor for tensor in tensors})


def _checksum(model: Any, tokenizer: Any) -> str:
    weights = hashlib.sha256()
    for tensor in model.parameters():
        if not tensor.is_meta:  # It has been offloaded.
            stride = tensor.numel() // _VALUES_HASHED | 1  # An odd stride reaches every column.
            weights.update(tensor.detach().flatten()[::stride].float().cpu().contiguous().numpy())
    config = {key: value for key, value in model.config.to_dict().items() if key not in ("use_cache", "_name_or_path")}
    tokens = (sorted(tokenizer.get_vocab().items()), tokenizer.chat_template, tokenizer.special_tokens_map)
    return digest(weights.hexdigest(), model.dtype, config, model.generation_config.eos_token_id, tokens)
