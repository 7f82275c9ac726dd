"""A warehouse in a SQLite file: damage is noticed, and a reader holds one instant without stopping a sync."""

import os

import pytest
from sqlalchemy import StaticPool, create_engine, text

import hermes_orm
from hermes_orm import HermesError
from hermes_orm.warehouse.database.target import connected

from ...support import cli, column, session
from ..support import TOTAL, query, sync_file

PAGE = 4096


def zero_a_page_that_no_sync_reads(file):
    ((page,),) = query(f"sqlite:///{file}", "SELECT rootpage FROM sqlite_master WHERE name = 'hermes_stored_turns'")
    with file.open("r+b") as opened:
        opened.seek((page - 1) * PAGE)
        opened.write(bytes(PAGE))


@pytest.mark.slow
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
    with pytest.raises(KeyboardInterrupt), connected(None):
        raise KeyboardInterrupt
    assert sync_file(small, None).added == 3


@pytest.mark.slow
def test_a_transaction_holds_one_instant_while_a_sync_goes_on(small, build, url):
    sync_file(small, url, "first")
    with hermes_orm.open(warehouse=url) as opened, opened.orm() as orm:
        assert orm.scalar(text(TOTAL)) == 2250
        sync_file(build(session("new", input_tokens=50)), url, "second")
        assert orm.scalar(text(TOTAL)) == 2250
        orm.rollback()
        opened.refresh()
        assert orm.scalar(text(TOTAL)) == 2300


def test_a_reader_may_still_begin_its_own_transaction(small, sqlite):
    sync_file(small, sqlite)
    with hermes_orm.open(warehouse=sqlite) as opened, opened.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")
        assert connection.scalar(text(TOTAL)) == 2250


def test_a_reader_makes_no_file_beside_the_warehouse(small, sqlite, tmp_path):
    sync_file(small, sqlite)
    with hermes_orm.open(warehouse=sqlite) as opened:
        assert (column(opened, text(TOTAL)), [file.name for file in tmp_path.glob("wareh*")]) == (
            [2250],
            ["warehouse.db"],
        )


def test_a_closed_warehouse_answers_no_sql_text(small, url):
    engine = create_engine(url, poolclass=StaticPool)
    sync_file(small, engine)
    for target in (url, engine):
        opened = hermes_orm.open(warehouse=target)
        opened.close()
        with pytest.raises(HermesError, match="is closed"), opened.engine.connect() as connection:
            connection.exec_driver_sql("SELECT count(*) FROM hermes_usage")
        opened.engine.dispose()
    engine.dispose()
