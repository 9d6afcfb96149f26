# /// script
# requires-python = ">=3.11"
# dependencies = ["aiohttp"]
# ///
"""Run evaluation tools one after another on the same workload and print a JSON line for each.

    uv run bench/race.py suite evalmake lm-eval inspect     # from the project's root
    uv run bench/race.py flaky evalmake --kill-at 0.5
    uv run bench/race.py flood evalmake evalmake-function   # the same work by a `python:` model

Each tool is installed once into its own environment. The time is that of the whole command,
from start to scores on disk, in an empty folder. The counts are the provider's own.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import mean

from tools import TOOLS, Job
from workloads import WORKLOADS, Workload

ENVIRONMENTS = Path(os.environ.get("RACE_ENVS", Path.home() / ".cache/evalmake-race"))
OFFLINE = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "OPENAI_API_KEY": "none",
    "SIM_API_KEY": "none",
}


def install(name: str, project: Path) -> Path:
    """The folder of the tool's programs. The project itself is built afresh each time."""
    folder, packages = ENVIRONMENTS / name, TOOLS[name].packages or ["--reinstall-package", "evalmake", str(project)]
    python = str(folder / "bin/python")
    if name == "opencompass" and not folder.exists():
        subprocess.run(["uv", "venv", "-q", "--seed", folder], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "torch==2.13.0", "huggingface_hub"], check=True)
        tokenizer = "snapshot_download('openai-community/gpt2', allow_patterns=['*.json', '*.txt'])"
        subprocess.run([python, "-c", f"from huggingface_hub import snapshot_download; {tokenizer}"], check=True)
    subprocess.run(["uv", "venv", "-q", "--allow-existing", folder], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python, *packages], check=True)
    return folder / "bin"


def stats(url: str) -> dict[str, float]:
    with urllib.request.urlopen(url.removesuffix("/v1") + "/stats") as reply:
        return json.load(reply)


@contextmanager
def provider(settings: dict[str, float | str]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    flags = [f"--{key}={value}" for key, value in {"port": port, **settings}.items()]
    server = subprocess.Popen([sys.executable, Path(__file__).with_name("provider.py"), *flags])
    url = f"http://127.0.0.1:{port}/v1"
    try:
        for _ in range(200):
            with suppress(OSError):
                stats(url)
                break
            time.sleep(0.05)
        yield url
    finally:
        server.kill()
        server.wait()


def start(command: list[str], folder: Path, programs: Path) -> subprocess.Popen[bytes]:
    path = f"{programs}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, **OFFLINE, "PATH": path, "HF_DATASETS_CACHE": str(folder / "hf")}
    env.pop("PYTHONDONTWRITEBYTECODE", None)
    with (folder / "log.txt").open("ab") as log:
        return subprocess.Popen(command, cwd=folder, env=env, stdout=log, stderr=log, start_new_session=True)


def kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def finish(process: subprocess.Popen[bytes], limit: float) -> dict[str, float]:
    deadline = time.monotonic() + limit
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            kill(process)
        time.sleep(0.01)
    _, status, usage = ended
    process.returncode = os.waitstatus_to_exitcode(status)
    return {
        "exit": process.returncode,
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 1),
        "largest_process_mb": usage.ru_maxrss // 1024,
    }


def race(name: str, work: Workload, project: Path, kill_at: float = 0, limit: float = 900) -> dict[str, object]:
    programs, tool = install(name, project), TOOLS[name]
    folder = Path(tempfile.mkdtemp(prefix=f"race-{name}-"))
    with provider(work.provider) as url:
        command = tool.command(Job(folder, work.write(folder / "data"), url, work.workers, work.rpm))
        began = time.time()
        process = start(command, folder, programs)
        if kill_at:
            enough = kill_at * work.datasets * work.samples
            while stats(url)["served"] < enough and process.poll() is None and time.time() < began + limit:
                time.sleep(0.02)
            kill(process)
            process.wait()
            process = start(command, folder, programs)
        usage = finish(process, limit)
        ended, seen = time.time(), stats(url)
    try:
        scores = [] if usage["exit"] else tool.scores(folder)
    except (OSError, ValueError, LookupError):
        scores = []
    first, last = seen.pop("first_request_at"), seen.pop("last_reply_at")
    return {
        "tool": name,
        "wall_s": round(ended - began, 2),
        "floor_s": round(work.floor(), 2),
        "before_first_request_s": first and round(first - began, 2),
        "after_last_reply_s": last and round(ended - last, 2),
        **usage,
        **seen,
        "score_is_right": len(scores) == work.datasets and abs(mean(scores) - work.accuracy()) < 1e-4,
        "folder": str(folder),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("tools", nargs="+", choices=TOOLS)
    parser.add_argument("--project", type=Path, default=Path.cwd())
    parser.add_argument("--seed", type=int, default=0, help="another seed gives other sums and latencies")
    parser.add_argument("--rps", type=float, help="another limit for the provider")
    parser.add_argument("--tell-limit", action="store_true", help="give evalmake the provider's limit as `rpm`")
    parser.add_argument("--kill-at", type=float, default=0, help="SIGKILL at this share of the replies, then run again")
    parser.add_argument("--limit", type=float, default=900, help="seconds before a tool is stopped")
    options = parser.parse_args()
    work = replace(WORKLOADS[options.workload], seed=options.seed)
    if options.rps:
        work = replace(work, provider=work.provider | {"rps": options.rps})
    if options.tell_limit:
        work = replace(work, rpm=60 * float(work.provider["rps"]))
    for name in options.tools:
        print(json.dumps(race(name, work, options.project, options.kill_at, options.limit)), flush=True)


if __name__ == "__main__":
    main()
