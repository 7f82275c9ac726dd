"""``search`` and ``show``."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import Any

import click
from sqlalchemy import Connection, Select, func, select
from sqlalchemy.orm import undefer

from ..engine.backends import backend_of
from ..errors import BadInput
from ..models import HermesSession, Message
from ..models.conversation import title_of
from ..models.loading import QUESTION, Question
from ..queries.fact_lookups import origin_of
from ..queries.message_lists import history as history_of
from ..queries.message_lists import search as search_for
from ..queries.narrow_search import newest_hits
from ..rules import calls
from ..rules.cells import without_surrogates
from .chosen import Chosen
from .output import counted, escape_controls, local_time, note, one_line, print_json

_BEFORE, _EXCERPT = 20, 74  # The characters that an excerpt shows before the first word found, and in all.
_BY_HERMES = "written by Hermes"
# The attributes of a message that the JSON output has, in addition to "origin".
_KEYS = "id", "session_id", "role", "sent", "text", "author", "sender"


def _redactor(redact: bool) -> Callable[[Any], Any]:
    if not redact:
        return lambda value: value
    from .. import redaction

    return redaction.redact


def _record(message: Message, origin: str | None) -> dict[str, Any]:
    return {name: getattr(message, name) for name in _KEYS} | {"origin": origin}


def _sessions_without_text() -> Select[int]:
    """Count the sessions whose text a warehouse has not kept, or only in part.

    A request or a tool's result always has text, so a blank one shows that text is missing. A blank reply does not,
    because a reply may only call a tool.
    """
    is_blank = Message.text.is_(None)
    lacks_some = func.count().filter(is_blank, Message.role.in_(["user", "tool"])) > 0
    lacks_all = func.count().filter(~is_blank) == 0
    sessions = history_of(None).with_only_columns(Message.session_id).order_by(None).group_by(Message.session_id)
    return select(func.count()).select_from(sessions.having(lacks_some | lacks_all).subquery())


def search(chosen: Chosen, text: tuple[str, ...], limit: int, redact: bool, as_json: bool) -> None:
    words = " ".join(text)
    columns = (getattr(Message, name).label(name) for name in _KEYS)
    statement = search_for(words).with_only_columns(*columns, origin_of(Message.session_id))
    with chosen.read() as db, db.engine.connect() as connection:
        # One row beyond the limit shows whether there are more.
        if limit and backend_of(db.engine).is_one_file:
            rows = newest_hits(connection, statement, limit + 1)
        else:
            rows = connection.execute(statement.limit(limit + 1 if limit else None)).all()
        found = [_redactor(redact)(row._asdict()) for row in rows]
        unsearched = connection.scalar(_sessions_without_text()) if chosen.is_warehouse else 0
    if as_json:
        print_json(found[: limit or None])
    else:
        for record in found[: limit or None]:
            by = _BY_HERMES if record["author"] == "hermes" else record["sender"]
            origin = record["origin"] if chosen.is_warehouse else None
            place = map(one_line, filter(None, (origin, record["session_id"], record["role"], by)))
            click.echo("  ".join([local_time(record["sent"]), *place]))
            click.echo(f"    {_excerpt(record['text'], words.split()[0])}")
    if unsearched:
        note(
            f"Could not search {counted(unsearched, 'session')}, or not all of each: the text was not kept. "
            "`hermes-orm sync --content` sends what Hermes still has, unless it was forgotten."
        )
    if not found:
        note(f"No message{' that could be searched' if unsearched else ''} holds that text.")
    elif 0 < limit < len(found):
        note(f"These are only the newest {limit:,}. Use --limit for more.")


def _excerpt(text: str, word: str) -> str:
    hit = re.search(re.escape(word), text, re.IGNORECASE)
    start = max(0, hit.start() - _BEFORE) if hit and len(text) > _EXCERPT else 0
    return "…" * (start > 0) + one_line(text[start : start + _EXCERPT + 1], _EXCERPT)


def show(chosen: Chosen, session: str, redact: bool, as_json: bool) -> None:
    clean = _redactor(redact)
    with chosen.read() as db, db.orm() as orm:
        # If the warehouse has kept no text at all, this raises the error that says how to sync the text.
        if chosen.is_warehouse:
            orm.execute(select(Message.text).limit(0)).close()
        key = find_session(orm.connection(), session)
        orm.connection().execution_options(**{QUESTION: Question((key,))})
        conversation, title = _conversation_of(orm.connection(), key)
        history = history_of(key).options(undefer(Message.author)).add_columns(origin_of(Message.session_id))
        rows = orm.execute(history.execution_options(yield_per=100))
        if as_json:
            records = [
                _record(m, origin) | {"tool_calls": calls.entries(m.tool_calls), "tool_call_id": m.tool_call_id}
                for m, origin in rows
            ]
            print_json(clean({"id": conversation, "title": title, "messages": records}))
            return
        click.echo(f"{one_line(clean(title) or 'Untitled')} ({one_line(conversation)})")
        for message, _ in rows:
            by = _BY_HERMES if message.author == "hermes" else clean(message.sender)
            who = one_line(f"{message.role} ({by})" if by else message.role)
            click.echo(f"\n{local_time(message.sent)}  {who} {one_line(message.tool_name)}".rstrip())
            made = (f"-> {call.name} {clean(call.arguments_text) or ''}" for call in calls.calls(message.tool_calls))
            attached = (f"[{part.get('type')}]" for part in message.parts if "text" not in part)
            shown = list(filter(None, (clean(message.text), *attached, *made)))
            for text in shown or ["(no text is stored)"] * (message.text is None):
                click.echo(textwrap.indent(escape_controls(text), "    "))


def _conversation_of(connection: Connection, key: str) -> tuple[str, str | None]:
    conversation = connection.scalar(select(HermesSession.conversation_id).where(HermesSession.id == key))
    return conversation or key, connection.scalar(select(title_of(conversation or key)))


def find_session(connection: Connection, wanted: str) -> str:
    """Return the id of the session that has ``wanted`` as its id, its title, or else the start of its id."""
    session, wanted = HermesSession, without_surrogates(wanted)
    for candidates in (
        select(session.id).where(session.id == wanted),
        select(Message.session_id).where(Message.session_id == wanted),
        select(session.id).where(session.title == wanted),
        select(session.id).where(func.substr(session.id, 1, len(wanted)) == wanted).order_by(session.id),
    ):
        match connection.scalars(candidates.distinct().limit(2)).all():
            case [only]:
                return str(only)
            case [one, other]:
                raise BadInput(f"{wanted!r} fits several sessions, such as {one} and {other}. Give a whole id.")
    raise BadInput(f"There is no session {wanted!r} here. Check --profile or --origin, or find ids with `search`.")
