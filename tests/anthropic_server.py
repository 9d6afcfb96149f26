"""Anthropic's Messages API on a Provider: plain, streamed, in batches, and as Bedrock and Vertex AI serve it.

It is as strict as the real API on the points that the tests rely on, and has a prompt cache that bills as that does.
"""

import base64
import json
import struct
import zlib
from datetime import UTC, datetime

from aiohttp import web
from provider import Call, answer

FIELDS = {"model", "messages", "max_tokens", "system", "tools", "thinking", "temperature", "stream"}


def failure(status, kind, text):
    return web.json_response({"type": "error", "error": {"type": kind, "message": text}}, status=status)


def text(words):
    return {"type": "text", "text": words}


def blocks_of(message):
    return [text(message["content"])] if isinstance(message["content"], str) else message["content"]


def prompt_of(body):
    return "".join(block.get("text", "") for message in body["messages"] for block in blocks_of(message))


def complaint_about(body):
    if unknown := body.keys() - FIELDS - {"anthropic_version"}:
        return f"{min(unknown)}: Extra inputs are not permitted"
    if body["max_tokens"] <= body.get("thinking", {}).get("budget_tokens", 0):
        return "`max_tokens` must be greater than `thinking.budget_tokens`."
    if "thinking" in body and body.get("temperature", 1) != 1:
        return "`temperature` may only be set to 1 when thinking is enabled."
    if any(message["role"] not in ("user", "assistant") for message in body["messages"]):
        return "Unexpected role."
    if json.dumps(body).count('"cache_control"') > 4:
        return "A maximum of 4 blocks with cache_control may be provided."
    return None


def events_of(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        texts = {key: block[key] for key in ("text", "thinking", "signature") if key in block}
        empty = block | dict.fromkeys(texts, "")
        if "input" in block:
            texts["partial_json"] = json.dumps(block["input"])
            empty["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for key, value in texts.items():
            for piece in (value[:3], value[3:]):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": f"{key}_delta", key: piece}}
        yield {"type": "content_block_stop", "index": index}
    counts = {"input_tokens": None, "output_tokens": usage["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": counts}
    yield {"type": "message_stop"}


def server_sent(events):
    lines = (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return web.Response(text="".join(lines), content_type="text/event-stream")


def aws_frame(event):
    headers = b""
    for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event")):
        headers += struct.pack(f">B{len(name)}sBH", len(name), name, 7, len(value)) + value
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


class AnthropicServer:
    """Set `script` to a function of a body that returns blocks, fields of the message, a response, or None."""

    def __init__(self, provider):
        self.script = lambda body: None
        self.url = provider.url.removesuffix("/v1")
        self.calls = provider.calls
        self.billed = []
        self.cache = set()
        self.has_cache = True
        self.batches = []
        self.expire_after = None
        self.after_create = lambda: None
        provider.routes = {
            "POST /v1/messages/batches$": self.create_batch,
            "GET /v1/messages/batches$": self.list_batches,
            "GET /v1/messages/batches/.*/results": self.batch_results,
            "GET /v1/messages/batches/": self.retrieve_batch,
            "POST (/v1/messages$|/model/|/v1/projects/)": self.messages,
        }

    def usage(self, body):
        """A token for each character."""
        prefix, marked = "", []
        for block in [*body.get("system", []), *(b for message in body["messages"] for b in blocks_of(message))]:
            prefix += block.get("text", "")
            if "cache_control" in block and len(prefix) >= 1024:
                marked.append(prefix)
        if not self.has_cache:
            return {"input_tokens": len(prefix), "output_tokens": 5}
        read = max(map(len, self.cache.intersection(marked)), default=0)
        written = max(map(len, marked), default=0) - read
        self.cache.update(marked)
        cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        return {"input_tokens": len(prefix) - read - written, "output_tokens": 5, **cache}

    def reply(self, body):
        if complaint := complaint_about(body):
            return failure(400, "invalid_request_error", complaint)
        reply = self.script(body)
        if isinstance(reply, web.Response):
            return reply
        if not isinstance(reply, dict):
            reply = {"content": reply or [text(answer(prompt_of(body)))]}
        self.billed.append(prompt_of(body))
        return {"type": "message", "model": "claude", "stop_reason": "end_turn", "usage": self.usage(body)} | reply

    async def messages(self, request):
        body = await request.json()
        self.calls.append(Call(request, body))
        reply = self.reply(body)
        if isinstance(reply, web.Response):
            return reply
        if request.path.endswith("/invoke-with-response-stream"):
            frames = b"".join(map(aws_frame, events_of(reply)))
            return web.Response(body=frames, content_type="application/vnd.amazon.eventstream")
        return server_sent(events_of(reply)) if body.get("stream") else web.json_response(reply)

    def add_batch(self, rows):
        batch = {
            "id": str(len(self.batches)),
            "created_at": datetime.now(UTC).isoformat(),
            "processing_status": "ended",
            "request_counts": {"processing": 0, "succeeded": len(rows)},
        }
        self.batches.append((batch, rows))
        return batch

    async def create_batch(self, request):
        rows = []
        for number, item in enumerate((await request.json())["requests"]):
            if self.expire_after and number >= self.expire_after:
                result = {"type": "expired"}
            elif isinstance(reply := self.reply(item["params"]), web.Response):
                result = {"type": "errored", "error": json.loads(reply.text)}
            else:
                result = {"type": "succeeded", "message": reply}
            rows.insert(0, {"custom_id": item["custom_id"], "result": result})
        self.expire_after = None
        batch = self.add_batch(rows)
        response = self.after_create()
        return web.json_response(batch) if response is None else response

    async def list_batches(self, request):
        """One on each page, newest first."""
        end = int(request.query.get("after_id", len(self.batches)))
        return web.json_response({"data": [batch for batch, _ in self.batches[:end][-1:]], "has_more": end > 1})

    async def retrieve_batch(self, request):
        return web.json_response(self.batches[int(request.path.split("/")[4])][0])

    async def batch_results(self, request):
        _, rows = self.batches[int(request.path.split("/")[4])]
        return web.Response(text="".join(json.dumps(row) + "\n" for row in rows))
