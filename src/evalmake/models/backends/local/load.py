"""Weights and a tokenizer from a folder, onto the best device."""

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


def tokenizer(folders: list[Path], remote_code: bool) -> Any:
    """An adapter's own comes first, since it may have been trained with another chat template."""
    if not (source := next(filter(has_tokenizer, reversed(folders)), None)):
        raise Stop(f"{folders[0]} holds no tokenizer. Save it there with `tokenizer.save_pretrained`.")
    return AutoTokenizer.from_pretrained(source, trust_remote_code=remote_code)


def network(folders: list[Path], dtype: str, gpus: int | None, remote_code: bool, held: ExitStack) -> ModelRunner:
    """From the model's folder, and its adapter's if it has one. `held` keeps its GPUs from other jobs."""
    folder, *adapters = folders
    if (stated := folder / "generation_config.json").exists() and read_json(stated, dict) is None:
        raise Stop(f"{stated} is not valid JSON. Mend it, or replies would run past the end tokens that it names.")
    transformers.logging.disable_progress_bar()
    devices = _claim(1 if gpus is None else gpus, held) if torch.cuda.is_available() else []
    placement: dict[str, Any] = {}
    if len(devices) > 1:
        free = {device: int(0.85 * torch.cuda.mem_get_info(device)[0]) for device in devices}
        placement = {"device_map": "balanced", "max_memory": free}
    elif devices:
        placement = {"device_map": devices[0]}
    elif gpus != 0 and torch.backends.mps.is_available():
        placement = {"device_map": "mps"}
    elif gpus:
        raise Stop(f"it asks for `gpus: {gpus}`, and torch finds none here.")
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=getattr(torch, dtype), trust_remote_code=remote_code, output_loading_info=True, **placement
    )
    if missing := sorted(report["missing_keys"]):
        raise Stop(f"{folder} lacks weights that a {type(model).__name__} needs, such as {missing[0]}.")
    for adapter in adapters:
        model = _adapted(model, adapter)
    speed_up(model)
    if devices:
        room = int(0.6 * len(devices) * min(torch.cuda.mem_get_info(device)[0] for device in devices))
    else:
        # A process that takes too much here is killed and not refused, so there would be no second try.
        room = min(psutil.virtual_memory().available // 4, 2 << 30)
    return ModelRunner(model.eval(), room)


def context_length(network: ModelRunner, tokenizer: Any, wanted: int | None) -> int:
    stated = next(filter(None, (getattr(network.config, key, None) for key in _LENGTH_KEYS)), 0)
    if wanted and 0 < stated < wanted:
        raise Stop(f"max_length is {wanted}, but the model holds {stated} tokens.")
    return int(wanted or max(stated, 0) or (tokenizer.model_max_length if tokenizer.model_max_length < 1e9 else 2048))


def end_tokens(network: ModelRunner, tokenizer: Any) -> set[int]:
    """Read them before anything is generated, which replaces the model's generation config."""
    stated = network.model.generation_config.eos_token_id
    return {tokenizer.eos_token_id, *(stated if isinstance(stated, list) else [stated])} - {None}


def _claim(count: int, held: ExitStack) -> list[int]:
    present = range(torch.cuda.device_count())
    numbers = dict(zip(machine.gpu_names() or map(str, present), present, strict=False))
    if count > len(numbers):
        raise Stop(f"it asks for `gpus: {count}`, and torch finds {len(numbers)} here.")
    return [numbers[name] for name in machine.claim(numbers, count, held)]


def _adapted(model: Any, adapter: Path) -> Any:
    """The adapter is not merged, for in half precision that rounds much of it away."""
    from peft import PeftConfig, PeftModel

    config = PeftConfig.from_pretrained(adapter)
    if config.peft_type != "LORA" or getattr(config, "alora_invocation_tokens", None):
        raise Stop(f"{adapter} is not a plain LoRA adapter, which is the only kind that can be run.")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*(missing|unexpected) adapter keys")  # Or part of it would be left out.
        return PeftModel.from_pretrained(model, adapter, config=config).get_base_model()
