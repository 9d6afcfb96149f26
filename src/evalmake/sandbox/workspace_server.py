"""Process 1 of a workspace: holds its files, and runs each tool in a confined child.

It answers requests from a socket, one at a time. It ends when the socket closes, and the kernel then kills every other
process in the sandbox and frees the files. One runs for each open episode, so it imports little.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import marshal
import os
import stat
import sys
from _blake2 import blake2b
from importlib.machinery import PathFinder

from evalmake.sandbox.interface import (
    CACHE_FOLDERS,
    CASE_NUMBER,
    HOST_PYTHON,
    IMAGE,
    SECONDS,
    SOURCE_FOLDERS,
    WORKSPACE,
    CompiledTests,
)
from evalmake.sandbox.supervisor import confine, give_up_root, set_up_process_1, supervise, wait_within_limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from importlib.machinery import ModuleSpec

    from evalmake.sandbox.interface import Files

MAX_CHANGED_BYTES = 16 << 20
MAX_CHANGED_FILES = 10_000


def main(memory: int, variables: dict[str, str]) -> None:
    set_up_process_1()
    _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGCHLD])
    give_up_root()
    os.umask(0o022)
    os.chdir(IMAGE + WORKSPACE if os.path.isdir(IMAGE) else WORKSPACE)
    os.environ.update(variables)
    server = Server(memory)
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as replies:
        while size := int.from_bytes(requests.read(8)):
            method, *arguments = marshal.loads(requests.read(size))
            reply = marshal.dumps(getattr(server, method)(*arguments))
            del arguments  # They may be all the starting files.
            replies.write(len(reply).to_bytes(8) + reply)
            replies.flush()
    os._exit(0)


class Server:
    """Each public method is a request. No process of the agent's is alive between two requests."""

    def __init__(self, memory: int) -> None:
        self.memory = memory
        self.starting_digests: dict[str, tuple[int, bytes]] = {}

    def create(self, files: "Files") -> str:
        """Write the starting files. Returns why that failed, or nothing."""
        try:
            for path, (mode, content) in sorted(files.items()):
                create_file(path, mode, content)
            # A read-only folder must get its files before it gets its permissions.
            for path, (mode, _) in sorted(files.items(), reverse=True):
                if not stat.S_ISLNK(mode):
                    os.chmod(path, stat.S_IMODE(mode))
        except OSError as error:
            return f"{path}: {error.strerror}"
        self.starting_digests = {path: digest(mode, content) for path, (mode, content) in files.items()}
        return ""

    def changes(self) -> "tuple[Files, list[str]] | str":
        """The new or changed files and the deleted paths, or else why they cannot be saved."""
        changed: Files = {}
        unseen = set(self.starting_digests)
        room = MAX_CHANGED_BYTES
        too_large = f"the changed files are over {MAX_CHANGED_BYTES >> 20} MB, or more than {MAX_CHANGED_FILES:,}"
        try:
            for path, status in walk():
                unseen.discard(path)
                # A sparse file can be far larger than the disk.
                if status.st_size > self.memory:
                    return too_large
                file = (status.st_mode, content_of(path, status.st_mode))
                if digest(*file) != self.starting_digests.get(path):
                    changed[path] = file
                    room -= len(file[1])
                if room < 0 or len(changed) > MAX_CHANGED_FILES:
                    return too_large
        except OSError as error:
            return f"the final files cannot be read: {error.strerror}"
        return changed, sorted(unseen)

    def run_tool(self, name: str, arguments: dict[str, object], seconds: float, limit: int) -> tuple[str, int | str]:
        """The tool's output, cut to `limit` bytes, and its exit status or the limit that it broke."""
        reader, writer = os.pipe()
        child = os.fork()
        if not child:
            os.close(reader)
            self._run_child(name, arguments, writer)
        os.close(writer)
        if not os.read(reader, 1):
            sys.exit(1)
        output = Output(reader, limit)
        ending = wait_within_limits(child, time_limit(seconds), self.memory)
        end_other_processes()
        return output.text(), ending

    def _run_child(self, name: str, arguments: dict[str, object], writer: int) -> None:
        """Writes one byte once it is confined, and then the tool's output."""
        confine(self.memory)
        os.write(writer, b"+")
        os.dup2(writer, 1)
        os.dup2(writer, 2)
        try:
            write_output(TOOLS[name](**arguments))
            os._exit(0)
        except (OSError, ValueError, MemoryError) as error:
            write_output(str(error) or "out of memory")
        finally:
            os._exit(1)

    def run_tests(self, program: str, tests: CompiledTests, own_modules: set[str], seconds: float) -> str:
        """Why the files fail the tests, or nothing if they pass. It must be the last request."""
        if os.path.isdir(IMAGE):
            use_mounted_python()
        sys.meta_path.insert(0, OwnModules(own_modules))
        return supervise(program, tests, time_limit(seconds, case_number=0), self.memory)


class OwnModules:
    """Finds the task's own modules in the workspace, even if a package of the same name is installed."""

    def __init__(self, names: set[str]) -> None:
        self.names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self.names:
            return None
        if spec := PathFinder.find_spec(name, SOURCE_FOLDERS):
            return spec
        raise ModuleNotFoundError(f"No module named '{name}'")


def use_mounted_python() -> None:
    """Inside an image, the libraries of this interpreter have other paths."""
    sys.path[:] = [HOST_PYTHON + path for path in sys.path if path != "/"]
    for module in sys.modules.values():
        if hasattr(module, "__path__"):
            module.__path__ = [HOST_PYTHON + path for path in module.__path__]


def time_limit(seconds: float, case_number: int = 1) -> "memoryview[float]":
    """The supervisor's `progress`. A case number other than 0 restarts the clock, so earlier tools do not count."""
    progress = memoryview(bytearray(16)).cast("d")
    progress[CASE_NUMBER] = case_number
    progress[SECONDS] = seconds
    return progress


def end_other_processes() -> None:
    # Anywhere but in process 1 of a sandbox, this would kill all the user's processes.
    if os.getpid() != 1:
        sys.exit("the workspace is not in a sandbox")
    try:
        os.kill(-1, _signal.SIGKILL)
        while True:
            os.wait()
    except (ProcessLookupError, ChildProcessError):
        return


class Output:
    """Reads a pipe in a thread, and keeps only the start and the end of a long output."""

    def __init__(self, pipe: int, limit: int) -> None:
        self.half = limit // 2
        self.kept = bytearray()
        self.left_out = 0
        self.reading = _thread.allocate_lock()
        self.reading.acquire()
        _thread.start_new_thread(self._read, (pipe,))

    def _read(self, pipe: int) -> None:
        while chunk := os.read(pipe, 1 << 16):
            self.kept += chunk
            excess = max(0, len(self.kept) - 2 * self.half)
            del self.kept[self.half : self.half + excess]
            self.left_out += excess
        os.close(pipe)
        self.reading.release()

    def text(self) -> str:
        """Waits until no process can write any more."""
        self.reading.acquire()
        if self.left_out:
            self.kept[self.half : self.half] = f"\n[{self.left_out} bytes left out]\n".encode()
        return self.kept.decode(errors="replace")


def create_file(path: str, mode: int, content: bytes) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(content, path)
    elif stat.S_ISDIR(mode):
        os.mkdir(path)
    else:
        with open(path, "xb") as file:
            file.write(content)


def walk() -> "Iterator[tuple[str, os.stat_result]]":
    """Every file, folder and link, without Python's caches. Links are not followed."""
    if not os.access(os.getcwd(), os.R_OK | os.X_OK):
        os.chmod(os.getcwd(), 0o700)
    folders = [""]
    while folders:
        folder = folders.pop()
        for name in sorted(os.listdir(folder or ".")):
            path = folder + name
            status = os.lstat(path)
            if name in CACHE_FOLDERS or stat.S_IFMT(status.st_mode) not in (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK):
                continue
            if not stat.S_ISLNK(status.st_mode):
                os.chmod(path, 0o700)  # The agent may have made it unreadable.
            if stat.S_ISDIR(status.st_mode):
                folders.append(f"{path}/")
            yield path, status


def content_of(path: str, mode: int) -> bytes:
    if stat.S_ISDIR(mode):
        return b""
    if stat.S_ISLNK(mode):
        return os.fsencode(os.readlink(path))
    with open(path, "rb") as file:
        return file.read()


def digest(mode: int, content: bytes) -> tuple[int, bytes]:
    return mode, blake2b(content, digest_size=16).digest()


# The tools. Each runs in a confined child, so a link or a device takes a file tool no further than it takes the shell.


def write_output(text: str) -> None:
    with open(1, "wb", closefd=False) as output:
        output.write(text.encode(errors="replace"))


def execute(*command: str) -> str:
    """Replaces this process, so it never returns."""
    _signal.pthread_sigmask(_signal.SIG_SETMASK, [])
    for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(ignored_by_python, _signal.SIG_DFL)
    for folder in os.environ["PATH"].split(":"):
        if os.access(f"{folder}/{command[0]}", os.X_OK):
            os.execv(f"{folder}/{command[0]}", command)
    raise FileNotFoundError(f"{command[0]} is not installed")


def shell(command: str) -> str:
    return execute("bash" if os.path.exists("/bin/bash") else "sh", "-c", command)


def python(code: str) -> str:
    return execute("python3", "-u", "-c", code)


def read_file(path: str, first_line: int, last_line: int | None) -> str:
    with open(path, errors="replace", newline="") as file:
        return "".join(file.readlines()[first_line - 1 : last_line])


def write_file(path: str, content: str) -> str:
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "w", newline="") as file:
        file.write(content)
    return f"Wrote {path}."


def edit_file(path: str, old: str, new: str) -> str:
    with open(path, newline="") as file:
        content = file.read()
    if content.count(old) != 1:
        raise ValueError(f"`old` occurs {content.count(old)} times in {path}. It must occur exactly once.")
    return write_file(path, content.replace(old, new))


TOOLS: "dict[str, Callable[..., str]]" = {
    tool.__name__: tool for tool in (shell, python, read_file, write_file, edit_file)
}
