"""A warehouse in a SQLite file: damage is noticed, and a reader holds one instant without stopping a sync."""

import os

import pytest
from sqlalchemy import StaticPool, create_engine

from hermes_orm import HermesError, warehouse

from ..support import cli, column
from .support import TOTAL, query, sync_file

PAGE = 4096


def zero_a_page_that_no_sync_reads(file):
    ((page,),) = query(f"sqlite:///{file}", "SELECT rootpage FROM sqlite_master WHERE name = 'hermes_turns'")
    with file.open("r+b") as opened:
        opened.seek((page - 1) * PAGE)
        opened.write(bytes(PAGE))


@pytest.mark.parametrize(
    "damage",
    [
        zero_a_page_that_no_sync_reads,
        pytest.param(lambda file: os.truncate(file, file.stat().st_size - PAGE), id="a page cut off"),
        pytest.param(lambda file: os.truncate(file, file.stat().st_size - 1), id="a byte cut off"),
        pytest.param(lambda file: os.truncate(file, 50), id="half a header"),
        pytest.param(lambda file: os.truncate(file, 1), id="one byte"),
        pytest.param(lambda file: os.truncate(file, 0), id="empty"),
    ],
)
def test_a_sync_refuses_a_damaged_archive_and_leaves_it_as_it_is(small, archive, damage):
    cli("sync", "--db", small)
    damage(archive)
    before = archive.read_bytes()
    refusal = cli("sync", "--db", small, status=2).stderr
    assert (str(archive) in refusal, "backup" in refusal) == (True, True)
    with pytest.raises(HermesError, match=r"damaged|0 bytes"):
        sync_file(small, None)
    assert archive.read_bytes() == before


def test_a_first_sync_that_fails_leaves_no_archive_that_passes_for_a_lost_one(small, archive):
    with pytest.raises(KeyboardInterrupt), warehouse.target.connected(None):
        raise KeyboardInterrupt
    assert sync_file(small, None).added == 3


def test_a_transaction_holds_one_instant_while_a_sync_goes_on(small, url):
    sync_file(small, url, "first")
    with warehouse.open(url) as opened, opened.orm() as orm:
        assert orm.scalar(TOTAL) == 2250
        sync_file(small, url, "second")
        assert orm.scalar(TOTAL) == 2250
        orm.rollback()
        assert orm.scalar(TOTAL) == 4500


def test_a_reader_may_still_begin_its_own_transaction(small, sqlite):
    sync_file(small, sqlite)
    with warehouse.open(sqlite) as opened, opened.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        assert connection.scalar(TOTAL) == 2250


def test_a_reader_who_may_not_write_makes_no_file_and_is_told_of_a_sync(small, sqlite, tmp_path, monkeypatch):
    sync_file(small, sqlite, "first")
    monkeypatch.setattr(os, "access", lambda _path, mode: mode != os.W_OK)  # Root may write anywhere.
    with warehouse.open(sqlite) as opened:
        with opened.orm() as orm:
            assert (orm.scalar(TOTAL), [file.name for file in tmp_path.glob("wareh*")]) == (2250, ["warehouse.db"])
            sync_file(small, sqlite, "second")
            with pytest.raises(HermesError, match=r"A sync changed .* while it was read"):
                orm.scalar(TOTAL)
        assert column(opened, TOTAL) == [4500]


def test_a_closed_warehouse_answers_no_sql_text(small, url):
    engine = create_engine(url, poolclass=StaticPool)
    sync_file(small, engine)
    for target in (url, engine):
        opened = warehouse.open(target)
        opened.close()
        with opened.engine.connect() as connection, pytest.raises(HermesError, match="is closed"):
            connection.exec_driver_sql("SELECT count(*) FROM hermes_usage")
        opened.engine.dispose()
    engine.dispose()
