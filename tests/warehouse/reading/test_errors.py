"""The errors of statements on a warehouse."""

import pytest
from sqlalchemy.exc import DBAPIError

from hermes_orm import warehouse

from ...support import message, session


def test_an_error_does_not_quote_a_cell(opened, url):
    warehouse.sync(opened(session("s") + message("s", "user", "confidential")), url, origin="o", content=True)
    casts = ["CAST(text AS INTEGER)", "CAST(text AS JSON)"] if "postgres" in str(url) else ["json_extract('{}', text)"]
    with warehouse.open(url) as kept:
        for cast in casts:
            with kept.engine.connect() as connection, pytest.raises(DBAPIError, match="not shown") as caught:
                connection.exec_driver_sql(f"SELECT {cast} FROM hermes_messages").all()
            assert "confidential" not in f"{caught.value} {caught.value.orig}"


@pytest.mark.parametrize(
    ("statement", "error"), [("SELECT * FROM nowhere", "no such table"), ("SELECT 'a' REGEXP '('", "user-defined")]
)
def test_an_error_is_neither_an_earlier_one_nor_ctrl_c(db, sqlite, statement, error):
    warehouse.sync(db, sqlite, origin="o")
    with warehouse.open(sqlite) as kept, kept.engine.connect() as connection:
        with pytest.raises(connection.dialect.dbapi.OperationalError, match="user-defined"):
            connection.connection.executescript("SELECT hermes_utc('x')")
        with pytest.raises(DBAPIError, match=error):
            connection.exec_driver_sql(statement)
