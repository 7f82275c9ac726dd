"""A timeline says when a session called a model. This module stores timelines as bytes, and reads them back."""

from __future__ import annotations

import marshal
from collections.abc import Collection

from ..rules.lineage import Key
from ..rules.records import SessionRecords
from ..rules.spend.replies import Reply
from ..rules.spend.shares import Timeline
from .digests import packed
from .families import FamilyFacts, Job, families, worker_for
from .filling import Filling


def pack(records: SessionRecords) -> bytes:
    return packed(([(reply.time, reply.context, reply.size) for reply in records.replies], records.compactions))


def unpack(cell: bytes | None, started: float | None) -> Timeline:
    replies, compactions = marshal.loads(cell) if cell else ((), ())
    return Timeline([Reply(*reply) for reply in replies], compactions, started)


def timelines_of(filling: Filling, keys: Collection[Key]) -> dict[Key | None, Timeline]:
    """Work out the timelines of these sessions' families. ``filling`` must already see their lineage.

    A price that changes over time needs timelines while the group ``sessions`` is filled. The group ``messages`` has
    them too, but it can only be filled afterwards.
    """
    work = worker_for(filling.connection, Job(records=True))
    found: dict[Key | None, Timeline] = {}
    for family in families(filling.connection, keys)[1:]:
        filling.require_open()
        for segment, records in zip(family, FamilyFacts.unpack(family, work(family)).records, strict=True):
            found[segment.key] = Timeline(records.replies, records.compactions, segment.started)
    return found
