import compileall
import gc
import os
import signal
from pathlib import Path

import pytest

pytest.register_assert_rewrite("project")

from project import ROOT, Project  # noqa: E402
from provider import Provider  # noqa: E402

from evalmake.secrets import add_credential  # noqa: E402

# Tests share few cores, so more threads of torch and NumPy would only wait for each other.
os.environ["OMP_NUM_THREADS"] = "1"
# A shell starts background commands with Ctrl-C ignored, which the runs that we interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Libraries such as torch make very many long-lived objects, which the collector would scan over and over.
gc.set_threshold(50_000, 20, 100)


def pytest_configure(config):
    """Under PYTHONDONTWRITEBYTECODE, each of the tests' many processes would compile the package again."""
    if not hasattr(config, "workerinput"):
        compileall.compile_dir(ROOT / "src", quiet=1)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker imports torch and one starts the browser. Long tests start first, so that short ones fill the end."""
    for item in items:
        if item.get_closest_marker("xdist_group"):
            continue
        if "save_tiny" in vars(item.module):
            item.add_marker(pytest.mark.xdist_group("torch"))
        elif "chromium" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))
    items.sort(key=lambda item: "whole_runs" not in item.nodeid)


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EVALMAKE_CACHE", str(tmp_path / "cache"))


@pytest.fixture(autouse=True)
def own_credentials(monkeypatch):
    monkeypatch.setenv("EVALMAKE_REDACT", "[]")
    add_credential()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    yield project
    project.close()


@pytest.fixture
def providers():
    """Makes servers, and stops them afterwards."""
    made = []
    yield lambda **options: made.append(Provider(**options)) or made[-1]
    for provider in made:
        provider.stop()


@pytest.fixture
def provider(providers):
    return providers()


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("EVALMAKE_TEST_DATA"):
        pytest.skip("EVALMAKE_TEST_DATA does not name a folder of public benchmark data")
    return Path(os.environ["EVALMAKE_TEST_DATA"]).resolve()
