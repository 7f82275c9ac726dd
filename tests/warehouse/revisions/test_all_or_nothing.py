"""Whatever stops an upgrade, the warehouse stays as the earlier release left it."""

import io
import os
import subprocess
import sys
import tarfile

import pytest
from sqlalchemy import NullPool, create_engine, event, func, select

import hermes_orm
from hermes_orm import HermesError, Usage

from ...support import ROOT
from ..support import by_day, query, read, sync_file
from .samples import everything_in, load_sample, upgraded

COMMITS = {1: "2b5b303", 2: "15d0698", 3: "314178d"}
ALL_TOKENS = select(func.sum(Usage.total_tokens))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("revision", "last_statement"),
    [
        (1, "INSERT INTO hermes_orm_version"),
        (2, "INSERT INTO hermes_stored_shares"),
        (3, "CREATE TABLE hermes_origins"),
    ],
)
def test_killed_halfway_it_has_changed_nothing(sample, revision, last_statement):
    url = sample(f"{revision}_fleet")
    before = everything_in(url)
    script = f"""if True:
        import os, hermes_orm.warehouse, sqlalchemy
        engine = sqlalchemy.create_engine({url!r}, isolation_level="AUTOCOMMIT")
        @sqlalchemy.event.listens_for(engine, "after_cursor_execute")
        def die(connection, cursor, statement, *_):
            if statement.strip().startswith({last_statement!r}):
                os.kill(os.getpid(), 9)
        hermes_orm.warehouse.forget(engine, owner="nobody")
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == (-9 if os.name == "posix" else 9)
    assert everything_in(url) == before
    assert list(by_day(upgraded(url)).values()).count(1000) == 1
    assert read(url, ALL_TOKENS) == [(1_004_550,)]


@pytest.mark.parametrize("change", ["total_tokens = total_tokens + 1", "ordinal = 9"])
def test_it_stops_if_a_days_totals_would_move(sample, change):
    """The damage stands in for a fault of ours: a share that the upgrade would copy wrongly, or not at all."""
    url = sample(3)
    query(url, f"UPDATE hermes_shares SET {change} WHERE session_id LIKE 'cron%'")
    before = everything_in(url)
    with pytest.raises(HermesError, match="would change the totals of 2026-06-02, so nothing was changed"):
        upgraded(url)
    assert everything_in(url) == before


@pytest.mark.parametrize("revision", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_users_view_is_named_and_nothing_changes(sample, revision, small):
    url, definition = sample(revision), "CREATE VIEW my_costs AS SELECT id, cost_usd FROM hermes_sessions"
    query(url, definition)
    before = everything_in(url)
    with pytest.raises(HermesError, match=r"depend on them: view my_costs\. Nothing was changed"):
        sync_file(small, url, "old")
    assert everything_in(url) == before
    query(url, "DROP VIEW my_costs")
    sync_file(small, url, "old")
    query(url, definition)
    assert query(url, "SELECT cost_usd FROM my_costs WHERE id = 'helper'") == [(0.1,)]


@pytest.mark.parametrize("revision", [1, 2, 3])
def test_reading_an_old_file_changes_no_byte_and_no_view_stops_it(sqlite, tmp_path, revision):
    load_sample(f"{revision}_fleet", sqlite, tmp_path)
    query(sqlite, "CREATE VIEW my_order AS SELECT ordinal FROM hermes_messages")
    before = {file.name: file.read_bytes() for file in tmp_path.iterdir()}
    assert read(sqlite, ALL_TOKENS) == [(1_004_550,)]
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_a_reader_who_may_not_write_can_read_a_file_and_is_told_the_remedy_for_a_server(sample):
    engine = create_engine(sample(1), poolclass=NullPool)
    setting = "PRAGMA query_only=ON" if engine.name == "sqlite" else "SET default_transaction_read_only = on"
    event.listen(engine, "connect", lambda driver, _: (driver.execute(setting).close(), driver.commit()))
    if engine.name == "sqlite":
        assert read(engine, ALL_TOKENS) == [(2250,)]
    else:
        with pytest.raises(HermesError, match=r"needs an upgrade\. Run `hermes-orm sync`"):
            hermes_orm.open(warehouse=engine)


@pytest.mark.slow
@pytest.mark.parametrize("revision", [1, 2, 3])
def test_a_sync_by_an_earlier_release_fails_and_changes_nothing(sample, revision, small, tmp_path):
    packed = subprocess.run(["git", "archive", COMMITS[revision], "hermes_orm"], cwd=ROOT, capture_output=True)
    if packed.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as release:
        release.extraction_filter = getattr(tarfile, "data_filter", None)
        release.extractall(tmp_path / "release")
    url = upgraded(sample(revision))
    before = everything_in(url)
    command = [sys.executable, "-m", "hermes_orm", "sync", url, "--db", small]
    done = subprocess.run(command, cwd=tmp_path / "release", capture_output=True, text=True)
    assert (done.returncode, "has version 4, from a later release" in done.stderr) == (2, True)
    assert everything_in(url) == before
