"""What every kind of model has in common."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, Self, TypeVar

from evalmake.config.settings import NonNegativeInt, PositiveFloat, PositiveInt, Settings
from evalmake.errors import UserError
from evalmake.files import digest
from evalmake.models.money import Price
from evalmake.models.served import Description
from evalmake.models.thinking import Markers, parse_reply
from evalmake.records import Reply, Request, Usage

T = TypeVar("T")

LOGPROB_METHODS = ("loglikelihood", "perplexity")
"""The methods that ask for likelihoods."""
LETTERS = "weigh: letter"
LIKELIHOODS = (*(f"method: {method}" for method in LOGPROB_METHODS), LETTERS)
BEYOND_TEXT = ("tools", "functions", "images")


class Model(Protocol):
    async def __call__(self, request: Request, /) -> Reply: ...


class Failed(Exception):
    """This request got no reply, and that is not the model's doing. It is never stored or scored."""


class Passing(Failed):
    """A failure that another try may not meet."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait
        """Seconds, if the server named any."""


class RateLimitError(Passing):
    """We are over the provider's limit."""


class Unreachable(Passing):
    """No connection could be made."""


class InternalError(Passing):
    """A 500 or 501: the server is there, and could not handle the request."""


class GatewayTimeout(Passing):
    """The request failed after a long wait, so it has most likely been billed."""


class Rejected(Failed):
    """The server turns down this request for good, for a reason that we cannot classify."""


class Stop(UserError):
    """No request to this model can succeed until the user acts."""


async def gather_all(steps: Iterable[Awaitable[T]]) -> list[T]:
    """Like `gather`, but a failure waits for the other steps, so that their replies are stored and not paid again."""
    results = await asyncio.gather(*steps, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, BaseException)]:
        raise next((error for error in errors if isinstance(error, Stop)), errors[0])
    return [result for result in results if not isinstance(result, BaseException)]


def parsing(model: Model, markers: Markers) -> Model:
    """The model, with reasoning split off its replies and stop strings applied."""

    async def ask(request: Request) -> Reply:
        return parse_reply(await model(request), request, markers)

    return ask


@dataclass
class Activity:
    """What a model tells the terminal about itself."""

    retries: int = 0
    unused_tokens: int = 0
    stopped: str = ""
    """Why nothing more may be sent."""
    note: str = ""
    """The latest thing worth saying, such as the cause of a retry."""
    reused: int = 0
    reused_days: set[int] = field(default_factory=set)
    """When the reused replies were made, in days since 1970."""


@dataclass(frozen=True)
class Seat:
    """Where a model is being run."""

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
    """Those that it will be asked by. `weigh: letter` is listed as `LETTERS`, since it needs no echo."""
    folder: Path = Path()
    """The model's own folder in the store, once its identity is known."""
    billed: Callable[[Request, Usage], None] = lambda request, usage: None
    """To be told of tokens that were charged for a reply of no use."""

    @property
    def writer(self) -> str:
        """Names the journals of this job, over all its attempts."""
        return f"{self.run}-{digest(self.name, self.shard, self.judging)[:8]}"


class Override(Settings, frozen=True, kw_only=True):
    """Under a model's `overrides:`, by the name of a dataset."""

    system: str | None = None
    """Replaces the dataset's system prompt. An empty one removes it."""
    params: dict[str, Any] = {}
    """Parameters that win over the model's and the dataset's."""


class Backend(Settings, frozen=True, kw_only=True):
    """Under `models:`, by name. These keys serve every kind of model."""

    stored: ClassVar[bool] = True
    """Whether replies cost anything, and so are kept."""
    remote: ClassVar[bool] = False
    """Whether a server gives the replies. A server may break, or get other weights, while the config stays the same."""

    max_workers: PositiveInt = 32
    """Requests in flight, over all datasets and shards."""
    shards: PositiveInt = 1
    """Inference jobs that split this model's work."""
    params: dict[str, Any] = {}
    """Request parameters, sent as given. `null` removes a dataset's parameter."""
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

    def resolve(self, folder: Path, where: str) -> Self:
        """These settings with paths made absolute, or a UserError. `folder` is the config file's."""
        return self

    def check_files(self) -> None:
        """Raise a UserError for a bad file of its own. It may be slow, so it is called only when there is work."""

    def check_params(self, params: dict[str, Any], where: str) -> None:
        """Raise a UserError if it is known beforehand that this model would refuse these request parameters."""

    @abstractmethod
    def identity(self) -> dict[str, Any]:
        """What makes this model the same model tomorrow. Replies are stored under it, so it holds no secret."""

    def under_revision(self, name: str) -> Self | None:
        """These settings with that `revision`, if this kind of model has one."""
        return None

    async def describe_servers(self) -> list[Description]:
        """What each of its servers says of the weights that it holds. It must be quick, and never fail."""
        return []

    def in_batches(self) -> bool:
        """Whether requests go through a Batch API."""
        return False

    def fingerprint(self) -> object:
        """Changes when predictions would. It is taken at every start, so it must be quick and work offline."""
        return self.identity()

    def fetch(self) -> None:
        """Download what its jobs will need, for nodes with no internet."""

    def missing_credentials(self) -> str:
        """What it would need from the environment in order to be asked, and does not have."""
        return ""

    def unsupported_features(self) -> dict[str, str]:
        """What a dataset may not say, such as `images` or `method: perplexity`, each with the reason."""
        return {}

    def may_be_base_model(self) -> bool:
        """Whether it may be a base model, which has no turn to end."""
        return False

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
        """Samples begun and not finished. More than the workers, so that a wait for a retry idles none of them."""
        return 3 * self.workers(seat)

    @abstractmethod
    def open(self, seat: Seat) -> AbstractAsyncContextManager[Model]:
        """The model, holding itself to its limits. Called only when a reply is missing from the store."""
