"""What a sync with ``mirror`` would take out of the warehouse, worked out beforehand so that a person can be asked."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy import func, select

from ...engine.dialect import store_of
from ...models import HermesSession, Message, Usage
from ...models.sql import blob
from ...queries import history, usage_by
from ..converting import id_as_text
from ..database.target import Target, connected
from ..revisions.upgrading import upgrade
from ..stored_sessions import other_senders, read_sessions, sent_by
from .run import OpenDatabase


@dataclass
class Loss:
    sessions: int = 0  # Those that Hermes no longer has.
    shortened: int = 0  # Those of which Hermes has fewer messages or tokens than the warehouse.
    tokens: int = 0
    cost_usd: float = 0


def loss_by_mirror(db: OpenDatabase, target: Target, origin: str) -> Loss:
    """Add up what the warehouse has and the file lacks. A mirror spares sessions that another origin has sent too."""
    with connected(target, store_of(db.engine).source, check=False) as warehouse:
        upgrade(warehouse)
        with warehouse.begin():
            names = "id", "hermes_id", "history_count", "total_tokens", "cost_usd"
            stored = list(read_sessions(warehouse, names, lambda table: table.c.id.in_(sent_by(origin))))
            shared = other_senders(warehouse, origin, [row["id"] for row in stored])

    with db.engine.connect() as source:
        said = history().with_only_columns(blob(Message.session_id), func.count()).order_by(None)
        messages = {id_as_text(key): count for key, count in source.execute(said.group_by(Message.session_id))}
        usage = {id_as_text(row.key): row for row in source.execute(usage_by(blob(Usage.session_id).label("key")))}
        present = {*map(id_as_text, source.scalars(select(blob(HermesSession.id)))), *messages, *usage}
    loss = Loss()
    for session in (row for row in stored if row["id"] not in shared):
        key = session["hermes_id"]
        tokens, cost = (usage[key].total_tokens, usage[key].cost_usd) if key in usage else (0, 0)
        lost_tokens = max(0, session.get("total_tokens", 0) - (tokens or 0))
        if key not in present:
            loss.sessions += 1
        elif lost_tokens or session.get("history_count", 0) > messages.get(key, 0):
            loss.shortened += 1
        if lost_tokens or key not in present:
            loss.tokens += lost_tokens
            loss.cost_usd += max(0, session.get("cost_usd", 0) - (cost or 0))
    return loss
