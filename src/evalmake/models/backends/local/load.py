"""Weights and a tokenizer from a folder, onto the best device."""

import threading
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer

from evalmake import machine
from evalmake.files import read_json
from evalmake.models.backends.local.checkpoint import has_tokenizer
from evalmake.models.backends.local.layers import speed_up
from evalmake.models.backends.local.runner import ModelRunner
from evalmake.models.base import Stop

_LENGTH_KEYS = ("max_position_embeddings", "n_positions", "n_ctx", "max_seq_len", "seq_length")
_loading = threading.Lock()
"""transformers patches its own classes while it loads. A model that loads beside another loses its tied weights."""


def load_tokenizer(folders: list[Path], remote_code: bool) -> Any:
    """An adapter's tokenizer is preferred, since it may have been trained with another chat template."""
    source = next(filter(has_tokenizer, reversed(folders)), None)
    if not source:
        raise Stop(f"{folders[0]} holds no tokenizer. Save it there with `tokenizer.save_pretrained`.")
    return AutoTokenizer.from_pretrained(source, trust_remote_code=remote_code)


def load_runner(
    folders: list[Path], dtype: str, gpus: int | None, remote_code: bool, gpu_locks: ExitStack
) -> ModelRunner:
    """`folders` are the model's and then its adapter's, if any. Its GPUs stay locked until `gpu_locks` closes."""
    folder, *adapters = folders
    config = folder / "generation_config.json"
    if config.exists() and read_json(config, dict) is None:
        raise Stop(f"{config} is not valid JSON. Fix it, because it names the tokens that end a reply.")
    transformers.logging.disable_progress_bar()
    devices = _claim_gpus(1 if gpus is None else gpus, gpu_locks) if torch.cuda.is_available() else []
    placement = _placement(devices, gpus)
    with _loading:
        model, report = AutoModelForCausalLM.from_pretrained(
            folder, dtype=getattr(torch, dtype), trust_remote_code=remote_code, output_loading_info=True, **placement
        )
    if missing := sorted(report["missing_keys"]):
        raise Stop(f"{folder} lacks weights that a {type(model).__name__} needs, such as {missing[0]}.")
    for adapter in adapters:
        model = _with_adapter(model, adapter)
    return runner_for(model)


def runner_for(model: Any) -> ModelRunner:
    speed_up(model)
    devices = {weight.device.index for weight in model.parameters() if weight.is_cuda}
    return ModelRunner(model.eval(), _kv_cache_bytes(sorted(devices)))


def _placement(devices: list[int], gpus: int | None) -> dict[str, Any]:
    """The arguments of `from_pretrained` that say where the weights go."""
    if len(devices) > 1:
        free = {device: int(0.85 * torch.cuda.mem_get_info(device)[0]) for device in devices}
        return {"device_map": "balanced", "max_memory": free}
    if devices:
        return {"device_map": devices[0]}
    if gpus != 0 and torch.backends.mps.is_available():
        return {"device_map": "mps"}
    if gpus:
        raise Stop(f"it asks for `gpus: {gpus}`, and torch finds none here.")
    return {}


def _kv_cache_bytes(devices: list[int]) -> int:
    if devices:
        return int(0.7 * len(devices) * min(map(_free_bytes, devices)))
    # Be careful on a CPU: a process that takes too much memory is killed, so it cannot retry with a smaller batch.
    return min(psutil.virtual_memory().available // 4, 2 << 30)


def _free_bytes(device: int) -> int:
    """This includes the memory that torch holds for reuse, which is a lot after a training step."""
    unused = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + unused


def context_length(runner: ModelRunner, tokenizer: Any, max_length: int | None) -> int:
    """The user's `max_length`, or else what the model's config says, or else what its tokenizer says."""
    stated = next(filter(None, (getattr(runner.config, key, None) for key in _LENGTH_KEYS)), 0)
    if max_length and 0 < stated < max_length:
        raise Stop(f"max_length is {max_length}, but the model holds {stated} tokens.")
    if max_length:
        return max_length
    if stated > 0:
        return int(stated)
    if tokenizer.model_max_length < 1e9:  # A tokenizer with no limit has a huge number here.
        return int(tokenizer.model_max_length)
    return 2048


def eos_token_ids(runner: ModelRunner, tokenizer: Any) -> set[int]:
    """Call this before generating anything, because generating replaces the model's generation config."""
    stated = runner.model.generation_config.eos_token_id
    return {tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])} - {None}


def _claim_gpus(count: int, gpu_locks: ExitStack) -> list[int]:
    present = range(torch.cuda.device_count())
    numbers = dict(zip(machine.gpu_names() or map(str, present), present, strict=False))
    if count > len(numbers):
        raise Stop(f"it asks for `gpus: {count}`, and torch finds {len(numbers)} here.")
    return [numbers[name] for name in machine.claim_gpus(numbers, count, gpu_locks)]


def _with_adapter(model: Any, adapter: Path) -> Any:
    """The adapter is not merged into the weights, because half precision would round much of it away."""
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(adapter)
    check_plain_lora(config, str(adapter))
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(missing|unexpected) adapter keys")  # peft would only warn, and skip them.
        return PeftModel.from_pretrained(model, adapter, config=config).get_base_model()


def check_plain_lora(config: Any, adapter: str) -> None:
    if config.peft_type != "LORA" or getattr(config, "alora_invocation_tokens", None):
        raise Stop(f"{adapter} is not a plain LoRA adapter, which is the only kind that can be run.")
