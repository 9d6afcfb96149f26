"""The interface of a back end. Built-in back ends and plug-ins use the same one."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import msgspec

from evalmake import plugins
from evalmake.config.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings
from evalmake.errors import describe
from evalmake.files import digest
from evalmake.models.call_formats import parse_calls
from evalmake.models.money import Price
from evalmake.models.protocol import Activity as Activity
from evalmake.models.protocol import Failed as Failed
from evalmake.models.protocol import Model as Model
from evalmake.models.protocol import Passing as Passing
from evalmake.models.protocol import Rejected as Rejected
from evalmake.models.protocol import Stop as Stop
from evalmake.models.retry import Retrying
from evalmake.models.served import Description
from evalmake.models.thinking import Markers, parse_reply
from evalmake.plugins.versions import code_version
from evalmake.records import Reply, Request, Usage
from evalmake.secrets import names_a_credential

T = TypeVar("T")

_RETRIES = 10

LOGPROB_METHODS = ("loglikelihood", "perplexity")
"""The methods that ask for likelihoods."""
LETTERS = "weigh: letter"
LIKELIHOODS = (*(f"method: {method}" for method in LOGPROB_METHODS), LETTERS)
BEYOND_TEXT = ("tools", "functions", "environment", "images")


async def gather_all(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure waits for the other steps, so that their replies are stored and not paid again."""
    results = await asyncio.gather(*steps, return_exceptions=True)
    errors = [result for result in results if isinstance(result, BaseException)]
    if errors:
        stops = [error for error in errors if isinstance(error, Stop)]
        raise (stops or errors)[0]
    return [result for result in results if not isinstance(result, BaseException)]


def parsing(model: Model, markers: Markers) -> Model:
    """The model, with tool calls and reasoning split off its replies and stop strings applied."""

    async def ask(request: Request) -> Reply:
        reply = parse_calls(await model(request), request, markers)
        return parse_reply(reply, request, markers)

    return ask


@dataclass(frozen=True)
class Seat:
    """The job in which a model runs: its shard, its store and its progress."""

    name: str
    store: Path
    """The store's folder."""
    shard: int = 0
    shards: int = 1
    activity: Activity = field(default_factory=Activity)
    run: str = ""
    judging: bool = False
    asks: frozenset[str] = frozenset()
    """Digests of the kinds of request that it will send. Jobs with none in common cannot pay for the same reply."""
    methods: frozenset[str] = frozenset()
    """The methods of its datasets. `weigh: letter` is listed as `LETTERS`, since it needs no echo."""
    folder: Path = Path()
    """The model's own folder in the store, once its identity is known."""
    billed: Callable[[Request, Usage], None] = lambda request, usage: None
    """Call it with the tokens that were charged for a reply that cannot be used."""

    @property
    def writer(self) -> str:
        """The name of this job's journals. It stays the same when the job is retried."""
        return f"{self.run}-{digest(self.name, self.shard, self.judging)[:8]}"


class Override(Settings, frozen=True, kw_only=True):
    """Under a model's `overrides:`, by the name of a dataset."""

    system: str | None = None
    """Replaces the dataset's system prompt. An empty one removes it."""
    params: dict[str, Any] = {}
    """Parameters that win over the model's and the dataset's."""


class Backend(Settings, frozen=True, kw_only=True):
    """Under `models:`, by name. These keys serve every kind of model. A plug-in's kind is chosen by its option of the
    same name, or with `backend: NAME`."""

    stored: ClassVar[bool] = True
    """Whether replies cost anything, and so are kept."""
    remote: ClassVar[bool] = False
    """Whether a server gives the replies. A server may break, or get other weights, while the config stays the same."""
    code_version: ClassVar[str] = ""
    """Stands for a plug-in's code in its identity. With it, stored replies outlive an edit until this is changed."""

    max_workers: PositiveInt = 32
    """Requests in flight, over all datasets and shards."""
    shards: PositiveInt = 1
    """Inference jobs that split this model's work."""
    params: dict[str, Any] = {}
    """Request parameters, sent as given. `null` removes a dataset's parameter."""
    sweep: dict[str, list[Any]] = {}
    """Request parameters, each with a list of values. Each combination is a variant. They win over `params`."""
    system: str | None = None
    """Replaces every dataset's system prompt. An empty one removes it."""
    overrides: dict[str, Override] = {}
    """A system prompt or parameters for single datasets."""
    reasoning_markers: Markers = True
    """By default, reasoning is recognised by its form. Name your own markers, or give `false` to keep replies whole."""
    price: Price | None = None
    """With it, results show what they cost."""
    budget: PositiveFloat | None = None
    """The most that this model may cost, over all its entries, shards and runs in this store. Needs `price`."""
    gpus: NonNegativeInt | None = None
    """GPUs for each of its jobs."""
    cores: PositiveInt | None = None
    """Cores for each of its jobs."""
    memory_gb: PositiveFloat | None = None
    """On a cluster, memory for each of its jobs."""
    hours: PositiveFloat | None = None
    """On a cluster, the time limit of each of its jobs."""
    partition: str | None = None
    """On Slurm, the partition for its jobs."""
    needs: list[str] = []
    """Files that other rules make, such as a checkpoint, where evalmake is a module of another workflow."""

    def __init_subclass__(cls) -> None:
        if "identity" in vars(cls):
            cls.identity = _with_plugin_code(cls.identity)  # type: ignore[method-assign, assignment]

    # Asking. A back end defines `ask`, or else `open`. Every other method has a default.

    async def ask(self, request: Request) -> Reply:
        """One request. Raise `Passing` to have it retried, `Failed` to give it up, or `Stop` to end the job."""
        raise NotImplementedError

    def open(self, seat: Seat) -> AbstractAsyncContextManager[Model]:
        """The model, with its own retries and limits. Define it in order to load weights or to hold a connection.

        It is called once in a job, and only when a reply is missing from the store.
        """
        return _open_with_retries(self, seat)

    def identity(self) -> dict[str, Any]:
        """Replies are stored under this, so it must hold all that decides them, and no secret.

        By default it holds the back end's own options and a hash of its code.
        """
        identity: dict[str, Any] = {"backend": type(self).__name__}
        for name in self.__struct_fields__:
            if name not in Backend.__struct_fields__:
                value = msgspec.to_builtins(getattr(self, name), enc_hook=str, order="deterministic")
                identity[name] = digest(value) if names_a_credential(name) else value
        version = code_version_of(self) or code_version(Path(inspect.getfile(type(self))), unrelated=())
        return identity | {"code_version": version}

    def fingerprint(self) -> object:
        """Changes when predictions would. It is taken at every start, so it must be quick and work offline."""
        return self.identity()

    def has_slow_identity(self) -> bool:
        """Whether `identity` will take seconds. If so, the model is opened meanwhile, and its seat has no `folder`."""
        return False

    # Checks, which run before anything is spent.

    def resolve(self, folder: Path, where: str) -> Self:
        """These settings with paths made absolute, or a UserError. `folder` is the config file's."""
        return self

    def check_files(self) -> None:
        """Raise a UserError for a bad file of its own. It may be slow, so it is called only when there is work."""

    def check_params(self, params: dict[str, Any], where: str) -> None:
        """Raise a UserError if this model is known to refuse these request parameters."""

    def missing_credentials(self) -> str:
        """A message about a credential that it needs and the environment lacks. Empty if none is missing."""
        return ""

    def unsupported_features(self) -> dict[str, str]:
        """What it cannot do, in a dataset's words such as `images` or `method: perplexity`, each with the reason."""
        return {}

    def columns(self) -> list[str]:
        """The columns that it reads from `request.row`, which is part of a reply's key. `row` stands for all."""
        return []

    def may_be_base_model(self) -> bool:
        """True for base models, which need a stop string because they emit no end-of-turn token."""
        return False

    # Only for a back end that is `remote`.

    def under_revision(self, name: str) -> Self | None:
        """These settings with that `revision`, if this kind of model has one."""
        return None

    async def describe_servers(self) -> list[Description]:
        """What each of its servers says about the weights that it holds. It must be quick, and never fail."""
        return []

    def in_batches(self) -> bool:
        """Whether requests go through a Batch API."""
        return False

    # Its jobs.

    def fetch(self) -> None:
        """Download what its jobs will need, for nodes with no internet."""

    def resources(self) -> dict[str, int | str]:
        """The Snakemake resources of each of its jobs."""
        return {"gpu": self.gpus} if self.gpus else {}

    def threads(self) -> int:
        """The cores that its job keeps busy. A job that mostly waits takes none."""
        return self.cores or 0

    def workers(self, seat: Seat) -> int:
        """One shard's part of `max_workers`."""
        return len(range(seat.shard, self.max_workers, seat.shards))

    def max_pending_samples(self, seat: Seat) -> int:
        """Samples begun and not finished. More than the workers, so that none is idle while a retry waits."""
        return 3 * self.workers(seat)


@asynccontextmanager
async def _open_with_retries(backend: Backend, seat: Seat) -> AsyncIterator[Model]:
    """The back end's `ask`, with retries and a limit on concurrency. A reply of the wrong form is never stored."""
    method = f"{type(backend).__name__}.ask"

    async def ask(request: Request) -> Reply:
        try:
            reply: object = await backend.ask(request)
        except (ConnectionError, TimeoutError) as error:
            raise Passing(describe(error)) from None
        if not isinstance(reply, Reply) or not isinstance(reply.text, str):
            raise Stop(f"{method} returned {reply!r:.80}. Return a Reply whose `text` is a string.")
        if request.continuation is not None and reply.outcome == "ok" and reply.loglikelihood is None:
            raise Stop(f"{method} gave no `loglikelihood` for the request's `continuation`. Use `method: generate`.")
        return reply

    yield Retrying(ask, backend.workers(seat), _RETRIES, seat.activity)


def _with_plugin_code(identity: Callable[[Backend], dict[str, Any]]) -> Callable[[Backend], dict[str, Any]]:
    """A plug-in's own `identity` gets the version of its code too, so that an edit cannot leave old replies in use."""

    @wraps(identity)
    def with_code(backend: Backend) -> dict[str, Any]:
        if version := code_version_of(backend):
            return identity(backend) | {"code_version": version}
        return identity(backend)

    return with_code


def code_version_of(backend: Backend) -> str:
    """The version of a plug-in's code. It is empty for a built-in back end."""
    plugin = plugins.plugin_of(backend)
    if not plugin:
        return ""
    return backend.code_version or plugin.code_version
