"""The `local` back end, which runs the weights inside the job with transformers."""

import asyncio
import re
from collections.abc import AsyncIterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from msgspec.structs import replace

from evalmake import machine
from evalmake.config.settings import NonNegativeInt, PositiveInt, existing_file, expand_path
from evalmake.errors import UserError
from evalmake.models.backends.local.checkpoint import Checkpoint, DeletedCheckpoint, Dtype, hub_commit
from evalmake.models.backends.local.params import parse_params
from evalmake.models.base import BEYOND_TEXT, Backend, Model, Seat, Stop

if TYPE_CHECKING:
    from evalmake.models.backends.local.runner import ModelRunner
    from evalmake.models.backends.local.scheduler import Engine

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?(@.+)?")
"""Such as `gpt2`, `Qwen/Qwen3-8B` or `org/adapter@v2`."""


class Local(Backend, frozen=True, kw_only=True):
    """A model run in the job. Needs the `local` extra."""

    local: str
    """A name on the Hugging Face hub, or a folder. With `{step}` in it, each folder that matches is a model."""
    revision: str | None = None
    """A branch, tag or commit on the hub."""
    adapter: str | None = None
    """A LoRA adapter: a folder, or a name on the hub with an optional `@revision`. A folder may hold `{step}`."""
    dtype: Dtype | None = None
    """The precision of the weights. By default the checkpoint's own on a GPU, and float32 elsewhere."""
    chat_template: bool | None = None
    """By default generation uses the chat template, and log-likelihoods do not. `true`: both. `false`: neither."""
    max_length: PositiveInt | None = None
    """The most tokens that the model is shown at once. By default, as many as it holds."""
    trust_remote_code: bool = False
    """Run Python code that comes with the model."""
    gpus: NonNegativeInt | None = None
    """GPUs to spread each job's weights over. By default one, if this machine has any. 0 keeps to the processor."""
    cores: PositiveInt | None = None
    """Cores for each job. By default, this machine's divided among the shards, and at most four beside a GPU."""
    max_workers: PositiveInt = 512
    """The most replies that each job writes at once. It writes fewer if the free memory holds fewer."""
    _deleted: DeletedCheckpoint | None = None
    # Whether its jobs ask for a GPU. The plan fixes it, so that all machines of a run agree on the precision.
    _on_gpu: bool = False

    def resolve(self, folder: Path, where: str) -> Self:
        """A hub name becomes `name@commit`, so that all jobs of a run use the same weights."""
        if not (find_spec("transformers") and find_spec("torch")):
            raise UserError(f"{where}: local models need torch and transformers. Install the `local` extra.")
        self.check_own_params(where)
        local = self._locate(self.local, self.revision, "config.json", folder, f"{where}.local")
        adapter = self.adapter and self._locate(self.adapter, None, "adapter_config.json", folder, f"{where}.adapter")
        return replace(self, local=local, adapter=adapter, _on_gpu=bool(self.resources()))

    def check_own_params(self, where: str) -> None:
        self.check_params(self.params, f"{where}.params")
        for dataset, override in self.overrides.items():
            self.check_params(override.params, f"{where}.overrides.{dataset}.params")

    def check_params(self, params: dict[str, Any], where: str) -> None:
        parse_params(params, where)

    def _locate(self, name: str, revision: str | None, config: str, folder: Path, where: str) -> str:
        """An absolute path, or `name@commit` on the hub. `config` is a file that such a checkpoint must have."""
        if self._deleted and name == self._deleted.name:
            return name
        path = (folder / expand_path(name, where)).resolve()
        to_be_made = self._is_made_by_a_rule(name, path)
        if not to_be_made and not path.exists() and _HUB_NAME.fullmatch(name):
            name, _, given = name.partition("@")
            try:
                return f"{name}@{hub_commit(name, given or revision or 'main', config)}"
            except UserError as error:
                raise UserError(f"{where}: {error}") from None
        if revision:
            raise UserError(f"{where}: {path} is a folder, which has no `revision`. Remove that key.")
        if not to_be_made and not (existing_file(name, folder, where) / config).exists():
            message = f"{where}: {path} is not a folder that holds {config}."
            if (path / "adapter_config.json").exists():
                message += " Put an adapter under `adapter`, and its base model here."
            raise UserError(message)
        return str(path)

    def _is_made_by_a_rule(self, name: str, path: Path) -> bool:
        """Whether the folder may be missing for now, because a rule that this model `needs` will write it."""
        if self.needs and not _HUB_NAME.fullmatch(name):
            return True
        needs = [Path(need).resolve() for need in self.needs]
        return any(need.is_relative_to(path) or path.is_relative_to(need) for need in needs)

    def _checkpoints(self) -> list[Checkpoint]:
        """The model, and its adapter if it has one."""
        checkpoints: list[Checkpoint] = []
        for location in filter(None, [self.local, self.adapter]):
            if self._deleted and location == self._deleted.name:
                checkpoints.append(self._deleted)
                continue
            name, commit = (location, "") if Path(location).is_absolute() else location.split("@")
            checkpoints.append(Checkpoint(name, commit, self.trust_remote_code))
        return checkpoints

    def _template_arguments(self) -> dict[str, Any]:
        """The chat template's arguments for log-likelihood requests, which carry no parameters."""
        if not self.chat_template:
            return {}
        return self.params.get("chat_template_kwargs") or {}

    def _dtype(self) -> str:
        """The precision that the weights are loaded in, and that the replies are stored under."""
        if self.dtype:
            return self.dtype
        if self._deleted:
            return self._deleted.dtype
        return self._checkpoints()[0].saved_dtype() if self._on_gpu else "float32"

    def _options(self) -> dict[str, Any]:
        options = {
            "dtype": self._dtype(),
            "chat_template": self.chat_template,
            "chat_template_kwargs": self._template_arguments() or None,
            "max_length": self.max_length,
            "trust_remote_code": self.trust_remote_code or None,
        }
        return {key: value for key, value in options.items() if value is not None}

    def unsupported_features(self) -> dict[str, str]:
        reason = self._why_no_tools()
        unsupported = dict.fromkeys(BEYOND_TEXT, reason) if reason else {}
        return unsupported | {"images": "a local model takes text alone, unless you put it behind a server"}

    def _why_no_tools(self) -> str:
        """What can be told without loading the tokenizer. The job tries the template itself."""
        if self.chat_template is False:
            return "tools are given through the chat template, and it has `chat_template: false`"
        template = self._saved_chat_template()
        return "its chat template has no place for tools" if template and "tools" not in template else ""

    def _saved_chat_template(self) -> str:
        return self._checkpoints()[-1].chat_template()

    def may_be_base_model(self) -> bool:
        return not self.chat_template

    def fingerprint(self) -> object:
        return [checkpoint.fingerprint() for checkpoint in self._checkpoints()], self._options()

    def identity(self) -> dict[str, Any]:
        identity, *adapters = (checkpoint.identity() for checkpoint in self._checkpoints())
        if adapters:
            identity["adapter"] = adapters[0]
        return identity | self._options()

    def has_slow_identity(self) -> bool:
        return any(checkpoint.needs_hashing() for checkpoint in self._checkpoints())

    def fetch(self) -> None:
        for checkpoint in self._checkpoints():
            if checkpoint.commit:
                checkpoint.fetch()

    def resources(self) -> dict[str, int | str]:
        count = min(1, machine.gpus()) if self.gpus is None else self.gpus
        return {"gpu": count} if count else {}

    def threads(self) -> int:
        share = max(1, machine.cores() // self.shards)
        return self.cores or (min(share, 4) if self.resources() else share)

    def max_pending_samples(self, seat: Seat) -> int:
        """Large, so that the engine finds the prefixes that a dataset's samples share."""
        return max(2048, 2 * self.max_workers)

    @asynccontextmanager
    async def open(self, seat: Seat) -> AsyncIterator[Model]:
        with ExitStack() as held:
            thread = ThreadPoolExecutor(1)
            held.callback(thread.shutdown, wait=False)
            seat.activity.note = "loading weights"
            try:
                engine = await asyncio.get_running_loop().run_in_executor(thread, self._load, thread, held)
            finally:
                seat.activity.note = ""
            held.callback(asyncio.create_task(engine.run()).cancel)
            yield engine

    def _load(self, thread: Executor, held: ExitStack) -> "Engine":
        folders = [checkpoint.fetch() for checkpoint in self._checkpoints()]
        before = self.fingerprint()
        threads = machine.prepare_threads(self.threads())
        import torch

        from evalmake.models.backends.local import load, scheduler

        torch.set_num_threads(threads)
        try:
            runner = load.load_runner(folders, self._dtype(), self.gpus, self.trust_remote_code, held)
            engine = self._engine(runner, load.load_tokenizer(folders, self.trust_remote_code), thread)
        except Exception as error:
            raise scheduler.explain(error) from error
        if self.fingerprint() != before:
            raise Stop("the checkpoint changed while it was being loaded. Run again once it has been written.")
        return engine

    def _engine(self, runner: "ModelRunner", tokenizer: Any, thread: Executor) -> "Engine":
        from evalmake.models import tokens
        from evalmake.models.backends.local import load, probe, scheduler

        max_length = load.context_length(runner, tokenizer, self.max_length)
        encoder = tokens.PromptEncoder(
            tokenizer, max_length, self.chat_template, self._template_arguments(), self.reasoning_markers
        )
        engine = scheduler.Engine(runner, encoder, load.eos_token_ids(runner, tokenizer), self.max_workers, thread)
        probe.probe(runner, tokenizer)
        return engine


BACKEND = Local
