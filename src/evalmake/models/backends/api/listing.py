"""Which weights a server holds, from its list of models."""

import asyncio
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from evalmake.data.values import as_list
from evalmake.errors import UserError
from evalmake.models.backends.api.replicas import ReplicaPool
from evalmake.models.backends.api.settings import ApiSettings
from evalmake.models.base import Failed
from evalmake.models.served import Description

_TIMEOUT_SECONDS = 2


async def describe_replicas(api: ApiSettings) -> list[Description]:
    """What each replica says. One that cannot be reached, or says nothing of its weights, is left out."""
    addresses = as_list(api.base_url)
    described = await asyncio.gather(*(_describe(replace(api, base_url=address)) for address in addresses))
    return [description for description in described if description]


async def _describe(api: ApiSettings) -> Description:
    with suppress(Failed, UserError, OSError, LookupError, TypeError, AttributeError):
        async with ReplicaPool(api) as replicas, asyncio.timeout(_TIMEOUT_SECONDS):
            return _read((await replicas.get("/models")).body["data"], api.model)
    return {}


def _read(listed: list[dict[str, Any]], model: str) -> Description:
    if len(listed) == 1:
        # SGLang and llama.cpp hold one model, and answer with it whatever name a request gives.
        entry = listed[0]
        weights = entry.get("root") or entry["id"]
    else:
        entry = next((entry for entry in listed if entry["id"] == model), {})
        weights = entry.get("root")
    description = {"weights": weights, "size": (entry.get("meta") or {}).get("size")}  # llama.cpp gives a size.
    return {field: str(value) for field, value in description.items() if value}
