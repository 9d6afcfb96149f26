"""A root file system for workspaces."""

import re
import shutil
import subprocess


def small_image(folder):
    """A root file system with a shell and nothing else."""
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True))
    for path in ["/bin/sh", *libraries]:
        (folder / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / path[1:])
    (folder / "release").write_text("small\n")
    return str(folder)
