"""Finds when the replies of some sessions were written, for prices that go by the time.

The group ``messages`` has those times too, but it rests on the group ``sessions``, which holds the costs.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection, Sequence

from ..rules.lineage import Key
from .families import FamilyFacts, Job, families, worker_for
from .filling import Filling


def reply_times(filling: Filling, keys: Collection[Key]) -> dict[Key | None, Sequence[float]]:
    """Apply the rules to the families of these sessions, and to no others. ``filling`` must see their lineage."""
    work = worker_for(filling.connection, Job(filling.cache_folder(), records=True))
    found: dict[Key | None, Sequence[float]] = {}
    for family in families(filling.connection):
        if any(segment.key in keys for segment in family):
            filling.require_open()
            for segment, records in zip(family, FamilyFacts.unpack(family, work(family)).records, strict=True):
                found[segment.key] = array("d", records.activity.reply_times)
    return found
