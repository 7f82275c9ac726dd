"""Measures one block, or one whole process. Standard library only, since Hermes' Python runs it too."""

import json
import os
import re
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

_SECONDS_BETWEEN_SAMPLES = 0.05


def _command_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes()


def _kilobytes(pid):
    """What a process and all its descendants hold now; or the most that it has held alone, if that is more."""
    now = most = 0
    with suppress(OSError, KeyError):  # It has just ended.
        sizes = dict(re.findall(r"(VmRSS|VmHWM):\s*(\d+)", Path(f"/proc/{pid}/status").read_text()))
        now, most = int(sizes["VmRSS"]), int(sizes["VmHWM"])
        for thread in Path(f"/proc/{pid}/task").iterdir():
            children = (thread / "children").read_text().split()
            # Until a new child runs its own program, it shares its parent's memory, which must not count twice.
            now += sum(_kilobytes(child) for child in children if _command_of(child) != _command_of(pid))
    return max(now, most)


@contextmanager
def _measuring(pid, began):
    samples, done = [], threading.Event()

    def sample():
        while not done.wait(_SECONDS_BETWEEN_SAMPLES):
            samples.append(_kilobytes(pid))

    threading.Thread(target=sample, daemon=True).start()
    yield
    seconds = time.perf_counter() - began
    done.set()
    print(json.dumps([seconds, max([_kilobytes(pid), *samples]) * 1024 / 1e6]), flush=True)


def timed():
    """Print the block's seconds, and the peak memory in MB of this process with its children."""
    return _measuring(os.getpid(), time.perf_counter())


def whole_process(*command, **variables):
    """Print the same for a command, from its start to its end."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, env=os.environ | variables)
    with _measuring(process.pid, began):
        assert process.wait() == 0
