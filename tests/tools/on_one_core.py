"""on_one_core.py FOLDER COMMAND... runs a command on a core that no other such command has, or on all if none is free.

The claims are locks on files in FOLDER.
"""

import contextlib
import fcntl
import os
import subprocess
import sys
from pathlib import Path


@contextlib.contextmanager
def own_core(folder):
    for core in sorted(os.sched_getaffinity(0)):
        with (folder / f"core-{core}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            os.sched_setaffinity(0, {core})
            yield
            return
    yield


if __name__ == "__main__":
    with own_core(Path(sys.argv[1])):
        status = subprocess.call(sys.argv[2:])
    sys.exit(status if status >= 0 else 128 - status)
