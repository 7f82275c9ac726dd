"""``search`` and ``show``."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from sqlalchemy import Connection, func, select
from sqlalchemy.orm import aliased, undefer

from ..database import HermesDB
from ..errors import BadInput
from ..queries.conversation_list import title_of
from ..queries.messages import history as history_of
from ..queries.messages import search as search_for
from ..queries.source import Source
from ..rules import calls
from ..rules.cells import without_surrogates
from .chosen import Chosen
from .output import inert, local_time, note, one_line, print_json

if TYPE_CHECKING:
    from ..warehouse import Warehouse

_BEFORE, _EXCERPT = 20, 74
_BY_HERMES = "written by Hermes"


def _cleaner(redact: bool) -> Callable[[Any], Any]:
    if not redact:
        return lambda value: value
    from ..interop import redaction

    return redaction.redact


def _record(message: Any) -> dict[str, Any]:
    names = ("id", "session_id", "role", "sent", "text", "origin", "author")
    record = {name: getattr(message, name) for name in names if hasattr(message, name)}
    return record | {"sender": message.sender} if message.sender else record


def check_content(db: HermesDB | Warehouse, *, is_required: bool = True) -> None:
    """Say so where a warehouse holds no text, or lacks some origins' text."""
    if isinstance(db, HermesDB):
        return
    from ..warehouse import tables
    from ..warehouse.opening import require_content

    origins = tables.origins.c
    with db.engine.connect() as connection:
        if is_required:
            require_content(connection)
        without = connection.scalars(select(origins.origin).where(~origins.content).order_by(origins.origin)).all()
    if without:
        note(one_line(f"The last sync sent no text for {', '.join(without)}. `hermes-orm sync --content` sends it."))


def search(chosen: Chosen, text: tuple[str, ...], limit: int, redact: bool, as_json: bool) -> None:
    words = " ".join(text)
    with chosen.read() as (db, source), db.orm() as orm:
        statement = search_for(source, words).limit(limit + 1 if limit else None)
        check_content(db)
        messages = orm.scalars(statement.options(undefer(source.message.author)))
        found = [_cleaner(redact)(_record(message)) for message in messages]
    if as_json:
        print_json(found[: limit or None])
    else:
        for record in found[: limit or None]:
            by = _BY_HERMES if record["author"] == "hermes" else record.get("sender")
            place = map(one_line, filter(None, (record.get("origin"), record["session_id"], record["role"], by)))
            click.echo("  ".join([local_time(record["sent"]), *place]))
            click.echo(f"    {_excerpt(record['text'], words.split()[0])}")
    if not found:
        note("No message holds that text.")
    elif 0 < limit < len(found):
        note(f"These are only the newest {limit:,}. Use --limit for more.")


def _excerpt(text: str, word: str) -> str:
    hit = re.search(re.escape(word), text, re.IGNORECASE)
    start = max(0, hit.start() - _BEFORE) if hit and len(text) > _EXCERPT else 0
    return "…" * (start > 0) + one_line(text[start : start + _EXCERPT + 1], _EXCERPT)


def show(chosen: Chosen, session: str, redact: bool, as_json: bool) -> None:
    clean = _cleaner(redact)
    with chosen.read() as (db, source), db.orm() as orm:
        check_content(db)
        key = find_session(orm.connection(), source, session)
        conversation, title = _conversation_of(orm.connection(), source, key)
        history = history_of(source, key).options(undefer(source.message.author))
        messages = orm.scalars(history.execution_options(yield_per=100))
        if as_json:
            records = [
                _record(m) | {"tool_calls": calls.entries(m.tool_calls), "tool_call_id": m.tool_call_id}
                for m in messages
            ]
            print_json(clean({"id": conversation, "title": title, "messages": records}))
            return
        click.echo(f"{one_line(clean(title) or 'Untitled')} ({one_line(conversation)})")
        for message in messages:
            by = _BY_HERMES if message.author == "hermes" else clean(message.sender)
            who = one_line(f"{message.role} ({by})" if by else message.role)
            click.echo(f"\n{local_time(message.sent)}  {who} {one_line(message.tool_name)}".rstrip())
            made = (f"-> {call.name} {clean(call.arguments_text) or ''}" for call in calls.calls(message.tool_calls))
            attached = (f"[{part.get('type')}]" for part in getattr(message, "parts", ()) if "text" not in part)
            for text in filter(None, (clean(message.text), *attached, *made)):
                click.echo(textwrap.indent(inert(text), "    "))


def _conversation_of(connection: Connection, source: Source, key: str) -> tuple[str, str | None]:
    first, named = source.session, aliased(source.session)
    is_first = *source.same_origin(first, named), first.id == source.fact(named, "conversation_id")
    found = select(first.id, title_of(source, first).label("title"), *source.origin(first))
    rows = connection.execute(found.where(named.id == key, *is_first, *source.counted(named, named.id))).all()
    if len(rows) > 1 and source.origin(first):
        raise BadInput(
            f"{key!r} is a different session in {' and '.join(row.origin for row in rows)}. Choose with --origin."
        )
    return (rows[0].id, rows[0].title) if rows else (key, None)


def find_session(connection: Connection, source: Source, wanted: str) -> str:
    session, message, wanted = source.session, source.message, without_surrogates(wanted)
    for candidates in (
        select(session.id).where(session.id == wanted),
        *([] if source.origin(message) else [select(message.session_id).where(message.session_id == wanted)]),
        select(session.id).where(session.title == wanted),
        select(session.id).where(func.substr(session.id, 1, len(wanted)) == wanted).order_by(session.id),
    ):
        match connection.scalars(candidates.distinct().limit(2)).all():
            case [only]:
                return str(only)
            case [one, other]:
                raise BadInput(f"{wanted!r} fits several sessions, such as {one} and {other}. Give a whole id.")
    place, option = ("warehouse", "--origin") if source.origin(session) else ("profile", "--profile")
    raise BadInput(f"There is no session {wanted!r} in this {place}. Check {option}, or find ids with `search`.")
