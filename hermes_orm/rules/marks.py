"""What Hermes' own marks on a row mean: its role, ``display_kind`` and ``finish_reason``. They outrank its text."""

from __future__ import annotations

from .cells import as_text, metadata_value
from .content import BOOKKEEPING_ROLES
from .forms import Kind

AUTHORS = {"user": "person", "assistant": "model", "tool": "tool"}  # Of an ordinary row. Any other role is Hermes'.
HIDDEN = "hidden"
FAILED_TURN = "failed_turn"  # On the assistant row with which Hermes closes a turn that the provider refused.
REFUSED = "content_refused"  # On a request that a provider's filter refused. It replaces any other mark.
FINISHED = ("stop", "end_turn")  # The values of ``finish_reason`` after which a model writes nothing unasked.

_USER_KINDS = {
    "steer": Kind.TYPED,
    "skill_invocation": Kind.TYPED,
    "async_delegation_complete": Kind.NOTICE,
    "process_complete": Kind.NOTICE,
    "internal_notification": Kind.NOTICE,
    "auto_continue": Kind.NOTICE,
    "model_switch": Kind.NUDGE,
    "personality_switch": Kind.NUDGE,
}
_KNOWN_KINDS = {*_USER_KINDS, HIDDEN, FAILED_TURN, REFUSED}
_LONGEST_NAME = 60  # Damage can put anything in these columns.


def marked_kind(display_kind: object) -> Kind | None:
    """The kind that its mark gives to a user row. To Hermes, a row of any kind but a steer is not a person's."""
    if not display_kind or display_kind in (HIDDEN, REFUSED):
        return None
    return _USER_KINDS.get(as_text(display_kind) or "", Kind.NOTICE)


def is_hidden(display_kind: object, display_metadata: object) -> bool:
    """Whether Hermes keeps a row for the model alone."""
    return display_kind == HIDDEN or bool(metadata_value(display_metadata, "model_only"))


def is_completion_note(display_metadata: object) -> bool:
    """Whether a user row is the result of a job or a process, which Hermes stored without calling the model."""
    return bool(metadata_value(display_metadata, "completion_note"))


def unknown_kind(role: object, display_kind: object) -> str | None:
    """Name the mark on a row that these rules do not know, if it has one."""
    if role not in AUTHORS and role not in BOOKKEEPING_ROLES:
        return f"role {(as_text(role) or 'NULL')[:_LONGEST_NAME]}"
    if display_kind and display_kind not in _KNOWN_KINDS:
        return f"display_kind {(as_text(display_kind) or '')[:_LONGEST_NAME]}"
    return None
