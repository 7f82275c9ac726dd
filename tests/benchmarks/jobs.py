"""The jobs of the library, and their baselines. Each runs alone in a process, and times one block, without imports."""

import importlib
import os
import sqlite3
import subprocess
import sys
from collections import deque
from pathlib import Path

from sqlalchemy import Column, MetaData, Table, Text, create_engine, func, inspect, select
from sqlalchemy.ext.automap import automap_base
from sqlalchemy.orm import Session, configure_mappers

import hermes_orm
from hermes_orm import Conversation, Message, queries
from hermes_orm.engine.dialect import store_of

from .clock import timed
from .commands import last_days
from .fleet import PROFILES

SCRATCH = Path(os.environ["TMPDIR"])
STATEMENTS = {
    "months": lambda: queries.usage_by("month", "model"),
    "authors": lambda: select(Message.author, func.count()).group_by(Message.author),
    "conversations": lambda: select(Conversation),
    "tool_stats": queries.tool_stats,
    "search": lambda: queries.search("e").limit(20),
}


def _open_and_ask(statement, **options):
    """Removing the snapshot is not timed, as the baselines do not close their file either."""
    with timed():
        _ask(db := hermes_orm.open(**options), statement)
    db.close()


def _ask(db, statement):
    with db.orm() as orm:
        assert orm.execute(statement).all()


def ask(place, name):
    """``place`` is the path of a Hermes database, or the URL of a warehouse."""
    _open_and_ask(STATEMENTS[name](), **{"warehouse" if "://" in place else "path": place})


def profiles(home, name):
    _open_and_ask(STATEMENTS[name](), path=home, profile="*")


def one_host(url, name):
    _open_and_ask(STATEMENTS[name](), warehouse=url, origins=[f"host-1/profile-{n}" for n in range(PROFILES)])


def month_by_owner(url, path):
    _open_and_ask(queries.usage_by("owner_id", since=last_days(path, 30)), warehouse=url)


def again(path, name):
    """A statement that is built and run for the second time on one snapshot."""
    with hermes_orm.open(path) as db:
        _ask(db, STATEMENTS[name]())
        with timed():
            _ask(db, STATEMENTS[name]())


def opening(path):
    with timed():
        db = hermes_orm.open(path)
    db.close()


def cp(path):
    with timed():
        subprocess.run(["cp", path, SCRATCH / "copy"], check=True)


def _plain(db):
    """A connection to the same snapshot, with nothing of ours."""
    return sqlite3.connect(f"{store_of(db.engine).snapshot.file.as_uri()}?immutable=1", uri=True)


def stream(path):
    with hermes_orm.open(path) as db:  # This fills the cache.
        _ask(db, queries.message_counts())
    with hermes_orm.open(path) as db, db.orm() as orm, timed():
        deque(orm.execute(select(Message), execution_options={"yield_per": 1000}), maxlen=0)


def stream_automap(path):
    loaded = [attribute.columns[0].name for attribute in inspect(Message).column_attrs if not attribute.deferred]
    with hermes_orm.open(path) as db:
        engine, metadata = create_engine("sqlite://", creator=lambda: _plain(db)), MetaData()
        Table("sessions", metadata, Column("id", Text))  # Only something for the foreign key to name.
        Table("messages", metadata, autoload_with=engine, include_columns=loaded)
        (base := automap_base(metadata=metadata)).prepare(generate_relationship=lambda *_, **__: None)
        with Session(engine) as orm, timed():
            deque(orm.execute(select(base.classes.messages), execution_options={"yield_per": 1000}), maxlen=0)


def export(path, form):
    if form == "parquet":
        importlib.import_module("pyarrow.parquet")
    with hermes_orm.open(path) as db, timed():
        hermes_orm.export(db, select(Message.__table__), SCRATCH / f"out.{form}")


def _customers(path):
    engine = create_engine(f"sqlite:///{path}")
    table = Table("customers", MetaData(), autoload_with=engine)
    return select(table), engine


def bring(path, customers):
    with hermes_orm.open(path) as db:
        source = _customers(customers)
        with timed():
            db.bring(*source)


def bring_pandas(path):
    import pandas

    source = _customers(path)
    with timed():
        pandas.read_sql(*source).to_sql("customers", create_engine(f"sqlite:///{SCRATCH}/other.db"), index=False)


if __name__ == "__main__":
    for public in hermes_orm.__all__:  # The package imports a name when it is first used.
        getattr(hermes_orm, public)
    for module in ("every_profile.combined", "warehouse.reading.file", "warehouse.reading.server"):
        importlib.import_module(f"hermes_orm.{module}")
    if "postgresql" in sys.argv[2]:
        importlib.import_module("psycopg")
    configure_mappers()  # Part of importing the models, which SQLAlchemy puts off.
    globals()[sys.argv[1]](*sys.argv[2:])
