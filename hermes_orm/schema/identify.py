"""Reflects the five tables, and decides whether they are Hermes'."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import Connection, MetaData, Table
from sqlalchemy.exc import SAWarning

from ..errors import ErrNotHermes
from ..models import Base

# Other agents have tables of these names, but not with these columns.
IDENTIFYING = {"sessions": ("id", "source", "started_at"), "messages": ("id", "session_id", "role", "timestamp")}
_filters = threading.RLock()  # Warning filters belong to the whole process.


def reflect(connection: Connection) -> MetaData:
    """Reflect the five tables by name. Reflecting everything fails on a search table with a custom tokenizer."""
    present = set(connection.exec_driver_sql("SELECT lower(name) FROM sqlite_master WHERE type = 'table'").scalars())
    metadata = MetaData()
    with quiet_reflection():
        for name in Base.metadata.tables:
            if name in present:
                Table(name, metadata, autoload_with=connection, resolve_fks=False)
    return metadata


@contextmanager
def quiet_reflection() -> Iterator[None]:
    """SQLAlchemy warns of each index on an expression and each odd type that it passes over. Neither matters here."""
    with _filters, warnings.catch_warnings():
        warnings.simplefilter("ignore", SAWarning)
        yield


def lacking(columns: Mapping[str, Iterable[str]]) -> list[str]:
    """List the identifying tables and columns that are not among ``columns``."""
    missing = []
    for table, required in IDENTIFYING.items():
        found = {name.lower() for name in columns.get(table, ())}
        missing += [f"column {table}.{name}" for name in required if name not in found] if found else [f"table {table}"]
    return missing


def identify(reflected: MetaData, source: Path) -> None:
    if missing := lacking({name: table.columns.keys() for name, table in reflected.tables.items()}):
        raise ErrNotHermes(source, missing)
