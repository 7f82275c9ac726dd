"""The real hermes-agent, in the environment of its own that tox makes."""

import os
import subprocess
from pathlib import Path

import pytest

from .support import unavailable

# Put before any script that Hermes runs. It would otherwise fetch prices from the internet.
OFFLINE = """
import agent.usage_pricing as pricing
pricing.fetch_model_metadata = pricing.fetch_endpoint_model_metadata = lambda *_, **__: {}
"""


@pytest.fixture(scope="session")
def hermes_python():
    """The Python that has hermes-agent. Run it with a scratch HERMES_HOME."""
    python = os.environ.get("HERMES_ORM_HERMES_PYTHON", "")
    check = "import importlib.metadata as m; m.version('hermes-agent')"
    if not Path(python).is_file() or subprocess.run([python, "-c", check], capture_output=True).returncode:
        unavailable("HERMES_ORM_HERMES_PYTHON names no Python that has hermes-agent, which needs one below 3.14")
    return python
