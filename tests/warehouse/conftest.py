"""Places for a warehouse."""

import os
from pathlib import Path

import pytest


@pytest.fixture
def sqlite(tmp_path):
    """The URL of a SQLite file that is not there yet."""
    return f"sqlite:///{tmp_path}/warehouse.db"


@pytest.fixture
def second(tmp_path):
    """The URL of another, to compare with."""
    return f"sqlite:///{tmp_path}/second.db"


@pytest.fixture(params=[pytest.param("postgres", marks=pytest.mark.slow), "sqlite"])
def url(request):
    """An empty database of each kind in turn. The rules are the same in both, so a quick run tries only SQLite."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def archive():
    return Path(os.environ["HERMES_ORM_ARCHIVE"])


@pytest.fixture
def home():
    return Path(os.environ["HERMES_HOME"])
