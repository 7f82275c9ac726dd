"""Fills the tables of usage spread over time, and over turns."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..models import fact_tables
from ..rules.lineage import Key
from ..rules.spend.counters import COUNTERS
from ..rules.spend.shares import Share, TurnSpan, shares, spend_by_turn
from .filling import Filling
from .sqlite_files import records
from .timelines import unpack
from .usage_rows import spend_of

# Where only some families are filled, the sessions of the others have no timeline, and get no shares.
_USAGE = """
    SELECT u.*, CAST(s.conversation_id AS BLOB) AS conversation, s.started_at, t.timeline
    FROM hermes_orm_usage AS u
    LEFT JOIN hermes_orm_sessions AS s ON s.id = CAST(u.session_id AS TEXT)
    LEFT JOIN hermes_orm_timelines AS t ON t.id = s.id
    WHERE t.id IS NOT NULL OR s.id IS NULL
"""
_TURNS = """
    SELECT CAST(s.conversation_id AS BLOB), t.message_id, t.started_at, t.ended_at
    FROM hermes_orm_unjudged_turns AS t LEFT JOIN hermes_orm_sessions AS s ON s.id = CAST(t.session_id AS TEXT)
"""
# The columns in which a share has values of its own. The others are copied from its row of usage.
_SHARE_COLUMNS = ("spent_at", "cost_usd", "total_tokens", *COUNTERS)


class _SplitUsage(NamedTuple):
    """One row of usage, split into shares."""

    usage_id: int
    conversation: Key | None
    shares: Iterable[Share]


def fill(filling: Filling, *, exact: bool = False) -> None:
    """Fill the table of shares: one for each quarter of an hour or, with ``exact``, one for each reply."""
    table = fact_tables.exact_shares if exact else fact_tables.shares
    copied = ", ".join(column.name for column in table.c if column.name not in _SHARE_COLUMNS)
    filling.connection.executemany(
        f"INSERT INTO {table.name} ({', '.join(_SHARE_COLUMNS)}, {copied}) "
        f"SELECT {'?, ' * len(_SHARE_COLUMNS)}{copied} FROM hermes_orm_usage WHERE id = ?",
        (
            (share.time, share.cost, share.total_tokens, *share.counters, row.usage_id)
            for row in _share_out(filling, exact=exact)
            for share in row.shares
        ),
    )


def fill_turn_spend(filling: Filling) -> None:
    """Fill the table of each turn's tokens and cost.

    A turn can continue across a compaction, so it takes shares from all the sessions of its conversation.
    """
    turns: defaultdict[Key | None, list[TurnSpan]] = defaultdict(list)
    for conversation, message_id, started, ended in filling.read(_TURNS):
        turns[conversation].append(TurnSpan(message_id, started, ended))
    usage: defaultdict[Key | None, list[_SplitUsage]] = defaultdict(list)
    for row in _share_out(filling, exact=True):
        usage[row.conversation].append(row)
    for conversation, spans in turns.items():
        spent = spend_by_turn(spans, (share for row in usage[conversation] for share in row.shares))
        filling.write(fact_tables.turn_spend, spent, ("id", "total_tokens", "cost_usd"))


def _share_out(filling: Filling, *, exact: bool) -> Iterator[_SplitUsage]:
    for row in records(filling.read(_USAGE)):
        spend = spend_of(row)
        timeline = unpack(row["timeline"], row["started_at"])
        parts = shares(spend, timeline, exact=exact)
        priced = filling.pricing.priced_shares(spend, parts) if filling.pricing else parts
        yield _SplitUsage(row["id"], row["conversation"], priced)
