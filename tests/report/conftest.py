"""Opens the report's page in Chromium. A test process starts one browser, and builds each shared run once."""

import asyncio
import itertools
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from project import Project
from provider import Provider
from report_page import many_models, two_models

expect.set_options(timeout=60_000)  # A busy machine is no failure.

QUIET = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
UNANIMATED = "--disable-smooth-scrolling --force-prefers-reduced-motion --wm-window-animations-disabled"
DESKTOP = {"width": 1280, "height": 720}
VISITS = itertools.count()
"""Each visit has a number in its address, so that the browser loads the file anew."""


@pytest.fixture(scope="session")
def chromium():
    """A tab of the browser, and Playwright's event loop. The tests share it, since a new tab starts a new process.

    Playwright leaves its loop marked as running in this thread, where `asyncio.run` would then refuse to start. So the
    mark is set only from a test's first `open_page` to its end.
    """
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=[*QUIET.split(), *UNANIMATED.split()])
        # At half the scale, the layout is the same, and a quarter of the pixels are painted.
        window = browser.new_context(
            device_scale_factor=0.5, offline=True, permissions=["clipboard-read", "clipboard-write"]
        )
        page = window.new_page()
        page.set_default_timeout(60_000)
        loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)
        yield page, loop
        asyncio._set_running_loop(loop)


@pytest.fixture
def open_page(chromium):
    """Opens the page of a project that has run. The page must neither log anything nor ask for anything."""
    page, loop = chromium
    files, complaints = [], []
    listeners = {
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error),
        "request": lambda request: request.url.startswith(files[-1]) or complaints.append(request.url),
    }

    def open_page(project, address="", viewport=DESKTOP, color_scheme="light"):
        asyncio._set_running_loop(loop)
        if not files:
            for event, listener in listeners.items():
                page.on(event, listener)
        files.append((project.results / "report.html").as_uri())
        page.emulate_media(color_scheme=color_scheme)
        if page.viewport_size != viewport:
            page.goto("about:blank")  # Or the last test's page would be laid out again.
            page.set_viewport_size(viewport)
        page.goto(f"{files[-1]}?{next(VISITS)}#{address}")
        return page

    yield open_page
    if files:
        for event, listener in listeners.items():
            page.remove_listener(event, listener)
    asyncio._set_running_loop(None)
    assert not complaints


@pytest.fixture
def visit(project, open_page):
    """Runs the test's own project and opens its page."""

    def visit(address="", **options):
        asyncio._set_running_loop(None)
        project.evaluate()
        return open_page(project, address, **options)

    return visit


@pytest.fixture(scope="session")
def shared_run(tmp_path_factory):
    """Runs the project that `configure(project, provider)` sets up, for a fixture that several tests only read."""

    def shared_run(configure):
        project = Project(tmp_path_factory.mktemp("shared"))
        provider = Provider()
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("EVALMAKE_CACHE", str(project.folder / "cache"))
                patch.setenv("EVALMAKE_REDACT", "[]")
                configure(project, provider)
                project.evaluate()
        finally:
            provider.stop()
        return project

    return shared_run


@pytest.fixture(scope="session")
def two_model_run(shared_run):
    return shared_run(two_models)


@pytest.fixture(scope="session")
def many_model_run(shared_run):
    return shared_run(many_models)
