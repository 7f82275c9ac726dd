"""Corrects the input tokens that Hermes stored under the Codex runtime.

Input should exclude cached tokens, but Hermes 0.19 to 0.21.1 left them in, so they would be counted twice. 0.22.2
subtracts them. No column names the runtime or the release, so we infer both from the session's assistant rows.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from ..calls import calls
from .counters import Spend

CODEX_CALL = "codex_"  # The start of the id of each call that the runtime makes.

_PROVIDER = "openai-codex"
_SAME_TURN_SECONDS = 60.0  # The runtime's rows and its usage are both written when the turn ends.
# Hermes fixed the fault before schema 31, so a row that was written at 31 is correct. Such a row's uid is a version 4
# UUID, whereas the upgrade to 31 gives older rows 32 random hex digits. This matches only the latter.
_GIVEN_BY_UPGRADE = re.compile(r"(?![0-9a-f]{12}4[0-9a-f]{3}[89ab])[0-9a-f]{32}")


class AssistantRow(NamedTuple):
    time: float | None
    finish_reason: object
    tool_calls: object
    uid: str | None


def _may_hold_cached_input(spend: Spend) -> bool:
    """Whether the counters allow the fault: the input is at least the cache reads, and there are no cache writes.

    The Codex runtime never reports cache writes. This test is quick, and spares most sessions the reading of rows.
    """
    input_tokens, _, cache_reads, cache_writes = spend.tokens
    return spend.is_main_loop and 0 < cache_reads <= input_tokens and not cache_writes


def without_cached_input(spend: Spend, rows: Iterable[AssistantRow]) -> Spend:
    """Subtract the cache reads from the input, if it includes them. ``rows`` are the session's assistant rows."""
    if not _may_hold_cached_input(spend) or not _is_from_faulty_codex(spend, rows):
        return spend
    api_calls, input_tokens, output_tokens, cache_reads, *others = spend.counters
    return spend._replace(counters=[api_calls, input_tokens - cache_reads, output_tokens, cache_reads, *others])


def _is_from_faulty_codex(spend: Spend, rows: Iterable[AssistantRow]) -> bool:
    """Whether the rows written during this usage show both the Codex runtime and a release that may have the fault."""
    during_spend = []
    for row in rows:
        if _is_during(spend, row.time):
            if row.finish_reason:  # Only Hermes' own loop writes a finish_reason.
                return False
            during_spend.append(row)
    ids = (call.id or "" for row in during_spend for call in calls(row.tool_calls))
    first_id = next(ids, None)
    is_from_codex = spend.provider == _PROVIDER if first_id is None else first_id.startswith(CODEX_CALL)
    before_schema_31 = [row for row in during_spend if not row.uid or _GIVEN_BY_UPGRADE.fullmatch(row.uid)]
    # A majority decides, because one in 64 of the upgrade's random uids looks like a UUID by chance.
    return is_from_codex and 2 * len(before_schema_31) > len(during_spend)


def _is_during(spend: Spend, time: float | None) -> bool:
    """Whether a time falls in the period of this usage. If any of the times is unknown, assume that it does."""
    first, last = spend.first_seen, spend.last_seen
    return not (first and last and time) or first - _SAME_TURN_SECONDS <= time <= last + _SAME_TURN_SECONDS
