"""What a sync with ``mirror`` would take out of the warehouse, worked out beforehand so that a person can be asked."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy import func, select

from ..database import HermesDB
from ..models import HermesSession, Message, Usage
from ..models.sql import blob
from ..queries import usage_by
from ..queries.messages import in_history
from . import tables
from .fitting import session_id, short_id
from .target import Target, connected
from .upgrading import upgrade


@dataclass
class Loss:
    sessions: int = 0  # Those that Hermes no longer has.
    shortened: int = 0  # Those of which Hermes has fewer messages or tokens than the warehouse.
    tokens: int = 0
    cost_usd: float = 0


def loss_by_mirror(db: HermesDB, target: Target, origin: str) -> Loss:
    c, loss = tables.sessions.c, Loss()
    with connected(target, db.path, check=False) as warehouse:
        upgrade(warehouse)
        with warehouse.begin():
            found = select(c.id, c.message_count, c.total_tokens, c.cost_usd).where(c.origin == origin)
            stored = {session.id: session for session in warehouse.execute(found)}

    def spelt(key: bytes | None) -> str:
        return short_id(session_id(key), stored)

    with db.engine.connect() as source:
        said = select(blob(Message.session_id), func.count()).where(in_history())
        messages = {spelt(key): count for key, count in source.execute(said.group_by(Message.session_id))}
        spent = usage_by(blob(Usage.session_id).label("key"))
        usage = {spelt(row.key): row for row in source.execute(spent)}
        present = {*map(spelt, source.scalars(select(blob(HermesSession.id)))), *messages, *usage}
    for key, session in stored.items():
        tokens, cost = (usage[key].total_tokens, usage[key].cost_usd) if key in usage else (0, 0)
        lost_tokens = max(0, (session.total_tokens or 0) - tokens)
        if key not in present:
            loss.sessions += 1
        elif lost_tokens or (session.message_count or 0) > messages.get(key, 0):
            loss.shortened += 1
        if lost_tokens or key not in present:
            loss.tokens += lost_tokens
            loss.cost_usd += max(0, (session.cost_usd or 0) - (cost or 0))
    return loss
