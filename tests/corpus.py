"""Databases that Hermes' own code wrote, with their expected answers. docs/contributing.md gives the layout."""

import json
import os
import runpy
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from .support import unavailable

_FOLDER = os.environ.get("HERMES_ORM_CORPUS")
_CASES = sorted(file.parent for file in Path(_FOLDER).absolute().glob("*/expected.json")) if _FOLDER else []


@dataclass(repr=False)
class Case:
    name: str
    path: Path  # Never open this with SQLite, which would leave files beside it.
    expected: dict


@pytest.fixture(params=_CASES or [None], ids=lambda folder: folder.name if folder else "none", scope="session")
def corpus(request):
    if request.param is None:
        unavailable("HERMES_ORM_CORPUS names no folder of databases")
    return Case(
        request.param.name, request.param / "state.db", json.loads((request.param / "expected.json").read_bytes())
    )


@pytest.fixture(scope="session")
def oracle():
    """The corpus' own functions, which turn an expected.json into what a reader must get."""
    if not os.environ.get("HERMES_ORM_ORACLE"):
        unavailable("HERMES_ORM_ORACLE names no file")
    return SimpleNamespace(**runpy.run_path(os.environ["HERMES_ORM_ORACLE"]))


_RUNS_FOLDER = os.environ.get("HERMES_ORM_AGENT_RUNS")
_RUNS = sorted(file.parent for file in Path(_RUNS_FOLDER).absolute().glob("*/truth.json")) if _RUNS_FOLDER else []


@pytest.fixture(params=_RUNS or [None], ids=lambda folder: f"run-{folder.name}" if folder else "none", scope="session")
def agent_run(request):
    """A database from a run of the whole agent. ``expected`` is the ledger of the server that played the model."""
    if request.param is None:
        unavailable("HERMES_ORM_AGENT_RUNS names no folder of runs")
    return Case(request.param.name, request.param / "state.db", json.loads((request.param / "truth.json").read_bytes()))
