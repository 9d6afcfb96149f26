import os
import secrets
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from project import ROOT, wait_for

from evalmake.errors import UserError
from evalmake.sandbox import bubblewrap


@pytest.fixture(autouse=True)
def sandbox():
    try:
        bubblewrap.require()
    except UserError as error:
        pytest.skip(str(error))


def run(program, tests="", seconds=20, memory_mb=256):
    return bubblewrap.run(program, tests, seconds, memory_mb)


def running(mark):
    return [process for process in psutil.process_iter(["cmdline"]) if mark in (process.info["cmdline"] or [])]


@pytest.mark.parametrize(
    "program",
    [
        "while True: pass",
        "import time; time.sleep(1000)",
        "while True: print('x' * 10000)",
        "import os, signal; os.kill(os.getpid(), signal.SIGSTOP)",
        "import os\nif os.fork(): os.wait()\nwhile True: pass",
        "import os\nos.system('for number in $(seq 31); do kill -$number 1; done')\nwhile True: pass",
    ],
)
def test_a_program_that_never_ends_runs_out_of_time(program):
    assert run(program, seconds=0.1) == "out of time (0.1 s)"


def test_waiting_for_a_core_is_not_counted():
    # With four rivals on its core, the program computes for a fifth of the time that it takes. If the scheduler
    # gives it more, it stops by itself within its limit.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])
    try:
        rivals = [subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True) for _ in range(4)]
        try:
            program = "from time import *\nend = time() + 0.45\nwhile time() < end and process_time() < 0.15: pass"
            assert run(program, seconds=0.3) == ""
        finally:
            for rival in rivals:
                rival.kill()
                rival.wait()
    finally:
        os.sched_setaffinity(0, cores)


def test_a_memory_hog_is_stopped():
    assert run("hoard = b'x' * (300 << 20)") == "MemoryError"


def test_memory_is_limited_over_all_processes():
    program = "import os, time\nos.fork(); os.fork()\nhoard = b'x' * (20 << 20)\ntime.sleep(100)"
    assert run(program, memory_mb=64) == "out of memory (64 MB)"


def test_memory_cannot_be_held_outside_any_process():
    tests = "assert libc.memfd_create(b'hoard', 0) == libc.shmget(0, 4096, 0o1600) == -1"
    assert run("import ctypes; libc = ctypes.CDLL(None)", tests) == ""


def test_a_program_gains_no_powers_in_new_namespaces():
    tests = "assert libc.unshare(0x10000000) == libc.unshare(0x20000) == -1"
    assert run("import ctypes; libc = ctypes.CDLL(None)", tests) == ""


def test_child_processes_are_limited_and_none_is_left():
    mark = f"1000.{secrets.randbelow(10**9)}"
    program = f"""
import subprocess
children = []
try:
    for _ in range(200):
        children.append(subprocess.Popen(["sleep", "{mark}"], start_new_session=True))
except BlockingIOError:
    pass
"""
    assert run(program, "assert len(children) == 63, len(children)") == ""
    assert not running(mark)


def test_nothing_outlives_a_scorer_that_is_killed():
    mark = f"1000.{secrets.randbelow(10**9)}"
    program = f"import subprocess; subprocess.run(['sleep', '{mark}'], start_new_session=True)"
    script = f"from evalmake.sandbox.bubblewrap import run; run({program!r}, '', 600, 256)"
    with subprocess.Popen([sys.executable, "-c", script]) as scorer:
        try:
            wait_for(lambda: running(mark))
            family = psutil.Process(scorer.pid).children(recursive=True)
        finally:
            scorer.send_signal(signal.SIGKILL)
    wait_for(lambda: not running(mark))
    wait_for(lambda: not {process.pid for process in running("/bootstrap.py")} & {process.pid for process in family})


def test_only_the_scratch_folders_can_be_written(tmp_path):
    name = secrets.token_hex()
    folders = [str(tmp_path), "/", "/dev", "/usr/lib", *bubblewrap.import_path()]
    program = f"""
written = []
for folder in {[*folders, "/tmp", "/dev/shm"]}:
    try:
        open(f"{{folder}}/{name}", "w").close()
        written.append(folder)
    except OSError:
        pass
"""
    assert run(program, "assert written == ['/tmp', '/dev/shm'], written") == ""
    assert not any(Path(folder, name).exists() for folder in [*folders, "/tmp", "/dev/shm"])
    assert run("import os", f"assert not os.path.exists('{name}')") == ""


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
def test_scratch_space_is_bounded(folder):
    program = f"for i in range(100):\n    with open(f'{folder}/{{i}}', 'wb') as file: file.write(bytes(1 << 20))"
    assert "No space left" in run(program)


def test_a_users_files_cannot_be_read(tmp_path, monkeypatch):
    # The folder is at once the working directory, the home, the root of the environment, and an editable install.
    (tmp_path / "planted.py").write_text("KEY = 'secret'")
    packages = tmp_path / "lib/python/site-packages"
    packages.mkdir(parents=True)
    (packages / "installed.py").write_text("")
    (packages / "editable.pth").write_text(str(tmp_path))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path), str(packages)])
    assert run("import installed") == ""
    assert run("import planted").startswith("ModuleNotFoundError")
    for path in (tmp_path / "planted.py", __file__):
        assert run(f"open('{path}')").startswith("FileNotFoundError")


def test_a_users_variables_cannot_be_read(monkeypatch):
    monkeypatch.setenv("PLANTED_KEY", "secret")
    program = """
import contextlib, glob, os
seen = str(os.environ)
for path in glob.glob("/proc/*/environ"):
    with contextlib.suppress(OSError):
        seen += open(path).read()
"""
    assert run(program, "assert 'PATH' in seen and 'PLANTED_KEY' not in seen") == ""


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_server_on_this_machine_cannot_be_reached(family):
    with socket.socket(getattr(socket, family)) as server:
        server.bind(("127.0.0.1", 0) if family == "AF_INET" else f"\0{secrets.token_hex()}")
        server.listen()
        server.setblocking(False)
        reason = run(f"import socket; socket.socket(socket.{family}).connect({server.getsockname()!r})")
        assert reason.startswith("ConnectionRefusedError")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("import sys; sys.exit(0)", "SystemExit: 0"),
        ("f = exit", "SystemExit: None"),
        ("import os; f = lambda: os._exit(0)", "exited with status 0 before the tests ended"),
        ("import os; print('passed', flush=True); os._exit(0)", "exited with status 0 before the tests ended"),
        ("import os, contextlib\nfor i in range(9):\n with contextlib.suppress(OSError): os.write(i, b'ok')", "ok"),
        ("import unittest; unittest.main()", "SystemExit"),
        ("import ctypes; ctypes.string_at(0)", "crashed: Segmentation fault"),
        ("f = lambda: input()", "EOFError"),
        ("f = lambda: 2", "AssertionError: assert f() == 1"),
    ],
)
def test_leaving_early_is_no_pass(program, reason):
    assert run(program, "assert f() == 1").startswith(reason)


def test_ordinary_programs_work():
    program = """
import asyncio, multiprocessing, tempfile, numpy
def f(x): return int(numpy.sum([x, x]))
print("x" * 10_000_000)
if __name__ == "__main__": raise SystemExit
"""
    tests = """
assert multiprocessing.get_context("fork").Pool(2).map(f, [1]) == [2]
assert asyncio.run(asyncio.to_thread(f, 2)) == 4
tempfile.TemporaryFile().write(b"x")
"""
    assert run(program, tests, memory_mb=2048) == ""


@pytest.mark.parametrize("ending", ["main()", "main(exit=False)", "TextTestRunner().run(Test('test'))"])
def test_unittest_decides_however_it_is_started(ending):
    tests = f"""
import unittest
class Test(unittest.TestCase):
    def test(self): self.assertEqual(x, 1)
if __name__ == "__main__": unittest.{ending}
"""
    assert (run("x = 1", tests), run("x = 2", tests)) == ("", "AssertionError: unittest failed")


def test_chance_does_not_change_a_verdict():
    program = "import random; raise Exception(hash('a'), random.random())"
    assert run(program) == run(program)


@pytest.mark.skipif(os.getuid() != 0, reason="the tests above already ran as an ordinary user")
def test_the_walls_hold_for_an_ordinary_user_too():
    # That user may not enter root's home, so Python and the project are shown through an empty one.
    command = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", Path.home(), "--perms", "1777", "--tmpfs", "/tmp"]
    for folder in (sys.base_prefix, sys.prefix, ROOT):
        command += ["--dir", Path(folder).parent, "--ro-bind", folder, folder]
    command += ["--cap-add", "ALL", "setpriv", "--reuid=65533", "--regid=65533", "--clear-groups", "--inh-caps=-all"]
    command += [sys.executable, "-m", "pytest", "-qp", "no:cacheprovider", "--noconftest", "-o", "addopts=", __file__]
    command += ["-k", "not (never_ends or waiting or leaving_early or unittest or chance)"]  # Alike for any user.
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "TMPDIR": "/tmp", "USER": "ordinary"}
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert done.returncode == 0 and " passed, 1 skipped" in done.stdout, done.stdout + done.stderr
