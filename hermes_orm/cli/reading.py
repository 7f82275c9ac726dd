"""``search`` and ``show``."""

from __future__ import annotations

import re
import textwrap
from typing import Any

import click
from sqlalchemy import func, literal, select
from sqlalchemy.orm import Session

from .. import queries
from ..decoding.calls import calls
from ..decoding.cells import without_surrogates
from ..errors import BadInput
from ..models import HermesSession, Message
from ..models.sql import lineage
from ..queries._conversations import title_of
from .options import Source, command
from .output import inert, local_time, note, one_line, print_json

_BEFORE, _EXCERPT = 20, 74


def _record(message: Message) -> dict[str, Any]:
    return {name: getattr(message, name) for name in ("id", "session_id", "role", "sent", "text")}


@command
@click.argument("text", nargs=-1, required=True)
@click.option(
    "--limit", type=click.IntRange(0, 10**9), default=20, metavar="N", help="The most to show (20); 0 shows all."
)
def search(source: Source, text: tuple[str, ...], limit: int, as_json: bool) -> None:
    """Find the messages that hold every word of TEXT, in any letter case, newest first.

    No character is special. Put -- before text that begins with a dash.
    """
    words = " ".join(text)
    statement = queries.search(words).limit(limit + 1 if limit else None)
    with source.open() as db, db.orm() as orm:
        found = [_record(message) for message in orm.scalars(statement)]
    if as_json:
        print_json(found[: limit or None])
    else:
        for record in found[: limit or None]:
            click.echo(f"{local_time(record['sent'])}  {one_line(record['session_id'])}  {one_line(record['role'])}")
            click.echo(f"    {_excerpt(record['text'], words.split()[0])}")
    if not found:
        note("No message holds that text.")
    elif 0 < limit < len(found):
        note(f"These are only the newest {limit:,}. Use --limit for more.")


def _excerpt(text: str, word: str) -> str:
    hit = re.search(re.escape(word), text, re.IGNORECASE)
    start = max(0, hit.start() - _BEFORE) if hit and len(text) > _EXCERPT else 0
    return "…" * (start > 0) + one_line(text[start : start + _EXCERPT + 1], _EXCERPT)


@command
@click.argument("session")
def show(source: Source, session: str, as_json: bool) -> None:
    """Print the whole conversation that SESSION belongs to, each message once.

    SESSION is an id, the start of one, or a title.
    """
    with source.open() as db, db.orm() as orm:
        key = _session_id(orm, without_surrogates(session))
        first = lineage("conversation_id", literal(key))
        conversation, title = orm.execute(select(first, title_of(first))).one()
        messages = orm.scalars(queries.history(key).execution_options(yield_per=100))
        if as_json:
            records = [_record(m) | {"tool_calls": m.calls, "tool_call_id": m.tool_call_id} for m in messages]
            print_json({"id": conversation, "title": title, "messages": records})
            return
        click.echo(f"{one_line(title or 'Untitled')} ({one_line(conversation)})")
        for message in messages:
            click.echo(f"\n{local_time(message.sent)}  {one_line(message.role)} {one_line(message.tool_name)}".rstrip())
            made = (f"-> {call.name} {call.arguments_text or ''}" for call in calls(message.tool_calls))
            attached = (f"[{part.get('type')}]" for part in message.parts if "text" not in part)
            for text in filter(None, (message.text, *attached, *made)):
                click.echo(textwrap.indent(inert(text), "    "))


def _session_id(orm: Session, wanted: str) -> str:
    for candidates in (
        select(HermesSession.id).where(HermesSession.id == wanted),
        select(Message.session_id).where(Message.session_id == wanted).distinct(),
        select(HermesSession.id).where(HermesSession.title == wanted),
        select(HermesSession.id).where(func.instr(HermesSession.id, wanted) == 1).order_by(HermesSession.id),
    ):
        match orm.scalars(candidates.limit(2)).all():
            case [only]:
                return str(only)
            case [one, other]:
                raise BadInput(f"{wanted!r} fits several sessions, such as {one} and {other}. Give a whole id.")
    raise BadInput(f"There is no session {wanted!r} in this profile. Check --profile, or find ids with `search`.")
