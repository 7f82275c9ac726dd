"""The built-in example: the newest schema, with the rows of ``demo.sql``."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import resources
from pathlib import Path

from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateTable

from ..models.base import NEWEST_VERSION, Base
from ..testing import fixture


@contextmanager
def demo_database() -> Iterator[Path]:
    script = [
        *(str(CreateTable(table).compile(dialect=sqlite.dialect())) for table in Base.metadata.tables.values()),
        f"CREATE TABLE schema_version AS SELECT {NEWEST_VERSION} AS version",
        resources.files(__package__).joinpath("demo.sql").read_text("utf-8"),
    ]
    with tempfile.TemporaryDirectory(prefix="hermes-orm-demo-") as home:
        path = Path(home, "profiles", "demo", "state.db")
        fixture(path, ";\n".join(script))()
        yield path
