"""Fills the facts about messages, calls and turns, from the records of each family."""

from __future__ import annotations

from contextlib import closing

from ..models import fact_tables
from ..rules.records import ActivityRecord, CallRecord, MessageRecord, TurnRecord
from .families import Job
from .filling import Filling
from .timelines import pack


def fill(filling: Filling) -> None:
    with closing(filling.each_family(Job(records=True))) as families:
        for found in families:
            for segment, records in zip(found.family, found.records, strict=True):
                calls, turns = (((segment.key, *it) for it in own) for own in (records.calls, records.turns))
                filling.write(fact_tables.messages, records.messages, MessageRecord._fields)
                filling.write(fact_tables.activity, [(segment.key, *records.activity)], ("id", *ActivityRecord._fields))
                filling.write(fact_tables.timelines, [(segment.key, pack(records))])
                filling.write(fact_tables.unjudged_calls, calls, ("session_id", *CallRecord._fields))
                filling.write(fact_tables.unjudged_turns, turns, ("session_id", *TurnRecord._fields))
