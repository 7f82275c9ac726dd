"""SQL files as people save them. Nothing in them is run."""

import sqlite3
from contextlib import closing

import pytest

from hermes_orm import check_drift

from ..support import cli

SCRIPT = """\
-- Coûts; don't edit
.headers on
.mode column
PRAGMA query_only = ON;
BEGIN;
/* SELECT cwd FROM sessions;
   was here */
SELECT title, ';' AS "a;b", 'it''s :late; -- or not'
FROM sessions  -- the user's own; cwd
WHERE started_at > :since AND source IN :sources AND id NOT IN (@a, $b, ?, ?7) LIMIT :rows;;

explain query plan select model from sessions;
COMMIT;
SELECT end_reason FROM sessions -- no semicolon"""


@pytest.fixture
def readers(build, tmp_path):
    """For the bytes of a file, the line that reads each of four lost columns, or why a statement does not compile."""
    path = build("".join(f"ALTER TABLE sessions DROP {name};" for name in ("cwd", "title", "model", "end_reason")))

    def check(data):
        (file := tmp_path / "saved.sql").write_bytes(data)
        breaking = (c for c in check_drift(path, statements=[file]).changes if c.severity == "breaking")
        return {c.name if c.table else "failure": c.message.partition("saved.sql (line ")[2] for c in breaking}

    return check


@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n"), ("mac-roman", "\r")],
)
def test_a_script_reads_the_same_however_it_is_saved(readers, encoding, line_end):
    found = readers(SCRIPT.replace("\n", line_end).encode(encoding))
    assert found == {"title": "8).", "model": "12).", "end_reason": "14)."}


def test_no_break_spaces_from_a_web_page_are_spaces(readers):
    assert readers("SELECT\xa0title\xa0FROM sessions".encode()) == {"title": "1)."}


def test_a_script_may_define_its_own_tables_and_views(readers):
    script = b"""DROP VIEW IF EXISTS named;
        CREATE TEMP VIEW named (name) AS SELECT title FROM sessions;
        CREATE TABLE IF NOT EXISTS "my models" AS SELECT id, model FROM sessions;
        CREATE TEMP TABLE reasons (reason TEXT PRIMARY KEY, n INTEGER DEFAULT (1));
        CREATE INDEX i ON reasons (n);
        CREATE TRIGGER t AFTER INSERT ON reasons BEGIN SELECT CASE WHEN 1 THEN new.n END; SELECT new.n; END;
        INSERT INTO reasons (reason) SELECT end_reason FROM sessions;
        SELECT name, model, reason FROM named, "my models", reasons;
        CREATE TABLE IF NOT EXISTS sessions (id, cwd);
        SELECT cwd FROM sessions"""
    assert readers(script) == {"title": "2).", "model": "3).", "end_reason": "7).", "cwd": "10)."}


def test_one_scripts_tables_are_not_anothers(small):
    report = check_drift(small, statements=["CREATE TEMP TABLE t (a); SELECT a FROM t", "SELECT a FROM t"])
    assert [change.name for change in report.changes if change.kind == "statement"] == ["statement 2"]


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELEC 1", "it does not begin as a query does"),
        ("QUERY PLAN PRAGMA foreign_keys = 1", "it does not begin as a query does"),
        ("SELECT nothing_such FROM sessions", "no such column: nothing_such"),
        ("SELECT 1 FROM sessions\n\nSELECT 2", "syntax error"),
        ("SELECT 'private; SELECT cwd FROM sessions", "a quotation mark is not closed"),
        ("SELECT 1 2 'private'", "syntax error"),
        ("SELECT 1 AS a 'private'", "syntax error"),
        ("SELECT " + "(" * 100_000, ""),
    ],
    ids=range(8),
)
@pytest.mark.slow
def test_a_statement_that_does_not_compile_is_named_with_the_cause(readers, sql, cause):
    failure = readers(f"SELECT 1;\n{sql}".encode())["failure"]
    assert failure.startswith("2) does not compile: ")
    assert cause in failure
    assert "private" not in failure


def test_nothing_is_run(small, tmp_path):
    def heap_limit():
        with closing(sqlite3.connect(":memory:")) as connection:
            return connection.execute("PRAGMA soft_heap_limit").fetchone()

    endless = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) AS c FROM n"
    script = f"""
        PRAGMA soft_heap_limit = 123456789; /**/ EXPLAIN /**/ pragma soft_heap_limit = 123456789;
        ATTACH '{tmp_path}/attached.db' AS other; VACUUM INTO '{tmp_path}/vacuumed.db';
        DELETE FROM messages; DROP TABLE sessions; UPDATE sessions SET title = abs(-9223372036854775808);
        {endless}; CREATE TABLE counted AS {endless}; SELECT c FROM counted;
        .output {tmp_path}/output.db
        SELECT id FROM sessions"""
    before = small.read_bytes(), heap_limit()  # That limit is the whole process', and is set on being prepared.
    assert check_drift(small, statements=[script]).ok
    assert (small.read_bytes(), heap_limit()) == before
    assert list(tmp_path.glob("*.db")) == []


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "There is no SQL in"),
        (b"-- To do\n", "There is no SQL in"),
        (b"SQLite format 3\0", "is not text"),
        (b" " * 5_000_001, "limit of 5 MB"),
        (None, "does not exist"),
    ],
    ids=range(5),
)
def test_a_file_that_holds_no_sql_is_refused_by_name(small, tmp_path, data, cause):
    if data is not None:
        (tmp_path / "bad.sql").write_bytes(data)
    error = cli("drift", "--db", small, "--sql", tmp_path / "bad.sql", status=2).stderr
    assert "bad.sql" in error
    assert cause in error
