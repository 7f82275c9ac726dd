"""What Hermes' counters and cost columns mean. docs/counting.md explains the rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

# Counters and costs beyond these come from damage, and would swamp or overflow every sum.
MAX_COUNTER = 10**15
MAX_COST = 10**9
# No model costs this much for one token. Hermes gets there when it takes a price for a million for the price of one.
DEAREST_TOKEN_USD = 0.01
_NEVER_DOUBTED_USD = 1  # A fee for each call can outweigh a few tokens.

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
COUNTERS = ("api_calls", *TOKENS, "reasoning_tokens")

MAIN_LOOP = ("", "voice_chat")  # The tasks whose rows repeat what the session's own counters hold.
_ROUNDING = 1e-9  # Two float sums of the same calls differ by less than this share.


def tokens_of(counters: Sequence[int]) -> Sequence[int]:
    """The counters of ``TOKENS``, among those of ``COUNTERS``."""
    return counters[1 : 1 + len(TOKENS)]


class Spend(NamedTuple):
    """One row of usage. ``counters`` are in the order of ``COUNTERS``, and ``cost`` is None when it is unknown."""

    model: str
    provider: str
    task: str
    counters: Sequence[int]
    cost: float | None
    basis: str
    from_counters: bool = False
    first_seen: float | None = None
    last_seen: float | None = None
    lacks_rate: bool = False  # A price list has its model, and leaves blank a rate that it needs.
    has_unpriced_call: bool = False  # It has a cost, but Hermes had no price for its latest call.

    @property
    def tokens(self) -> Sequence[int]:
        return tokens_of(self.counters)

    @property
    def is_main_loop(self) -> bool:
        return self.task in MAIN_LOOP


def stored_cost(
    actual: float | None, estimated: float | None, status: object, mode: object
) -> tuple[float | None, str]:
    """Return the cost and its basis. A stored 0 can mean free, not billed yet, or not priced. None is unreadable.

    ``status`` describes only the latest call, so it decides only when both sums are 0.
    """
    if actual:
        return actual, "actual"
    if estimated:
        return estimated, "estimated"
    if status == "included" or (status in ("actual", "estimated") and actual == estimated == 0):
        return 0.0, str(status)
    return (0.0, "included") if mode == "subscription_included" else (None, "unknown")


def is_too_dear(cost: float | None, tokens: float | None) -> bool:
    """Whether a stored cost is beyond belief."""
    return bool(cost and tokens and cost > max(_NEVER_DOUBTED_USD, tokens * DEAREST_TOKEN_USD))


def believed(spend: Spend) -> Spend:
    """The spend, without its cost if that is beyond belief."""
    if is_too_dear(spend.cost, sum(spend.tokens)):
        return spend._replace(cost=None, basis="unknown", has_unpriced_call=False)
    return spend


def has_room_for(session: Spend, rows: Sequence[Spend]) -> bool:
    """Whether a session's own counters hold all the tokens of these rows, as they do unless some are there twice."""
    main = [row.tokens for row in rows if row.is_main_loop]
    return all(sum(split) <= own for own, *split in zip(session.tokens, *main, strict=True))


def remainder(session: Spend, rows: Sequence[Spend], status: object, mode: object) -> Spend | None:
    """What a session's own counters hold beyond its main-loop rows, if anything."""
    counters, split_cost = session.counters, 0.0
    for row in rows:
        if row.is_main_loop:
            counters = [
                ours - theirs if ours > theirs else 0 for ours, theirs in zip(counters, row.counters, strict=True)
            ]
            split_cost += row.cost or 0
    cost, basis = session.cost, session.basis
    if cost and cost > split_cost * (1 + _ROUNDING):
        cost -= split_cost
    elif not any(counters):
        return None
    elif cost:  # The rows explain all of the cost, so these tokens have none, unless they are free.
        cost, basis = stored_cost(None, None, status, mode)
    return session._replace(
        counters=counters,
        cost=cost,
        basis=basis,
        from_counters=True,
        has_unpriced_call=session.has_unpriced_call and bool(cost),
    )
