"""A simulated OpenAI-compatible provider that keeps its own account of what a client did.

It answers the sums in `workloads.py`. The reply and its latency depend only on the question,
so every client gets the same work and the right score is known beforehand.

    python provider.py --port 8000 --latency 0.2 --spread 0.8 --rps 100
    curl localhost:8000/stats
"""

import argparse
import asyncio
import json
import math
import random
import re
import time
from collections import Counter

from aiohttp import web

SUM = re.compile(r"What is (\d+) \+ (\d+)\?")
REASONING = "Line up the digits and add each column from the right, carrying as needed. " * 8
FAULTS = ("500", "503", "html", "cut", "error-in-200")


def answers_rightly(a: int, b: int) -> bool:
    return (a + b) % 4 != 0


def latency_of(a: int, b: int, median: float, spread: float) -> float:
    """Log-normal around `median`, capped at ten times it."""
    return median * min(10.0, math.exp(random.Random(a * 1_000_003 + b).gauss(0, spread)))


def error(status: int, code: str, headers: dict[str, str] | None = None) -> web.Response:
    body = {"error": {"message": code.replace("_", " "), "type": code, "code": code}}
    return web.json_response(body, status=status, headers=headers)


class Provider:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.rng = random.Random(0)
        self.served: Counter[tuple[str, int, int]] = Counter()
        self.counts: Counter[str] = Counter()
        self.in_flight = self.peak = 0
        self.first = self.last = 0.0
        self.allowance, self.refilled = options.rps, time.monotonic()

    def over_rate(self) -> bool:
        """A token bucket that holds one second of requests."""
        rps, now = self.options.rps, time.monotonic()
        self.allowance = min(rps, self.allowance + (now - self.refilled) * rps)
        self.refilled = now
        if self.allowance < 1:
            return True
        self.allowance -= 1
        return False

    def fault(self, request: web.Request) -> web.Response:
        self.counts["faults"] += 1
        kind = self.rng.choice(FAULTS)
        if kind == "html":
            return web.Response(status=502, text="<h1>Bad Gateway</h1>", content_type="text/html")
        if kind == "cut" and request.transport:
            request.transport.abort()
        status = {"503": 503, "error-in-200": 200}.get(kind, 500)
        return error(status, "server_error")

    async def chat(self, request: web.Request) -> web.Response:
        try:
            options, body = self.options, await request.json()
        except ConnectionResetError:
            return error(499, "client_went_away")
        self.counts["requests"] += 1
        self.first = self.first or time.time()
        prompt = json.dumps(body["messages"][-1]["content"])
        sums = SUM.findall(prompt)
        if not sums:
            return error(400, "no_sum_in_prompt")
        if options.reject and options.reject in prompt:
            return error(400, "context_length_exceeded")
        full = options.capacity and self.in_flight >= options.capacity
        if full or (options.rps and self.over_rate()):
            self.counts["throttled"] += 1
            return error(429, "rate_limit_exceeded", {"retry-after": "1"})
        if self.rng.random() < options.faults:
            return self.fault(request)

        a, b = map(int, sums[-1])
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(latency_of(a, b, options.latency, options.spread))
        finally:
            self.in_flight -= 1
        self.served[body["model"], a, b] += 1
        self.last = time.time()
        text = f"{REASONING}\nANSWER: {a + b + (not answers_rightly(a, b))}"
        if body["model"] == "judge":
            text += "\nVerdict: [[tie]]" if "<response-A" in prompt else "\nVerdict: [[correct]]"
        choice = {"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        tokens = len(prompt) // 4
        return web.json_response(
            {
                "id": f"chatcmpl-{self.counts['requests']}",
                "object": "chat.completion",
                "created": int(self.last),
                "model": body["model"],
                "choices": [{"index": i, **choice} for i in range(body.get("n") or 1)],
                "usage": {"prompt_tokens": tokens, "completion_tokens": 150, "total_tokens": tokens + 150},
            }
        )

    async def stats(self, _: web.Request) -> web.Response:
        served = self.served.total()
        return web.json_response(
            {
                **{name: self.counts[name] for name in ("requests", "throttled", "faults")},
                "served": served,
                "paid_twice": served - len(self.served),
                "peak_in_flight": self.peak,
                "first_request_at": self.first,
                "last_reply_at": self.last,
            }
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--latency", type=float, default=0.0, help="median seconds a reply takes")
    parser.add_argument("--spread", type=float, default=0.0, help="sigma of log(latency)")
    parser.add_argument("--rps", type=float, default=0.0, help="429 above this many requests a second")
    parser.add_argument("--capacity", type=int, default=0, help="429 above this many in flight")
    parser.add_argument("--faults", type=float, default=0.0, help="share of requests that fail in passing")
    parser.add_argument("--reject", default="", help="400 for every prompt that holds this text")
    options = parser.parse_args()
    provider, app = Provider(options), web.Application()
    app.router.add_post("/v1/chat/completions", provider.chat)
    app.router.add_get("/stats", provider.stats)
    web.run_app(app, host="127.0.0.1", port=options.port, backlog=4096, access_log=None, print=None)


if __name__ == "__main__":
    main()
