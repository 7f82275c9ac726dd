"""Exports, read back by other libraries."""

import csv
import json
import os
import sys
from collections import Counter
from datetime import UTC, date, datetime

import duckdb
import openpyxl
import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, ToolCall, Usage, export, queries
from hermes_orm.interop import xlsx

from ..support import cli, cli_json, message, session

FORMATS = ["csv", "json", "jsonl", "parquet", "xlsx"]
COUNT_TO = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


def read(path):
    """A file's rows as dictionaries."""
    match path.suffix:
        case ".csv":
            with path.open(newline="", encoding="utf-8") as file:
                return list(csv.DictReader(file))
        case ".json":
            return json.loads(path.read_bytes(), parse_constant=pytest.fail)
        case ".jsonl":
            return [json.loads(line, parse_constant=pytest.fail) for line in path.read_bytes().splitlines()]
        case ".parquet":
            with duckdb.connect() as duck:
                return duck.read_parquet(str(path)).to_arrow_table().to_pylist()
    header, *cells = openpyxl.load_workbook(path).active.rows
    assert "f" not in {cell.data_type for row in [header, *cells] for cell in row}
    return [{name.value: cell.value for name, cell in zip(header, row, strict=True)} for row in cells]


def test_every_format_and_the_views_have_the_oracles_figures(corpus, oracle, tmp_path):
    totals = {name: value for name, value in oracle.expected_usage(corpus.expected).items() if value is not None}
    with hermes_orm.open(corpus.path) as db:
        for number, form in enumerate([*FORMATS, "json"]):
            views = number == len(FORMATS)
            export(db, "SELECT * FROM hermes_usage" if views else select(Usage), spend := tmp_path / f"spend.{form}")
            export(
                db, "SELECT * FROM hermes_tool_calls" if views else select(ToolCall), made := tmp_path / f"calls.{form}"
            )
            found = read(spend)
            assert {name: sum(float(row[name] or 0) for row in found) for name in totals} == pytest.approx(
                totals, abs=1e-6
            )
            assert Counter(row["name"] for row in read(made)) == oracle.expected_tool_calls(corpus.expected)


@pytest.mark.parametrize("form", FORMATS)
def test_awkward_values_arrive_whole_or_visibly_replaced(opened, tmp_path, form):
    db = opened(
        session("a")
        + message("a", "user", "a\0b \udce2\udc9c", display_identity=b"\x00\xff", token_count=3, timestamp=float("inf"))
        + message("a", "user", '\0json:["\\ud83d"]', token_count="many"),
        33,
    )
    columns = select(Message.text, Message.display_identity, Message.token_count, Message.timestamp)
    assert export(db, columns, path := tmp_path / f"out.{form}") == 2
    first, second = read(path)
    assert first["text"] == ("a␀b \ufffd" if form in ("csv", "xlsx") else "a\0b \ufffd")
    assert first["display_identity"] == (b"\x00\xff" if form == "parquet" else "\\x00ff")
    assert float(first["timestamp"]) == float("inf")
    assert (str(first["token_count"]), second["token_count"], second["text"]) == ("3", "many", "\ufffd")


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.slow
def test_no_rows_is_a_file_without_rows(db, tmp_path, form):
    assert export(db, select(HermesSession).where(HermesSession.id == ""), path := tmp_path / f"out.{form}") == 0
    assert read(path) == []


@pytest.mark.parametrize(
    ("form", "started", "day"),
    [
        ("csv", "2026-06-01T10:00:00+00:00", "2026-06-01"),
        ("jsonl", "2026-06-01T10:00:00+00:00", "2026-06-01"),
        ("parquet", datetime(2026, 6, 1, 10, tzinfo=UTC), date(2026, 6, 1)),
        ("xlsx", datetime(2026, 6, 1, 10), datetime(2026, 6, 1)),
    ],
)
@pytest.mark.slow
def test_times(db, tmp_path, form, started, day):
    export(db, queries.usage_by("day", HermesSession.started), path := tmp_path / f"out.{form}")
    assert (read(path)[0]["started"], read(path)[0]["day"]) == (started, day)


def test_formulas_stay_text_and_negative_numbers_stay_numbers(db, tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "<r>&</r>", "https://example.com"]
    sql = " UNION ALL ".join(f"""SELECT '{text}' AS "=t", -2.5 AS n, 1 = 1 AS n""" for text in texts)
    export(db, sql, tmp_path / "out.xlsx")
    export(db, sql, tmp_path / "out.csv")
    assert read(tmp_path / "out.xlsx") == [{"=t": text, "n": -2.5, "n_2": 1} for text in texts]
    assert (tmp_path / "out.csv").read_text().split()[:5] == ["'=t,n,n_2", *(f"'{t},-2.5,1" for t in texts[:4])]


@pytest.mark.slow
def test_a_parquet_column_whose_first_100000_values_are_null_keeps_its_type(db, tmp_path):
    sql = f"{COUNT_TO.format(100_001)} SELECT nullif(i > 100000, 0) AS late, printf('%200d', i) AS wide FROM n"
    assert export(db, sql, tmp_path / "out.parquet") == 100_001
    with duckdb.connect() as duck:
        assert duck.sql(f"SELECT count(*), sum(late) FROM '{tmp_path}/out.parquet'").fetchall() == [(100_001, 1)]


@pytest.mark.parametrize(
    ("name", "sql", "cause"),
    [
        ("out.xlsx", "SELECT printf('%32768d', 1)", "32,767 characters.*Parquet"),
        ("out.xlsx", f"{COUNT_TO.format(500)} SELECT i FROM n", "at most 500 rows.*Parquet"),
        ("out.txt", "SELECT 1", "names no format"),
        ("out.csv", "-- nothing", "returns no rows"),
        ("out.csv", f"{COUNT_TO.format(500)} SELECT CASE i WHEN 400 THEN hermes_utc('x') END FROM n", "ISO 8601"),
    ],
)
@pytest.mark.slow
def test_a_failed_export_leaves_the_existing_file(db, tmp_path, monkeypatch, name, sql, cause):
    monkeypatch.setattr(xlsx, "MAX_ROWS", 500)
    (tmp_path / "exports").mkdir()
    (path := tmp_path / "exports" / name).write_text("precious")
    with pytest.raises(HermesError, match=cause):
        export(db, sql, path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["precious"]


@pytest.mark.posix
def test_a_new_file_is_private_and_an_old_one_keeps_its_mode(db, tmp_path):
    export(db, "SELECT 1", path := tmp_path / "OUT.CSV")
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    export(db, "SELECT 1", path)
    assert path.stat().st_mode & 0o777 == 0o644


@pytest.mark.posix
def test_a_replaced_file_gains_no_readers(db, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("needs root, to give a file away")
    for owner, mode, expected in [(0, 0o640, (4242, 0o640)), (4242, 0o666, (os.getegid(), 0o600))]:
        (path := tmp_path / f"{owner}.csv").touch()
        os.chown(path, owner, 4242)
        path.chmod(mode)
        export(db, "SELECT 1", path)
        assert (path.stat().st_gid, path.stat().st_mode & 0o777) == expected


def test_a_read_only_file_is_not_replaced(db, tmp_path):
    (path := tmp_path / "closed.csv").write_text("kept")
    path.chmod(0o444)
    with pytest.raises(HermesError, match="is read-only"):
        export(db, "SELECT 1", path)
    assert path.read_text() == "kept"


@pytest.mark.posix
def test_targets_that_cannot_be_written(db, small, tmp_path):
    before = small.read_bytes()
    (tmp_path / "soft.csv").symlink_to(small)
    (tmp_path / "hard.csv").hardlink_to(small)
    for target in (small, f"{small}-wal", tmp_path / "soft.csv", tmp_path / "hard.csv", small.with_name("auth.json")):
        with pytest.raises(HermesError, match="Hermes' own files"):
            export(db, "SELECT 1", target)
    assert (small.read_bytes(), list(small.parent.iterdir())) == (before, [small])
    with pytest.raises(FileNotFoundError, match="Create it first"):
        export(db, "SELECT 1", tmp_path / "none" / "out.csv")
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(HermesError, match="not a regular file"):
        export(db, "SELECT 1", tmp_path / "folder.csv")


@pytest.mark.parametrize(("form", "module"), [("parquet", "pyarrow"), ("xlsx", "xlsxwriter")])
def test_a_missing_extra_names_its_install_command(db, tmp_path, monkeypatch, form, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf'pip install "hermes-agent-orm\[{form}\]"'):
        export(db, "SELECT 1", tmp_path / f"out.{form}")


@pytest.mark.parametrize("form", ["csv", "parquet", "xlsx"])
@pytest.mark.parametrize(("what", "count"), [("conversations", 3), ("usage", 4), ("tool-calls", 2), ("messages", 8)])
@pytest.mark.slow
def test_the_command(small, tmp_path, what, count, form):
    assert cli_json("export", what, path := tmp_path / f"out.{form}", "--db", small) == {
        "path": str(path),
        "rows": count,
    }
    assert len(read(path)) == count


@pytest.mark.slow
def test_transcripts_are_in_the_chat_format(small, tmp_path, build):
    assert (
        cli("export", "transcripts", path := tmp_path / "t.jsonl", "--db", small).stdout == f"Wrote 3 rows to {path}.\n"
    )
    call = {"id": "c1", "type": "function", "function": {"name": "web_search", "arguments": '{"q": "tide"}'}}
    assert read(path)[0] == {
        "id": "chat",
        "origin": "default",
        "title": "Tide tables",
        "source": "telegram",
        "started": "2026-06-01T10:00:00+00:00",
        "messages": [
            {"role": "user", "content": "When is high tide?"},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": '{"success": true, "data": "14:05"}', "tool_call_id": "c1"},
            {"role": "assistant", "content": "At five past two."},
        ],
    }
    picture = build(session("empty") + session("a") + message("a", "user", '\0json:[{"type": "image_url"}]'))
    cli("export", "transcripts", path, "--db", picture)
    assert [chat["messages"] for chat in read(path)] == [[{"role": "user", "content": [{"type": "image_url"}]}]]
    assert (
        "End the name with .jsonl" in cli("export", "transcripts", tmp_path / "t.csv", "--db", small, status=2).stderr
    )
