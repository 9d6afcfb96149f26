"""Each API format against a real llama.cpp server, and chat through a real LiteLLM proxy in front of it.

EVALMAKE_TEST_LLAMA_SERVER names the `llama-server` program, EVALMAKE_TEST_GGUF a GGUF file of SmolLM2-135M-Instruct,
and EVALMAKE_TEST_LITELLM the `litellm` program. `.ci/run` shows how to get the first two.
"""

import json
import math
import os
import socket
import subprocess
import urllib.request
from contextlib import contextmanager

import pytest
from project import wait_for

# One worker starts the servers for all.
pytestmark = pytest.mark.xdist_group("llama.cpp")
CONTEXT = 256


def named_by(variable):
    if not os.environ.get(variable):
        pytest.skip(f"{variable} is not set: see {os.path.basename(__file__)}")
    return os.environ[variable]


@contextmanager
def serving(command, health_route, log, environment=None):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [*command, "--host", "127.0.0.1", "--port", str(port)]

    def is_healthy():
        assert server.poll() is None, log.read_text()
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address + health_route):
                return True
        except OSError:
            return False

    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, env=environment) as server:
        try:
            wait_for(is_healthy, seconds=180)
            yield address
        finally:
            server.kill()


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    command = [named_by("EVALMAKE_TEST_LLAMA_SERVER"), "--model", named_by("EVALMAKE_TEST_GGUF")]
    command += ["--ctx-size", str(CONTEXT), "--parallel", "1", "--threads", "1"]
    with serving(command, "/health", tmp_path_factory.mktemp("llama") / "log") as address:
        yield address


@pytest.fixture(scope="module")
def litellm(llama, tmp_path_factory):
    program, folder = named_by("EVALMAKE_TEST_LITELLM"), tmp_path_factory.mktemp("litellm")
    target = {"model": "openai/smol", "api_base": f"{llama}/v1", "api_key": "none"}
    config = {
        "model_list": [{"model_name": "smol", "litellm_params": target}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": "sk-local-test-key"},
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    # LiteLLM would download each of these at its start.
    bundled = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
    environment = os.environ | {f"LITELLM_LOCAL_{name}": "True" for name in bundled}
    command = [program, "--config", folder / "config.yaml"]
    with serving(command, "/health/liveliness", folder / "log", environment) as address:
        yield {"base_url": f"{address}/v1", "headers": {"authorization": "Bearer sk-local-test-key"}}


def check_replies_and_outcomes(project, **model):
    rows = [
        {"question": "What is the capital of Italy?", "answer": "Rome"},
        {"question": "Write a long story about the sea.", "answer": "no such words"},
        {"question": "word " * 2 * CONTEXT, "answer": "nothing"},
    ]
    project.dataset("quiz", rows, scorer="contains", params={"max_tokens": 16})
    project.models["m"] = {"model": "smol", "max_workers": 1, **model}
    assert project.evaluate(), project.status("quiz")
    first, second, third = project.predictions("quiz")
    assert (first["outcome"], project.scores("quiz")[0]["scores"]) == ("ok", {"accuracy": 1})
    assert first["usage"]["input_tokens"] == 37
    assert (second["outcome"], second["usage"]["output_tokens"]) == ("truncated", 16)
    assert third["outcome"] == "too_long"


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
def test_llama_cpp_is_read_rightly_in_each_format(project, llama, api, stream):
    base_url = llama if api == "anthropic" else f"{llama}/v1"
    check_replies_and_outcomes(project, base_url=base_url, api=api, stream=stream)


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
def test_chat_works_through_a_litellm_proxy(project, litellm, stream):
    check_replies_and_outcomes(project, stream=stream, **litellm)


def check_letters(project, **model):
    rows = [{"question": "Which letter comes first in the alphabet?", "options": ["A", "B"], "answer": 0}]
    keys = {"choices": "options", "target_is": "index", "method": "loglikelihood", "weigh": "letter"}
    project.dataset("quiz", rows, **keys)
    project.models["m"] = {"model": "smol", "retries": 0, **model}
    assert project.evaluate(), project.status("quiz")
    (prediction,) = project.predictions("quiz")
    assert 0.01 < sum(map(math.exp, prediction["loglikelihoods"])) <= 1
    assert prediction["usage"]["output_tokens"] == 1
    assert project.value("quiz") == 1


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_llama_cpp_weighs_letters_without_an_echo(project, llama, api):
    check_letters(project, base_url=f"{llama}/v1", api=api)


def test_letters_are_weighed_through_a_litellm_proxy(project, litellm):
    check_letters(project, **litellm)
