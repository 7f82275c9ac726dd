"""Runs the Alembic history of Hermes' five modelled tables. It refuses any database that it did not create."""

import sqlite3
from collections.abc import Collection, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from alembic import context
from alembic.runtime.migration import MigrationContext, MigrationInfo
from alembic.util import CommandError
from sqlalchemy import URL, Connection, NullPool, create_engine, make_url

from hermes_orm import Base
from hermes_orm.snapshot.uris import sqlite_uri

APPLICATION_ID = 0x484F524D  # "HORM", in the header of each file that we create.


def refusal(name: object) -> CommandError:
    return CommandError(
        f"{name} was not created by this environment, or Hermes has used it since, so it is left untouched. "
        "Name a new file with -x db=PATH."
    )


def is_ours(database: Any) -> bool:
    """Whether a database is empty, or has our mark and not the search index that Hermes adds on opening."""
    names = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
    (mark,) = database.execute("PRAGMA application_id").fetchone()
    return not names or (mark == APPLICATION_ID and "messages_fts" not in names)


def check_file(path: Path) -> None:
    """Refuse a file that is not ours. It is opened as immutable, as a normal connection could change Hermes' WAL."""
    if Path(f"{path}-wal").exists():
        raise refusal(path)
    if path.exists():
        try:
            with closing(sqlite3.connect(f"{sqlite_uri(path)}?immutable=1", uri=True)) as database:
                ours = is_ours(database)
        except sqlite3.Error:
            ours = False
        if not ours:
            raise refusal(path)


def record_version(
    ctx: MigrationContext, step: MigrationInfo, heads: Collection[Any], run_args: Mapping[str, Any]
) -> None:
    """Keep Hermes' own ``schema_version`` in step with Alembic's."""
    for head in heads:
        ctx.execute(f"UPDATE schema_version SET version = {int(head)}")


def migrate(connection: Connection) -> None:
    if not is_ours(connection.connection.driver_connection):
        raise refusal("This database")
    connection.exec_driver_sql(f"PRAGMA application_id = {APPLICATION_ID}")
    context.configure(
        connection,
        target_metadata=Base.metadata,
        include_name=lambda name, kind, _: kind != "table" or name != "schema_version",
        compare_server_default=True,
        on_version_apply=record_version,
    )
    with context.begin_transaction():
        context.run_migrations()


def main() -> None:
    config = context.config
    if context.is_offline_mode():
        raise CommandError("--sql is not supported: the script could be run on a real database. Build a file instead.")
    if "connection" in config.attributes:
        migrate(config.attributes["connection"])
        return
    named = config.attributes.get("database") or context.get_x_argument(as_dictionary=True).get("db")
    path = Path(named or make_url(config.get_main_option("sqlalchemy.url", "")).database or "").expanduser().resolve()
    check_file(path)
    with create_engine(URL.create("sqlite", database=str(path)), poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("PRAGMA synchronous = OFF")
        migrate(connection)


main()
