"""Decides for each session whether a sync sends it, and corrects its rows by what the warehouse knew."""

from __future__ import annotations

import hashlib
import json
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any

from ..decoding.spend import COUNTERS, TOKENS, Spend
from ..facts.pricing import Pricing
from . import tables
from .closed_days import settled_at, share_out
from .lineage import keep_lineage, with_lost_relatives
from .pruning import without_old_copies
from .reading import Reader, Record, Spending
from .storing import Storage
from .tables import NAMED, Details

_to_json = json.JSONEncoder(check_circular=False).encode


@dataclass
class Sender:
    reader: Reader
    storage: Storage
    stored: dict[str, Record]
    pricing: Pricing | None
    mirror: bool

    def send(self, records: dict[str, Record]) -> tuple[list[str], int]:
        """Return the ids of the sessions that were sent, and the number of those that were kept as they were."""
        bereft: set[str] = set()
        if not self.mirror:
            # What a deleted session left behind must not replace it. Only the record of such rows has no lineage.
            whole = {key for key, record in self.stored.items() if record["lineage_kind"]}
            records = {key: record for key, record in records.items() if record["lineage_kind"] or key not in whole}
            keep_lineage(records, self.stored)
            bereft = with_lost_relatives(self.stored, records, copies_only=True)
        highest_id = self.reader.highest_id()
        older = {
            key for key, before in self.stored.items() if key in records and _is_older(records[key], before, highest_id)
        }
        wanted = [record for key, record in records.items() if self.mirror or key not in older]
        sent = []
        with closing(self.reader.details(wanted)) as details:
            for record, found in zip(wanted, details, strict=True):
                key = record["id"]
                if self._send_one(record, *found, is_older=key in older, is_bereft=key in bereft):
                    sent.append(key)
        self.storage.flush()
        return sent, len(records) - len(wanted)

    def _send_one(
        self, record: Record, details: Details, spending: Spending, *, is_older: bool, is_bereft: bool
    ) -> bool:
        before = self.stored.get(record["id"])
        stored_rows = partial(self.storage.rows, session_id=record["id"])
        if before and is_bereft:
            without_old_copies(details, before, stored_rows, self.reader)
        record |= {"counters": json.dumps(record["counters"] or []), "settled_at": settled_at(spending)}
        record["message_count"] = len(details[tables.messages])
        # The cost of its task is left out, as that changes with other sessions and is brought up to date by itself.
        text = _to_json([list((record | {"task_cost_usd": None}).values()), list(details.values())])
        record["fingerprint"] = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
        if before and before["fingerprint"] == record["fingerprint"]:
            return False
        if "\\u0000" in text:  # This is so rare that no other rows are searched for it.
            details = {t: [self.reader.fit(row, NAMED[t]._fields) for row in rows] for t, rows in details.items()}
            spending = spending._replace(usage=[Spend(*self.reader.fit(s, Spend._fields)) for s in spending.usage])
        earlier, since = [], None
        # Shares that an upgrade from revision 1 guessed give way to the file's, unless copies would be among those.
        if before and not is_older and (before["counters"] or is_bereft):
            earlier = stored_rows(tables.shares)
            since = _gained_since(record, before)
        now = self.reader.snapshot.taken.timestamp()
        shares = share_out(spending, earlier, since, now, partial(self._listed_cost, spending))
        self.storage.put(record, details, shares, len(text), replaces=before is not None)
        return True

    def _listed_cost(self, spending: Spending, spend: Spend) -> float | None:
        return self.pricing.listed_cost(spend, spending.started) if self.pricing else None


def _gained_since(record: Record, before: Record) -> float | None:
    """The time after which a session spent what it has gained, or None if Hermes' counters are as they were."""
    if before["counters"] is not None:
        return None if before["counters"] == record["counters"] else before["settled_at"] or 0
    # Revision 1 kept no counters, so only later activity shows that it went on.
    if before["last_active"] and before["last_active"] < (record["last_active"] or ""):
        return datetime.fromisoformat(before["last_active"]).replace(tzinfo=UTC).timestamp()
    return None


def _is_older(record: Record, before: Record, highest_id: int | None) -> bool:
    return _has_fallen(record, before) or _lacks_rows(record, before, highest_id)


def _lacks_rows(record: Record, before: Record, highest_id: int | None) -> bool:
    """Whether the file has not yet given out an id that the session had. Deleting a row never takes its id back."""
    has_stood_still = before["counters"] == json.dumps(record["counters"] or [])
    return has_stood_still and highest_id is not None and highest_id < (before["last_message_id"] or 0)


def _has_fallen(record: Record, before: Record) -> bool:
    """Whether Hermes' own counters are lower than at the last sync. A corrected rule of ours does not lower those."""
    counters: list[Any] = record["counters"] or [0] * 3 * len(COUNTERS)
    own, main, others = (counters[start : start + len(COUNTERS)] for start in range(0, len(counters), len(COUNTERS)))
    if before["counters"] is None:  # Revision 1 kept only its own total, which it reckoned like this.
        tokens = range(1, 1 + len(TOKENS))
        return bool(
            sum(max(own[place], main[place]) + others[place] for place in tokens) < (before["total_tokens"] or 0)
        )
    return any(now < then for now, then in zip(counters, json.loads(before["counters"]), strict=False))
