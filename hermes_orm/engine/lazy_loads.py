"""Recognises the lazy loads that stay within one family of sessions, such as that of ``session.turns``."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from sqlalchemy.orm import ORMExecuteState

from ..facts.views import VIEWS
from ..models import HermesSession, ToolCall, Turn, fact_tables
from ..models.loading import QUESTION, Question

_LAZY_LOAD = "hermes_orm_lazy_load"
# For each such relationship, the attribute of its owner that names a session of the family.
_WITHIN_A_FAMILY = {
    (HermesSession, "turns"): "id",
    (HermesSession, "tool_calls"): "id",
    (Turn, "tool_calls"): "session_id",
    (ToolCall, "turn"): "session_id",
}
# The tables that can hold only some families. The group ``sessions`` always has all. A turn's spend is left out
# because the statement of a turn reads only that turn's own row of it.
_OF_FAMILIES = [
    name
    for name, table in fact_tables.metadata.tables.items()
    if table.info["group"] != "sessions" and table is not fact_tables.turn_spend
]
_READS_FAMILIES = re.compile(rf"\b(?:{'|'.join([*_OF_FAMILIES, *VIEWS])})\b(?!\.)", re.IGNORECASE)
_ENDS_IN_EQUAL_KEYS = re.compile(r"\nWHERE \S+ = [^\s()]+( ORDER BY [\w., ]+)?$")


def note_lazy_load(state: ORMExecuteState) -> None:
    """Mark a lazy load that stays within one family, with an execution option that names its session.

    This listens to ``do_orm_execute``.

    For any other load it sets the option to None, which would otherwise be inherited from the load that caused it.
    """
    if not state.is_relationship_load and _LAZY_LOAD not in state.local_execution_options:
        return
    question = None
    if (owner := state.lazy_loaded_from) and state.loader_strategy_path:
        relationship: Any = state.loader_strategy_path[-1]
        attribute = _WITHIN_A_FAMILY.get((relationship.parent.class_, relationship.key))
        if attribute and owner.dict.get(attribute) is not None:
            question = Question((owner.dict[attribute],))
    state.update_execution_options(**{_LAZY_LOAD: question})


def question_of(options: Mapping[str, Any], sql: str) -> Question | None:
    """The question that a statement is sure to stay within, or None if it may read any family.

    A program can add joins and conditions to a lazy load, and those may read other families. So a lazy load counts
    only if its SQL still has the plain form: one table of facts, and one equality as its whole WHERE clause.
    """
    question: Question | None = options.get(_LAZY_LOAD)
    if question and len(_READS_FAMILIES.findall(sql)) == 1 and _ENDS_IN_EQUAL_KEYS.search(sql):
        return question
    return options.get(QUESTION)
