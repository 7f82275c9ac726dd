"""Fixtures that the tests share. No test can reach a real Hermes home, archive or cache, nor leave a copy behind."""

import gc
import itertools
import os
import signal
import tempfile
import threading
import time

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

import hermes_orm

from .support import fixture_sql, write_database

pytest_plugins = ["tests.corpus", "tests.hermes", "tests.postgres"]

signal.signal(signal.SIGINT, signal.default_int_handler)  # A run in the background begins with Ctrl-C ignored.

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: needs what Windows lacks, such as fork or file modes, and skips there")
    config.addinivalue_line("markers", "wine: is slow, but meets the system so closely that tox -e wine runs it too")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Leave out slow, property, corpus and Hermes tests.")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        outside = {"corpus", "agent_run", "gateway_run", "hermes_python"}
        slow = [
            item
            for item in items
            if item.get_closest_marker("slow") or is_hypothesis_test(item.obj) or outside & set(item.fixturenames)
        ]
        config.hook.pytest_deselected(items=slow)
        items[:] = [item for item in items if item not in slow]


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs POSIX")


@pytest.fixture(autouse=True)
def copies(tmp_path_factory, monkeypatch):
    """Give the test its own home and place for copies. Returns a function that lists the copies there."""
    private = tmp_path_factory.mktemp("private")
    place = private / "tmp"
    place.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(place))
    homes = {"HOME": private, "USERPROFILE": private, "LOCALAPPDATA": private / "AppData" / "Local"}
    homes |= {"XDG_DATA_HOME": private / "data", "WIN_PD_OVERRIDE_LOCAL_APPDATA": private / "data"}
    monkeypatch.setenv("HERMES_ORM_ARCHIVE", str(private / "archive" / "archive.db"))
    monkeypatch.setenv("HERMES_ORM_CACHE", str(private / "cache"))
    for name, value in {"COLUMNS": 80, "TMPDIR": place, "HERMES_HOME": private / "hermes", **homes}.items():
        monkeypatch.setenv(name, str(value))

    def listed():
        return sorted(place.glob("hermes-orm-copy-*"))

    earlier_threads = set(threading.enumerate())
    yield listed
    if listed():
        gc.collect()
    if listed():
        # aiosqlite's thread reports that its connection is closed, and refers to the engine's copy until it has ended.
        for thread in set(threading.enumerate()) - earlier_threads:
            thread.join(timeout=10)
        gc.collect()
    leaked = listed()
    hermes_orm.remove_copies()  # Or every later test would be blamed for them too.
    assert leaked == []


@pytest.fixture(autouse=True)
def local_zone():
    """Local time is UTC, until the test calls this with another zone's name.

    A process on Windows cannot change its zone. There, set the system's zone to UTC before running the tests.
    """

    def use(name):
        if hasattr(time, "tzset"):
            os.environ["TZ"] = name
            time.tzset()
        elif name != "UTC":
            pytest.skip("needs POSIX, to change the local time zone")

    use("UTC")
    return use


@pytest.fixture
def build(tmp_path):
    """Write a database from SQL text, in a Hermes home of its own, and return its path."""
    numbers = itertools.count(1)
    return lambda script="", version=22: write_database(
        tmp_path / f"home-{next(numbers)}" / "state.db", script, version
    )


@pytest.fixture
def opened(build):
    """Write a database from SQL text, and open it."""
    databases = []

    def open_new(script="", version=22, **options):
        databases.append(hermes_orm.open(build(script, version), **options))
        return databases[-1]

    yield open_new
    for database in databases:
        database.close()


@pytest.fixture
def small(build):
    """The path of a database made from fixtures/small.sql."""
    return build(fixture_sql("search_index") + fixture_sql("small"))


@pytest.fixture
def db(small):
    with hermes_orm.open(small) as database:
        yield database


@pytest.fixture
def orm(db):
    with db.orm() as session:
        yield session
