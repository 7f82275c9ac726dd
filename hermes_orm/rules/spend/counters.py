"""What Hermes' counters and cost columns mean. docs/counting.md explains the rules."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

# Counters and costs beyond these come from damage, and would swamp or overflow every sum.
MAX_COUNTER = 10**15
MAX_COST = 10**9
# No model costs this much per token. Hermes stores such a cost when it mistakes a price per million tokens for a price
# per token.
MAX_USD_PER_TOKEN = 0.01
# A cost up to this is always accepted, because a fee per call can make a few tokens expensive.
_ALWAYS_PLAUSIBLE_USD = 1

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
COUNTERS = ("api_calls", *TOKENS, "reasoning_tokens")

# The values of ``task`` for the main loop. A session's own counters already include these rows, and no others.
MAIN_LOOP = ("", "voice_chat")
_ROUNDING = 1e-9  # The relative error by which two floating-point sums of the same costs can differ.


def tokens_of(counters: Sequence[int]) -> Sequence[int]:
    """Pick the values of ``TOKENS`` from values that are in the order of ``COUNTERS``."""
    return counters[1 : 1 + len(TOKENS)]


class Spend(NamedTuple):
    """One row of usage. ``counters`` are in the order of ``COUNTERS``, and ``cost`` is None when it is unknown."""

    model: str
    provider: str
    task: str
    counters: Sequence[int]
    cost: float | None
    basis: str  # Where the cost comes from, such as "estimated". Users see it as ``cost_basis``.
    from_counters: bool = False  # It is the ``remainder`` of a session's counters, and not a row that Hermes stored.
    first_seen: float | None = None
    last_seen: float | None = None
    # The user's price list has this model, but lacks the rate for a kind of token that was used.
    lacks_rate: bool = False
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
    """Choose the cost and its basis from Hermes' columns. An argument is None if its cell is missing or unreadable.

    A stored 0 can mean free, not billed yet, or not priced. ``status`` (``cost_status``) and ``mode``
    (``billing_mode``) tell these apart. We use them only if there is no cost above 0, because the status describes only
    the latest call.
    """
    if actual:
        return actual, "actual"
    if estimated:
        return estimated, "estimated"
    if status == "included" or (status in ("actual", "estimated") and actual == estimated == 0):
        return 0.0, str(status)
    return (0.0, "included") if mode == "subscription_included" else (None, "unknown")


def is_implausible_cost(cost: float | None, tokens: float | None) -> bool:
    """Whether a stored cost is too high for its tokens to be plausible."""
    return bool(cost and tokens and cost > max(_ALWAYS_PLAUSIBLE_USD, tokens * MAX_USD_PER_TOKEN))


def without_implausible_cost(spend: Spend) -> Spend:
    """Return the spend, with its cost made unknown if that cost is implausibly high."""
    if is_implausible_cost(spend.cost, sum(spend.tokens)):
        return spend._replace(cost=None, basis="unknown", has_unpriced_call=False)
    return spend


def counters_cover(session: Spend, rows: Sequence[Spend]) -> bool:
    """Whether the main-loop rows add up to no more tokens than the session's counters. If not, some are duplicates."""
    main = [row.tokens for row in rows if row.is_main_loop]
    return all(sum(of_rows) <= own for own, *of_rows in zip(session.tokens, *main, strict=True))


def remainder(session: Spend, rows: Sequence[Spend], status: object, mode: object) -> Spend | None:
    """Return the part of a session's counters that its main-loop rows do not account for, or None if there is none.

    For example, if the session has 1,000 tokens and $0.50, and its rows have 800 tokens and $0.40, then the remainder
    has 200 tokens and $0.10.
    """
    counters, cost_of_rows = session.counters, 0.0
    for row in rows:
        if row.is_main_loop:
            counters = [
                total - of_row if total > of_row else 0 for total, of_row in zip(counters, row.counters, strict=True)
            ]
            cost_of_rows += row.cost or 0
    cost, basis = session.cost, session.basis
    if cost and cost > cost_of_rows * (1 + _ROUNDING):
        cost -= cost_of_rows
    elif not any(counters):
        return None
    # The rows account for the whole cost. So the remaining tokens are unpriced, or free under a subscription.
    elif cost:
        cost, basis = stored_cost(None, None, status, mode)
    return session._replace(
        counters=counters,
        cost=cost,
        basis=basis,
        from_counters=True,
        has_unpriced_call=session.has_unpriced_call and bool(cost),
    )
