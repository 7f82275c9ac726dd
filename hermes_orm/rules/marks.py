"""What the marks on a row mean: its role, ``display_kind``, ``display_metadata`` and ``finish_reason``.

Where a mark and the row's text disagree, the rules trust the mark, because a person can type any text.
"""

from __future__ import annotations

from .cells import as_text, metadata_value
from .content import BOOKKEEPING_ROLES
from .templates import UserRowKind

# The author of an ordinary row, by role. Hermes is the author of a row with any other role.
AUTHORS = {"user": "person", "assistant": "model", "tool": "tool"}
# Three values of ``display_kind``.
HIDDEN = "hidden"
FAILED_TURN = "failed_turn"  # Marks the assistant row that Hermes writes to close a failed turn.
# Marks a request that a provider's content filter refused. It overwrites any earlier value.
REFUSED = "content_refused"
FINISHED = ("stop", "end_turn")  # The values of ``finish_reason`` that mean that the model has finished its turn.

_USER_KINDS = {
    "steer": UserRowKind.TYPED,
    "skill_invocation": UserRowKind.TYPED,
    "async_delegation_complete": UserRowKind.NOTICE,
    "process_complete": UserRowKind.NOTICE,
    "internal_notification": UserRowKind.NOTICE,
    "auto_continue": UserRowKind.NOTICE,
    "model_switch": UserRowKind.NUDGE,
    "personality_switch": UserRowKind.NUDGE,
}
_KNOWN_KINDS = {*_USER_KINDS, HIDDEN, FAILED_TURN, REFUSED}
_LONGEST_NAME = 60  # We cut unknown names to this length, because a damaged cell can hold anything.


def marked_kind(display_kind: object) -> UserRowKind | None:
    """The kind of a user row according to its ``display_kind``, or None if the row's text must decide.

    An unknown value gives ``NOTICE``, because Hermes too assumes that no person typed such a row.
    """
    if not display_kind or display_kind in (HIDDEN, REFUSED):
        return None
    return _USER_KINDS.get(as_text(display_kind) or "", UserRowKind.NOTICE)


def is_hidden(display_kind: object, display_metadata: object) -> bool:
    """Whether Hermes sends the row to the model but does not show it to people."""
    return display_kind == HIDDEN or bool(metadata_value(display_metadata, "model_only"))


def is_completion_note(display_metadata: object) -> bool:
    """Whether a user row is the result of a job or a process, which Hermes stored without calling the model."""
    return bool(metadata_value(display_metadata, "completion_note"))


def unknown_kind(role: object, display_kind: object) -> str | None:
    """Name the row's role or ``display_kind`` if the rules do not know it, as in "role critic". Otherwise None."""
    if role not in AUTHORS and role not in BOOKKEEPING_ROLES:
        return f"role {(as_text(role) or 'NULL')[:_LONGEST_NAME]}"
    if display_kind and display_kind not in _KNOWN_KINDS:
        return f"display_kind {(as_text(display_kind) or '')[:_LONGEST_NAME]}"
    return None
