"""A session's spend as the warehouse stores it: its rows of usage, their shares, and its turns' part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from ..facts.pricing import Pricing
from ..facts.usage import spend_cells, spend_of, usage_cells
from ..rules.replies import Reply
from ..rules.shares import Share, Timeline, TurnSpan, shares, spend_by_turn
from ..rules.spend import Spend
from . import tables
from .rows import Cells, Entry, SessionRows, row_of, seconds


def usage_rows(usage: Sequence[Spend], priced: Sequence[Spend], started: float | None) -> list[Cells]:
    """``priced`` is the same ``usage`` with a price list's costs."""
    return [
        row_of(**usage_cells(spend, started), stored_cost_usd=own.cost, stored_cost_basis=own.basis)
        for own, spend in zip(usage, priced, strict=True)
    ]


def share_rows(usage: Sequence[Spend], parts: Sequence[Sequence[Share]]) -> list[Cells]:
    rows = []
    for ordinal, (spend, own) in enumerate(zip(usage, parts, strict=True)):
        for part, share in enumerate(own):
            cells = spend_cells(spend._replace(counters=share.counters, cost=share.cost))
            rows.append(row_of(**cells, ordinal=ordinal, part=part, spent_at=share.time))
    return rows


def share_among_turns(
    stored: dict[str, SessionRows],
    entries: dict[str, list[Entry]],
    replies: dict[str, Sequence[float]],
    pricing: Pricing | None,
) -> None:
    """A turn runs on across a compaction, so it takes its shares from all the sessions of its conversation."""
    conversations: defaultdict[object, list[str]] = defaultdict(list)
    for key, rows in stored.items():
        conversations[rows[tables.sessions][0].get("conversation_id", key)].append(key)
    for keys in conversations.values():
        if not replies.keys() & keys:
            continue
        exact: list[Share] = []
        for key in keys:
            times = replies.get(key) or sorted(seconds(e.sent) or 0 for e in entries[key] if e.is_reply)
            started = seconds(stored[key][tables.sessions][0].get("started"))
            for spend in map(spend_of, stored[key][tables.usage]):
                parts = shares(spend, Timeline([Reply(time, 0, 0) for time in times], (), started))
                exact += pricing.priced_shares(spend, parts) if pricing and key in replies else parts
        turns = [turn for key in keys for turn in stored[key][tables.turns]]
        spans = [TurnSpan(n, seconds(t.get("started")), seconds(t.get("ended"))) for n, t in enumerate(turns)]
        # The times of turns are whole microseconds, as the warehouse has them.
        rounded = (Share(share.time and round(share.time, 6), share.counters, share.cost) for share in exact)
        for turn, spent in zip(turns, spend_by_turn(spans, rounded), strict=True):
            turn.pop("cost_usd", None)  # ``put_entries`` has just made these rows, so they are not the stored ones.
            turn |= row_of(total_tokens=spent.total_tokens, cost_usd=spent.cost)
