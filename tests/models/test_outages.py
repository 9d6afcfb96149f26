import asyncio
import threading

import pytest
from aiohttp import web
from provider import cut, error

from evalmake.models import retry
from evalmake.models.backends.api import client


def whole_replies(provider):
    """A health check may be the first request to find the server back."""
    return sum(count for body, count in provider.served.items() if "max_tokens" not in body)


@pytest.mark.parametrize("fault", [lambda call: error(500), lambda call: web.Response(status=503), cut])
@pytest.mark.parametrize(("retries", "served_before"), [(1, 3), (10, 7)], ids=["midway", "at the last request"])
def test_an_outage_uses_no_retries(project, provider, retries, fault, served_before):
    project.sums()
    project.api(provider, retries=retries, max_workers=1)
    back = []

    def script(call):
        if provider.paid >= served_before and not back:
            back.append(call.time + 0.3)
        return fault(call) if back and call.time < back[0] else None

    provider.script = script
    assert project.evaluate()
    assert (project.value(), whole_replies(provider)) == (0.75, 8)


def test_a_server_that_refuses_connections_for_a_while_is_waited_for(project, provider, providers):
    project.sums(count=20)
    project.api(provider, retries=1, max_workers=2)
    restarted = []

    def restart():
        provider.stop()
        threading.Event().wait(0.3)
        restarted.append(providers(port=provider.port))

    thread = threading.Thread(target=restart)

    def script(call):
        if len(provider.calls) == 6:
            thread.start()
        return asyncio.sleep(60 if len(provider.calls) >= 6 else 0)

    provider.script = script
    assert project.evaluate()
    thread.join()
    assert provider.paid + restarted[0].paid == 20


@pytest.mark.parametrize("status", [500, 503])
def test_replies_that_land_after_an_outage_has_begun_do_not_hide_it(project, provider, status):
    project.sums(count=16)
    project.api(provider, retries=2, max_workers=4)
    provider.latency = 0.05

    def script(call):
        if len(provider.calls) > 8 and call.time < provider.calls[8].time + 0.3:
            return error(status)

    provider.script = script
    assert project.evaluate()
    assert whole_replies(provider) == 16


def test_with_no_retries_an_outage_is_not_waited_for(project, provider):
    project.sums()
    project.api(provider, retries=0, max_workers=1)
    provider.script = lambda call: error(503) if provider.paid >= 4 else None
    assert not project.evaluate()
    assert (project.row()["failed"], len(provider.calls)) == ("4", 8)


def test_an_outage_that_does_not_end_stops_the_model_with_the_cause(project, provider, monkeypatch):
    monkeypatch.setattr(retry, "MAX_OUTAGE_SECONDS", 0.3)
    project.sums(count=100)
    project.api(provider, max_workers=2)
    provider.script = lambda call: error(503, "no healthy upstream") if provider.paid >= 4 else None
    assert not project.evaluate()
    assert "has been down" in project.status()["error"]
    assert "no healthy upstream" in project.status()["error"]
    assert len(provider.calls) < 80


@pytest.mark.parametrize("poisonous", [("+ 2?",), ("+ 7?",), ("+ 5?", "+ 6?", "+ 7?")])
def test_a_request_that_always_gets_a_500_is_not_taken_for_an_outage(project, provider, poisonous):
    project.sums()
    project.api(provider, max_workers=1)
    provider.script = lambda call: error(500) if call.prompt.endswith(poisonous) else None
    assert not project.evaluate()
    assert project.row()["failed"] == str(len(poisonous))
    assert sum(call.prompt.endswith(poisonous) for call in provider.calls) == 11 * len(poisonous)
    health_checks = [call for call in provider.calls if call.body.get("max_tokens") == 16]
    assert len(health_checks) == ("+ 7?" in poisonous)


def test_a_gateways_late_504_gets_few_retries_and_each_is_charged(project, provider, monkeypatch):
    monkeypatch.setattr(client, "_GATEWAY_WAIT_SECONDS", 0)
    project.sums(count=1)
    project.api(provider, params={"max_tokens": 1000}, price={"input": 0, "output": 1000}, budget=4.5)
    provider.script = lambda call: web.Response(status=504, text="<h1>Gateway Time-out</h1>")
    assert not project.evaluate()
    assert len(provider.calls) == 3
    assert not project.evaluate()
    assert "budget" in project.status()["error"]
    assert len(provider.calls) == 4
