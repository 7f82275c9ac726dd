"""The statement of ``HermesDB.match``, which searches Hermes' own full-text index (SQLite's FTS5)."""

from __future__ import annotations

from pathlib import Path

from sqlalchemy import Connection, Select, column, select, table
from sqlalchemy.exc import OperationalError

from ..errors import BadInput, ErrCorrupt, HermesError
from ..models import Message
from ..models.message import in_history
from ..rules.cells import without_surrogates
from .join_check import builder_condition

_index = table("messages_fts", column("rowid"), column("rank"), column("messages_fts"))
_USE_SEARCH = "Use queries.search(), which needs no index."
# Returns a row if Hermes has marked the index as stale, or if a rebuild has not yet reached its last message.
_IS_INCOMPLETE = """
    SELECT 1 FROM state_meta WHERE (key = 'fts_stale' AND value NOT IN ('', '0'))
    OR (key = 'fts_rebuild_high_water' AND value + 0 >
        coalesce((SELECT value + 0 FROM state_meta WHERE key = 'fts_rebuild_progress'), 0))
"""


def match(connection: Connection, source: Path, query: str, is_listed_twice: bool) -> Select[Message]:
    """Return the statement, after checking that the index is complete and that ``query`` is valid FTS5 syntax.

    ``is_listed_twice`` says that the file's ``sqlite_master`` had two entries for the index, which is a sign of damage.
    """
    if is_listed_twice:
        raise ErrCorrupt(source, "its search index is listed twice; queries.search() works without it")
    _check_index(connection, source)
    matches = _index.c.messages_fts.match(without_surrogates(query).replace("\0", " "))
    try:  # Run the query once, so that a syntax error is raised here, with advice.
        connection.execute(select(_index.c.rowid).where(matches).order_by(_index.c.rank).limit(1)).all()
    except OperationalError as error:
        advice = 'Put words that hold punctuation in double quotes, as in "tide-table", or use queries.search().'
        raise BadInput(f"{query!r} is not a valid full-text query ({error.orig}). {advice}") from None
    matching = select(Message).join(_index, _index.c.rowid == Message.id)
    return matching.where(matches, in_history(), builder_condition(Message.session_id)).order_by(
        _index.c.rank, Message.id
    )


def _check_index(connection: Connection, source: Path) -> None:
    """Raise an error if the index is missing, unreadable or incomplete."""
    run = connection.exec_driver_sql
    tables = set(run("SELECT name FROM sqlite_master WHERE type = 'table'").scalars())
    if _index.name not in tables:
        raise HermesError(f"{source} has no search index. {_USE_SEARCH}")
    try:  # Any valid query will do. If it fails, the fault is in the index and not in the user's query.
        run("SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'a' LIMIT 1").all()
    except OperationalError as error:
        raise HermesError(f"The search index of {source} cannot be read ({error.orig}). {_USE_SEARCH}") from None
    except ErrCorrupt as error:
        raise ErrCorrupt(source, f"{error.detail}; queries.search() works without it") from None
    # Triggers add each new message to the index. Without them, the index has fallen behind.
    has_triggers = run("SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND sql LIKE '%messages_fts%'").first()
    if not has_triggers or ("state_meta" in tables and run(_IS_INCOMPLETE).first()):
        raise HermesError(
            f"The search index of {source} is stale or being rebuilt, and would miss messages. {_USE_SEARCH}"
        )
