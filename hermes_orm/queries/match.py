"""Search through Hermes' own full-text index."""

from __future__ import annotations

from pathlib import Path

from sqlalchemy import Connection, Select, column, select, table
from sqlalchemy.exc import OperationalError

from ..errors import BadInput, ErrCorrupt, HermesError
from ..models import Message
from ..models.message import in_history
from ..rules.cells import without_surrogates
from .joined import in_scope

_index = table("messages_fts", column("rowid"), column("rank"), column("messages_fts"))
_INSTEAD = "Use queries.search(), which needs no index."
_GAPS = """
    SELECT 1 FROM state_meta WHERE (key = 'fts_stale' AND value NOT IN ('', '0'))
    OR (key = 'fts_rebuild_high_water' AND value + 0 >
        coalesce((SELECT value + 0 FROM state_meta WHERE key = 'fts_rebuild_progress'), 0))
"""


def match(connection: Connection, source: Path, query: str, is_listed_twice: bool) -> Select[Message]:
    """Build the select, having made sure that the index is whole and that it understands the query."""
    if is_listed_twice:
        raise ErrCorrupt(source, "its search index is listed twice; queries.search() works without it")
    _check_index(connection, source)
    found = _index.c.messages_fts.match(without_surrogates(query).replace("\0", " "))
    try:
        connection.execute(select(_index.c.rowid).where(found).order_by(_index.c.rank).limit(1)).all()
    except OperationalError as error:
        advice = 'Put words that hold punctuation in double quotes, as in "tide-table", or use queries.search().'
        raise BadInput(f"{query!r} is not a valid full-text query ({error.orig}). {advice}") from None
    matching = select(Message).join(_index, _index.c.rowid == Message.id)
    return matching.where(found, in_history(), in_scope(Message.session_id)).order_by(_index.c.rank, Message.id)


def _check_index(connection: Connection, source: Path) -> None:
    run = connection.exec_driver_sql
    tables = set(run("SELECT name FROM sqlite_master WHERE type = 'table'").scalars())
    if _index.name not in tables:
        raise HermesError(f"{source} has no search index. {_INSTEAD}")
    try:
        run("SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'a' LIMIT 1").all()
    except OperationalError as error:
        raise HermesError(f"The search index of {source} cannot be read ({error.orig}). {_INSTEAD}") from None
    except ErrCorrupt as error:
        raise ErrCorrupt(source, f"{error.detail}; queries.search() works without it") from None
    kept_up = run("SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND sql LIKE '%messages_fts%'").first()
    if not kept_up or ("state_meta" in tables and run(_GAPS).first()):
        raise HermesError(
            f"The search index of {source} is stale or being rebuilt, and would miss messages. {_INSTEAD}"
        )
