"""SQL as people type it, and the errors that it meets."""

import sqlite3
import traceback
from contextlib import closing, suppress

import pytest
from sqlalchemy import text
from sqlalchemy.exc import DBAPIError, OperationalError

from hermes_orm import HermesError

from ..support import fixture_sql, message, session

SUM = "SELECT sum(total_tokens)"


@pytest.mark.parametrize(
    "statement",
    [
        f"-- today's spend\n{SUM} FROM main.hermes_usage WHERE task = '' OR 1",
        f"/* today's\nspend */ {SUM} FROM main.hermes_usage WHERE task = '' OR 1",
        f"""{SUM} AS "today's" FROM main.hermes_usage WHERE task = '' OR 1""",
        f"{SUM} AS [today's] FROM main.hermes_usage AS `it's` WHERE task = '' OR 1",
        f"{SUM}, '--' FROM main.hermes_usage",
        f"{SUM} FROM MAIN /* the schema */ .\n  Hermes_Usage",
        f"{SUM} FROM'main'.'hermes_usage'",
        f'{SUM} FROM"main".[hermes_usage] -- that\'s all',
        "SELECT sum(main.hermes_usage.total_tokens) FROM main.hermes_usage /* left open",
    ],
)
def test_a_view_in_main_is_found_however_the_statement_is_written(db, statement):
    with db.engine.connect() as connection:
        assert connection.exec_driver_sql(statement).scalar() == 2250


def test_text_that_only_looks_like_a_view_stays_as_it_is(db):
    statement = """-- it's\nSELECT 'it''s main.hermes_usage' AS "main.hermes_usage" FROM main.hermes_usage"""
    with db.engine.connect() as connection:
        row = connection.exec_driver_sql(statement).first()
    assert row._asdict() == {"main.hermes_usage": "it's main.hermes_usage"}


def test_a_script_sees_the_views_and_gets_the_real_error(db):
    with closing(db.engine.raw_connection()) as raw, pytest.raises(HermesError, match="ISO 8601"):
        raw.executescript(f"{SUM} FROM main.hermes_usage; SELECT hermes_utc('x')")


@pytest.mark.parametrize(
    "run",
    [
        pytest.param(lambda raw, sql: raw.executescript(sql), id="script"),
        pytest.param(lambda raw, sql: raw.cursor().executescript(sql), id="cursor-script"),
        pytest.param(lambda raw, sql: raw.cursor(sqlite3.Cursor).execute(sql), id="plain-cursor"),
    ],
)
def test_a_failure_on_the_raw_connection_is_not_reported_again(db, run):
    with db.engine.connect() as connection:
        with suppress(HermesError, sqlite3.OperationalError):
            run(connection.connection, "SELECT hermes_utc('x')")
        with pytest.raises(OperationalError, match="no such table: nowhere"):
            connection.exec_driver_sql("SELECT * FROM nowhere")


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT own(0)",
        "SELECT own(1)",
        "SELECT hermes_seconds(1), own(0)",
        "SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT OWN(0)",
        "SELECT 'a' REGEXP '('",
        "SELECT CAST(x'ff' AS TEXT) REGEXP 'a'",
    ],
)
def test_a_failure_of_the_programs_own_function_is_not_taken_for_ctrl_c(db, statement):
    with db.engine.connect() as connection:
        connection.connection.create_function("own", 1, lambda number: [1 / number])
        with pytest.raises(OperationalError, match="user-defined function"):
            connection.exec_driver_sql(statement).all()


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT json_extract('{}', content) FROM messages",
        "SELECT json_set('{}', '$' || content, 1) FROM messages",
        "SELECT '$' UNION ALL SELECT '$' UNION ALL SELECT json_type('{}', content) FROM messages",
        "SELECT * FROM messages, json_each('{}', content)",
        "SELECT * FROM messages_fts((SELECT content FROM messages))",
        "SELECT * FROM messages_fts((SELECT '*' || content FROM messages))",
        "SELECT * FROM messages_fts((SELECT '(a) ' || content FROM messages))",
        "SELECT * FROM messages_fts('a') WHERE rank MATCH (SELECT content FROM messages) ORDER BY rank",
        "SELECT * FROM pragma_table_info('messages', (SELECT content FROM messages))",
    ],
)
def test_an_error_does_not_quote_a_cell(opened, statement):
    db = opened(fixture_sql("search_index") + session("s") + message("s", "user", "confidential: it's\nconfidential"))
    with db.engine.connect() as connection, pytest.raises(DBAPIError, match="not shown") as caught:
        connection.execute(text(statement)).all()
    assert "confidential" not in "".join(traceback.format_exception(caught.value)) + repr(caught.value.orig)


@pytest.mark.parametrize("statement", ["SELECT json_extract('{}', 'typo')", 'SELECT "sessions".typo FROM sessions'])
def test_an_error_still_quotes_the_statement(db, statement):
    with db.engine.connect() as connection, pytest.raises(OperationalError) as caught:
        connection.exec_driver_sql(statement)
    assert "typo" in str(caught.value.orig)
