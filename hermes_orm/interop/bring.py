"""Brings outside data in three steps: read the rows, give their columns types, and keep them for the statements."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Engine, select
from sqlalchemy.orm import aliased

from ..engine.dialect import store_of
from ..models import HermesSession
from .brought_columns import key_names, typed_columns
from .inputs import reading
from .scratch import stored_table
from .sent_rows import sent_table
from .spool import spooled


def bring(engine: Engine, source: Any, bind: Any) -> Any:
    with engine.connect() as connection:
        users = select(HermesSession.user_id).distinct().execution_options(hermes_takes_what_is_kept=True)
        user_ids = connection.scalars(users).all()
    is_server = engine.dialect.name == "postgresql"
    folder = None if is_server else store_of(engine).scratch.parent
    with reading(source, bind) as found, spooled(found.rows, folder) as spool:
        name, columns = f"brought_{found.name}", typed_columns(found, spool, user_ids)
        if is_server:
            table = sent_table(engine, name, columns, spool, found.primary_key)
        else:
            table = stored_table(engine, name, columns, spool, key_names(found, spool))
    return aliased(source, table, adapt_on_names=True) if isinstance(source, type) else table
