"""Measures one block in this process. Standard library only, since Hermes' Python runs it too."""

import json
import re
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def timed():
    """Print the block's seconds, and the peak memory of the process in MB."""
    began = time.perf_counter()
    yield
    seconds = time.perf_counter() - began
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    print(json.dumps([seconds, int(kilobytes) * 1024 / 1e6]), flush=True)
