"""An API model put together from its parts."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from evalmake.files import digest
from evalmake.models.backends.api.anthropic_format import MESSAGES
from evalmake.models.backends.api.batches.queue import BatchApi, Batches
from evalmake.models.backends.api.client import Client, Post
from evalmake.models.backends.api.formats import FORMATS
from evalmake.models.backends.api.logprobs.source import LogprobSource
from evalmake.models.backends.api.prompt_cache import CachingPost, PromptCache
from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.backends.api.stream_policy import StreamPolicy
from evalmake.models.base import Model, Seat
from evalmake.models.limits.peers import RateLimitPeers
from evalmake.models.limits.rate_limiter import RateLimiter
from evalmake.models.retry import RetryLoop
from evalmake.records import Reply, Request


def _batch_api(api: ApiSettings, replicas: ReplicaPool) -> BatchApi:
    if api.api == "anthropic":
        from evalmake.models.backends.api.batches.anthropic_batch import AnthropicBatchApi

        return AnthropicBatchApi(replicas, PromptCache() if api.prompt_cache else None)
    from evalmake.models.backends.api.batches.openai_batch import OpenAIBatchApi

    return OpenAIBatchApi(replicas)


@asynccontextmanager
async def connect(api: ApiSettings, seat: Seat) -> AsyncIterator[Model]:
    async with AsyncExitStack() as stack:
        replicas = await stack.enter_async_context(ReplicaPool(api))
        post: Post = StreamPolicy(api, replicas).post
        if api.api == "anthropic" and api.prompt_cache:
            post = CachingPost(post)
        if api.batch:
            batches = Batches(_batch_api(api, replicas), seat.folder / "batches", api.retries, seat.activity)
            stack.push(lambda kind, error, traceback: batches.close(journaled=not error))
            post = batches.post
        peers = None
        if api.rpm or api.tpm:
            account = digest(api.account or seat.folder.name)
            peers = RateLimitPeers(seat.store / "accounts" / account)
            stack.callback(peers.leave)
        format = MESSAGES if api.api == "anthropic" else FORMATS[api.api]
        client = Client(api, seat, post, RateLimiter(api.rpm, api.tpm, peers, seat.activity), format)
        retry_loop = RetryLoop(api.workers(seat), api.retries, seat.activity, client.is_up)
        logprobs = LogprobSource(api, seat, client, retry_loop)

        async def model(request: Request) -> Reply:
            if request.continuation is not None:
                return await logprobs(request)
            return await retry_loop.run(lambda: client(request))

        await logprobs.check()
        yield model
