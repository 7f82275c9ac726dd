"""Usage under the Codex app-server runtime, whose input Hermes stored with the cached tokens still in it.

Hermes 0.19 to 0.21.1 did so, and 0.22.2 subtracts them. No column names the runtime or the release, so both are
told from the session's assistant rows.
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
# Schema 31 came after the fix. It gives a new row a UUID of version 4, and its upgrade gives an old row random digits.
_GIVEN_BY_UPGRADE = re.compile(r"(?![0-9a-f]{12}4[0-9a-f]{3}[89ab])[0-9a-f]{32}")


class AssistantRow(NamedTuple):
    time: float | None
    finish_reason: object
    tool_calls: object
    uid: str | None


def _may_hold_cached_input(spend: Spend) -> bool:
    """A quick test by the counters alone. The runtime reports no cache writes."""
    input_tokens, _, cache_reads, cache_writes = spend.tokens
    return spend.is_main_loop and 0 < cache_reads <= input_tokens and not cache_writes


def without_cached_input(spend: Spend, rows: Iterable[AssistantRow]) -> Spend:
    """Take the cache reads out of the input, if they are in it. ``rows`` are those of the spend's session."""
    if not _may_hold_cached_input(spend) or not _is_from_early_runtime(spend, rows):
        return spend
    api_calls, input_tokens, output_tokens, cache_reads, *others = spend.counters
    return spend._replace(counters=[api_calls, input_tokens - cache_reads, output_tokens, cache_reads, *others])


def _is_from_early_runtime(spend: Spend, rows: Iterable[AssistantRow]) -> bool:
    own = []
    for row in rows:
        if _is_during(spend, row.time):
            if row.finish_reason:  # Hermes' own loop gives one to each reply, and the runtime to none.
                return False
            own.append(row)
    ids = (call.id or "" for row in own for call in calls(row.tool_calls))
    first_id = next(ids, None)
    is_runtimes = spend.provider == _PROVIDER if first_id is None else first_id.startswith(CODEX_CALL)
    early = [row for row in own if not row.uid or _GIVEN_BY_UPGRADE.fullmatch(row.uid)]
    return is_runtimes and 2 * len(early) > len(own)  # One in 64 of the upgrade's ids looks like a UUID by chance.


def _is_during(spend: Spend, time: float | None) -> bool:
    first, last = spend.first_seen, spend.last_seen
    return not (first and last and time) or first - _SAME_TURN_SECONDS <= time <= last + _SAME_TURN_SECONDS
