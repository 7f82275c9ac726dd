"""Installs the lowest version of each dependency that pyproject.toml allows."""

import subprocess
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
wanted = [*project["dependencies"], *(name for extra in project["optional-dependencies"].values() for name in extra)]
subprocess.run([sys.executable, "-m", "pip", "install", *(name.replace(">=", "==") for name in wanted)], check=True)
