"""A session's spend as the warehouse stores it: its rows of usage, their shares, and the totals of its turns.

A *share* is the part of a row of usage that was spent at one time. A row's *own* cost is the one that Hermes stored,
and its *priced* cost is the one that reports use. The two differ only where a price list applies.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, groupby
from operator import itemgetter

from ...facts.pricing import Pricing
from ...facts.usage_rows import spend_cells, spend_of, totals, usage_cells
from ...rules.spend.counters import COUNTERS, Spend
from ...rules.spend.gains import route_of
from ...rules.spend.shares import Share, TurnSpan, spend_by_turn, turn_finder
from ..stored_rows import ID_STEP, Cells, StoredSession, old_if_equal, only, row_of, without, without_nulls


def own_usage(session: StoredSession) -> list[Spend]:
    """The session's usage with Hermes' own costs, even where a price list has replaced them."""
    return [
        spend_of(row)._replace(
            cost=_own_cost(row), basis=row.get("stored_cost_basis") or row["cost_basis"], lacks_rate=False
        )
        for row in session.usage
    ]


def own_shares(session: StoredSession) -> dict[object, list[Share]]:
    """The session's shares with Hermes' own costs, by the route of their row of usage."""
    routes = {row["id"]: route_of(spend_of(row)) for row in session.usage}
    found: defaultdict[object, list[Share]] = defaultdict(list)
    for row in session.shares:
        found[routes[row["id"]]].append(share_of(row)._replace(cost=_own_cost(row)))
    return found


def _own_cost(row: Cells) -> float | None:
    cost: float | None = row.get("stored_cost_usd" if row["cost_basis"] == "listed" else "cost_usd")
    return cost


def share_of(row: Cells) -> Share:
    return Share(row.get("spent_at"), [row[name] for name in COUNTERS], row.get("cost_usd"))


def put_spend(
    session: StoredSession, usage: Sequence[Spend], parts: Sequence[Sequence[Share]], pricing: Pricing | None
) -> None:
    """Replace a session's spend by ``usage``, whose rows have the shares ``parts``. Both have Hermes' own costs."""
    priced = pricing.apply_to_shares(usage, parts) if pricing else usage
    priced_parts = (
        [list(pricing.priced_shares(*both)) for both in zip(priced, parts, strict=True)] if pricing else parts
    )
    put_priced_spend(session, usage, parts, priced, priced_parts)


def put_priced_spend(
    session: StoredSession,
    usage: Sequence[Spend],
    parts: Sequence[Sequence[Share]],
    priced: Sequence[Spend],
    priced_parts: Sequence[Sequence[Share]],
) -> None:
    """Like ``put_spend``, but already priced: ``priced`` and ``priced_parts`` repeat the rows with priced costs."""
    ids = _ids(session, usage)
    earlier = {key: list(rows) for key, rows in groupby(session.shares, itemgetter("id"))}
    session.usage, session.shares = [], []
    for key, own, spend, own_parts, its_parts in zip(ids, usage, priced, parts, priced_parts, strict=True):
        is_listed = spend.basis == "listed"
        replaced = {"stored_cost_usd": own.cost, "stored_cost_basis": own.basis} if is_listed else {}
        own_cells = {"id": key, "has_unpriced_call": spend.has_unpriced_call}
        session.usage.append(row_of(**usage_cells(spend, session.row.get("began_at")), **own_cells, **replaced))
        of_row, old = spend_cells(spend) | own_cells, earlier.get(key, [])
        for part, (own_share, share) in enumerate(zip(own_parts, its_parts, strict=True)):
            cells = of_row | dict(zip(COUNTERS, share.counters, strict=True))
            cells.update(part=part, spent_at=share.time, total_tokens=share.total_tokens, cost_usd=share.cost)
            if is_listed:
                cells["stored_cost_usd"] = own_share.cost
            cells = without_nulls(cells)
            if part < len(old):  # ``share_among_turns`` corrects the turn.
                cells = old_if_equal(cells | only(old[part], ["turn_id"]), old[part])
            session.shares.append(cells)
    session.row = without_nulls(session.row | totals(priced))


def _ids(session: StoredSession, usage: Sequence[Spend]) -> list[int]:
    """Choose an id for each row of usage: that of the stored row with the same route, or else a new one."""
    stored: defaultdict[object, list[int]] = defaultdict(list)
    for row in reversed(session.usage):
        stored[route_of(spend_of(row))].append(row["id"])
    fresh = count(max((row["id"] for row in session.usage), default=session.row["number"]) + ID_STEP, ID_STEP)
    return [known.pop() if (known := stored[route_of(spend)]) else next(fresh) for spend in usage]


def share_among_turns(family: Iterable[StoredSession]) -> None:
    """A turn runs on across a compaction, so it takes its shares from all the sessions of its conversation."""
    conversations: defaultdict[str, list[StoredSession]] = defaultdict(list)
    for session in family:
        conversations[session.row["conversation_id"]].append(session)
    for sessions in conversations.values():
        begun = [(entry, entry.turn) for session in sessions for entry in session.entries if entry.turn is not None]
        spans = [TurnSpan(entry.id, entry.cells.get("timestamp"), turn.get("ended_at")) for entry, turn in begun]
        turn_at = turn_finder(spans)
        for session in sessions:
            session.shares = shares = list(session.shares)
            for place, row in enumerate(shares):  # One at a time, so that a long session's are not in memory twice.
                shares[place] = _in_turn(row, turn_at(row.get("spent_at")))
        parts = (share_of(row) for session in sessions for row in session.shares)
        for (entry, turn), spent in zip(begun, spend_by_turn(spans, parts), strict=True):
            entry.turn = without(turn, ["cost_usd"]) | row_of(total_tokens=spent.total_tokens, cost_usd=spent.cost)


def _in_turn(share: Cells, turn_id: int | None) -> Cells:
    if share.get("turn_id") == turn_id:
        return share
    return without(share, ["turn_id"]) if turn_id is None else share | {"turn_id": turn_id}
