"""What a run would ask and what the store has already, found without asking anything."""

from collections import Counter
from collections.abc import Iterable
from contextlib import AsyncExitStack, closing
from dataclasses import dataclass, field

from evalmake.episodes.runner import open_episodes
from evalmake.episodes.user import UserModel
from evalmake.models.base import Failed, parsing
from evalmake.models.money import length_limit, prompt_tokens
from evalmake.plan.episodes import episode_setup, user_model
from evalmake.plan.plan import Plan
from evalmake.plan.requests import method_for, request_maker
from evalmake.records import Reply, Request, Sample
from evalmake.store.folders import find_folder
from evalmake.store.journals import Journals, key_of
from evalmake.store.lookup import look_up

USUAL_REPLY_TOKENS = 500


@dataclass
class CostEstimate:
    stored: set[str] = field(default_factory=set)
    new: set[str] = field(default_factory=set)
    """The keys of the requests."""
    steps: set[str] = field(default_factory=set)
    """The keys of the stored steps of episodes."""
    input_tokens: int = 0
    output_tokens: float = 0
    """Estimates for the new requests."""


def mean_reply_lengths(journals: Journals) -> dict[str, float]:
    """In tokens, for each dataset that has stored replies, whatever its prompt and parameters were then."""
    tokens = Counter[str]()
    replies = Counter[str]()
    for entry in journals.entries():
        if entry.reply.usage.output_tokens:
            tokens[entry.dataset] += entry.reply.usage.output_tokens
            replies[entry.dataset] += 1
    return {dataset: tokens[dataset] / count for dataset, count in replies.items()}


async def estimate_cost(
    plan: Plan,
    model: str,
    dataset: str,
    samples: Iterable[Sample],
    journals: Journals,
    counted: set[str],
    mean_length: float | None = None,
) -> CostEstimate:
    """`counted` holds the new requests of earlier estimates, so that none is counted twice. Ours are added."""
    backend = plan.config.models[model]
    task = plan.config.datasets[dataset]
    result = CostEstimate()

    async def pretend(request: Request) -> Reply:
        found = look_up(journals, backend, key_of(request), request)
        if found.entry:
            (result.steps if request.call else result.stored).add(found.entry.key)
            return found.entry.reply
        if request.call:
            raise Failed("this step is not stored")
        length = _expected_length(length_limit(request), mean_length, found.longer_than)
        if found.key not in counted:
            counted.add(found.key)
            result.new.add(found.key)
            result.input_tokens += prompt_tokens(request)
            result.output_tokens += length
        return Reply(text="word " * round(length), loglikelihood=0)

    method = method_for(backend, dataset, task)
    request_for = request_maker(backend, dataset, task)
    pretending = parsing(pretend, backend.reasoning_markers)
    async with AsyncExitStack() as stack:
        if task.takes_steps():
            user = _stored_user(plan, model, dataset, stack)
            episodes = open_episodes(episode_setup(plan, model, dataset), pretending, user)
            method = (await stack.enter_async_context(episodes)).walk
        for sample in samples:
            for repeat in range(task.repeats):
                await method(task, sample, request_for(sample, repeat), pretending)
    return result


def _stored_user(plan: Plan, model: str, dataset: str, stack: AsyncExitStack) -> UserModel | None:
    """A simulated user that says what the store has, and then ends the conversation."""
    user = plan.config.datasets[dataset].user
    if not user:
        return None
    backend = plan.config.judges[user.model]
    journals = stack.enter_context(closing(Journals(find_folder(plan.config.store, backend.identity()))))

    async def pretend(request: Request) -> Reply:
        found = look_up(journals, backend, key_of(request), request)
        return found.entry.reply if found.entry else Reply(text=user.stop)

    return user_model(plan, model, dataset, parsing(pretend, backend.reasoning_markers))


def _expected_length(limit: int | None, mean_length: float | None, longer_than: int) -> float:
    """A reply that was cut off before is taken to be twice as long as it got then."""
    length = max(mean_length or limit or USUAL_REPLY_TOKENS, 2 * longer_than)
    return min(length, limit or length)
