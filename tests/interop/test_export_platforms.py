"""Exports at the edges of what Excel and the system allow."""

import os
import tempfile
from datetime import UTC, date, datetime, timedelta, timezone

import openpyxl
import pytest
from sqlalchemy import select

from hermes_orm import HermesSession, export
from hermes_orm.interop.xlsx import write_xlsx

from ..support import run_python

EAST = timezone(timedelta(hours=2))


def refuse(*_, **__):
    raise PermissionError(13, "Access is denied", ".hermes-orm-draft")


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (date(1899, 12, 31), "1899-12-31"),
        (datetime(1900, 1, 1, 12), "1900-01-01T12:00:00"),
        (date(1900, 1, 2), datetime(1900, 1, 2)),
        (datetime(1, 1, 1, tzinfo=EAST), "0001-01-01T00:00:00+02:00"),
        (datetime(2026, 6, 1, 12, tzinfo=EAST), datetime(2026, 6, 1, 10)),
        (date(9999, 12, 31), datetime(9999, 12, 31)),
        (datetime.max.replace(tzinfo=UTC), "9999-12-31T23:59:59.999999+00:00"),
    ],
    ids=str,
)
def test_a_date_that_excel_lacks_is_text(tmp_path, value, cell):
    class OneCell(list):
        names = ("when",)

    write_xlsx(OneCell([[value]]), tmp_path / "out.xlsx")
    with (tmp_path / "out.xlsx").open("rb") as file:
        assert openpyxl.load_workbook(file).active["A2"].value == cell


def test_a_file_that_another_program_holds_is_named_and_kept(db, tmp_path, monkeypatch):
    (tmp_path / "out").mkdir()
    (target := tmp_path / "out" / "costs.csv").write_text("old")
    with target.open(), monkeypatch.context() as patch:
        if os.name == "posix":  # Only Windows refuses to replace an open file.
            patch.setattr(type(target), "replace", refuse)
        with pytest.raises(PermissionError, match=r"Could not write .*costs\.csv: .*Excel") as failure:
            export(db, select(HermesSession.id), target)
    assert ".hermes-orm-" not in str(failure.value)
    assert [file.read_text() for file in target.parent.iterdir()] == ["old"]


def test_a_folder_that_may_not_be_written_is_named(db, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "mkdtemp", refuse)
    with pytest.raises(PermissionError, match=r"Could not write .*costs\.csv: .*may create files in"):
        export(db, select(HermesSession.id), tmp_path / "costs.csv")


@pytest.mark.slow
@pytest.mark.wine
def test_named_zones_need_no_files_of_the_system(small):
    without_zones = os.environ | {"PYTHONTZPATH": ""}
    assert run_python("-m", "hermes_orm", "report", "--db", small, "--tz", "Europe/Berlin", "--json", env=without_zones)
