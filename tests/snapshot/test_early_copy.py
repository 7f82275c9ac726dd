"""The command begins to copy Hermes' file before it imports SQLAlchemy."""

import pytest
from sqlalchemy import text

import hermes_orm
from hermes_orm.snapshot import stamp, taking
from hermes_orm.snapshot.taking import copying_early, early_copy_of

from ..engine.support import change
from ..support import ROOT, cli, column, run_python

COUNT = text("SELECT count(*) FROM messages")


def test_only_the_first_snapshot_of_that_file_takes_it_over(small, build, copies):
    with copying_early(small, timeout=30, place=None):
        (early,) = copies()
        with hermes_orm.open(build()) as other:
            assert (column(other, COUNT), len(copies())) == ([0], 2)
        with hermes_orm.open(small) as first:
            assert (column(first, COUNT), copies()) == ([8], [early])
            with hermes_orm.open(small) as second:
                assert (column(second, COUNT), len(copies())) == ([8], 2)


def test_a_refresh_sees_what_was_written_after_the_early_copy(small, monkeypatch):
    monkeypatch.setattr(stamp, "_described", lambda status, now: str(status.st_size))  # Even a new file has a stamp.
    with copying_early(small, timeout=30, place=None):
        early = early_copy_of(small)
        early.wait()
        taking._early_copy.set(early._replace(wait=lambda: None))
        change(small, "DELETE FROM messages; CREATE TABLE larger AS SELECT zeroblob(999999)")
        with hermes_orm.open(small) as db:
            assert column(db, COUNT) == [8]
            db.refresh()
            assert column(db, COUNT) == [0]


def test_a_command_that_ends_without_a_snapshot_leaves_no_copy(small, copies):
    assert "is not a time" in cli("report", "--db", small, "--since", "soon", status=2).stderr
    assert copies() == []


WATCH = """
import sys
from hermes_orm.cli import main

def watch(event, arguments):
    if event == "subprocess.Popen" and "copy" in arguments[1]:
        print("sqlalchemy" in sys.modules, file=sys.__stdout__)

sys.addaudithook(watch)
sys.stdout = sys.stderr
main(["info", "--db", sys.argv[1]])
"""


@pytest.mark.slow
@pytest.mark.posix
def test_the_command_copies_once_and_begins_before_its_imports(small):
    assert run_python("-c", WATCH, small, cwd=ROOT) == "False\n"
