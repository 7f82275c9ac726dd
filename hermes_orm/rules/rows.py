"""``Row``, a parsed row of ``messages`` on which the rules note their findings, and ``Segment``, a session's rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .calls import ParsedCall, calls
from .content import STRUCTURED, SUMMARY_HINT, is_bare_summary, plain_text, reply_in_items, split_summary
from .lineage import Key
from .marks import FAILED_TURN, REFUSED, is_completion_note, is_hidden, marked_kind, unknown_kind
from .templates import UserRowKind
from .unix_times import LATEST_VALID_SECONDS, valid_seconds
from .unwrapping import UserText, read_user_row, request_after_delivery

# No model answers this fast, so two rows that are closer in time than this were written in one batch.
SAME_WRITE_SECONDS = 0.02
# The columns that mark a row as special, each with its value in an ordinary row.
_MARKS = {"active": 1, "compacted": 0, "_compressed_summary": 0, "message_uid": None, "platform_message_id": None}
_MARKS |= {"observed": 0, "display_kind": None, "display_metadata": None}
_ORDINARY_MARKS = list(_MARKS.values())
_MESSAGE_COLUMNS = (
    "id",
    "role",
    "timestamp",
    "tool_call_id",
    "content",
    "tool_calls",
    "finish_reason",
    "codex_message_items",
)
COLUMNS = (*_MESSAGE_COLUMNS, *_MARKS)
# Hermes stores this text instead of an image, but a copy of the row keeps the image.
_IMAGE_PLACEHOLDER = "[screenshot]"
# Looking up a member of an enum is slow, and these are needed for every row.
_TYPED, _DELIVERY, _FILLER = UserRowKind.TYPED, UserRowKind.DELIVERY, UserRowKind.FILLER
_REQUEST_KINDS = (UserRowKind.TYPED, UserRowKind.NOTICE, UserRowKind.DELIVERY, UserRowKind.RESTATED)
_KINDS_OF_COMPACTION = (UserRowKind.RESTATED, UserRowKind.FILLER)


class Row:
    """One row of ``messages``.

    The attributes have their defaults on the class, because most rows are ordinary and never need to set them.
    """

    user_kind: UserRowKind | None = None  # None unless the role is ``user``.
    # The message's text without wrappers or a summary. For a bare summary it is the summary. For a result it is empty,
    # because results are large: a ``ReadResult`` fetches one when it is needed.
    text = ""
    wrapped_text = ""  # A user row's text with its wrappers still on.
    sender: str | None = None
    skill: str | None = None  # The skill that this request invoked.
    size = 0  # The length of its text and its calls, in characters.
    reasoning_size = 0
    calls: Sequence[ParsedCall] = ()
    is_active = True  # The column ``active`` is not 0.
    # It has ``active = 0`` and is not ``compacted``. Undo sets these flags, but so can compaction.
    has_undo_flags = False
    is_hidden = False  # Hermes does not show it to people.
    # A provider refused this request. Hermes undid the rest of its turn, but still shows the request.
    is_refused = False
    has_summary_flag = False  # The column ``_compressed_summary`` is 1. Hermes sets it from schema 26.
    has_summary = False  # It holds a summary, and perhaps a message too.
    is_bare_summary = False  # It holds a summary and nothing else.
    is_blank = False  # It is the empty user row that a gateway sends to make the model resume after a restart.
    is_request = False
    unknown_kind: str | None = None
    uid: object = None  # The column ``message_uid``.
    platform_id: object = None  # The id that the chat platform gave to the message.

    # The rules set the following, mostly by comparing the row with others.
    copy_of: Row | None = None  # An earlier row of the same message.
    joined_requests: Sequence[Row] = ()  # The earlier requests that Hermes joined to make this row.
    counted_as: Row | None = None  # The row at which its message is counted, or None if that is this row.
    is_inherited = False  # It is a copy with which a branch begins: the message is counted in another conversation.
    is_in_review = False  # It is part of a background review, and so no part of the conversation.
    is_undone = False
    is_by_hermes = False  # Hermes wrote it, although its role is ``user`` or ``assistant``.
    # It only arrived in the chat, as a delivery does, and neither begins nor continues a turn.
    is_outside_turns = False
    is_imported = False  # It was imported from another agent's transcript, so its time is that of the import.
    follows_delivery = False  # Its stored text is a delivery followed by a request, and ``text`` is the request.
    turn_request: Row | None = None  # The request that began its turn.

    def __init__(self, cells: tuple[Any, ...], shared: bool | None = False) -> None:
        """Parse a row. ``shared`` says whether several people write in its session: see ``threads.is_shared``.

        ``cells`` has the rowid, then the values of ``COLUMNS``, then one length: that of the content for a result, and
        that of the reasoning for any other row.
        """
        self.rowid: int
        self.rowid, self.id, role, time, self.call_id, content, tool_calls, self.finish_reason, items, *marks = cells
        stored_size = marks.pop() or 0
        self.role: object = role
        self.time: float | None = (
            time if type(time) is float and 0 <= time <= LATEST_VALID_SECONDS else valid_seconds(time)
        )
        is_plain_text = type(content) is str and content[:1] != STRUCTURED[0]
        if content:
            self.text = content if is_plain_text else plain_text(content) or ""
        if role == "assistant":
            if tool_calls:
                self.calls = calls(tool_calls)
            elif items and not self.text.strip():
                self.text = reply_in_items(items)
        elif role == "user":
            self.user_kind = _TYPED
        elif role != "tool":
            self.is_outside_turns, self.unknown_kind = True, unknown_kind(role, None)
        if role == "tool":
            self.size = stored_size
        else:
            self.size, self.reasoning_size = len(self.text) + (len(tool_calls) if self.calls else 0), stored_size
        marked_as = self._read_marks(marks) if marks != _ORDINARY_MARKS else None
        if role == "user":
            self._read_user_text(marked_as, shared, is_plain_text)
        elif self.has_summary_flag or SUMMARY_HINT in self.text:
            self.has_summary, text = split_summary(role, self.text, self.has_summary_flag)
            self.is_bare_summary = self.has_summary and is_bare_summary(UserText(UserRowKind.TYPED, text), self.calls)
            self.text = self.text if self.is_bare_summary else text

    def _read_marks(self, marks: list[Any]) -> UserRowKind | None:
        """Set the attributes that come from the ``_MARKS`` columns. Return the kind that they imply for a user row."""
        active, compacted, flagged, self.uid, self.platform_id, observed, display_kind, display_metadata = marks
        self.is_active, self.has_undo_flags = active != 0, active == 0 and compacted != 1
        self.has_summary_flag = flagged == 1
        default_kind = None
        # An observed row is a message in a group chat that was not addressed to the agent.
        if observed == 1 and self.role == "user":
            self.is_outside_turns, default_kind = True, UserRowKind.TYPED
        if not (display_kind or display_metadata):
            return default_kind
        self.is_hidden = is_hidden(display_kind, display_metadata)
        self.unknown_kind = unknown_kind(self.role, display_kind)
        self.is_by_hermes = display_kind == FAILED_TURN
        self.is_refused = display_kind == REFUSED
        if self.role == "user" and is_completion_note(display_metadata):
            self.is_outside_turns = True
            return UserRowKind.NOTICE
        return marked_kind(display_kind) or default_kind

    def _read_user_text(self, marked_as: UserRowKind | None, shared: bool | None, is_plain_text: bool) -> None:
        self.has_summary, self.wrapped_text = split_summary(self.role, self.text, self.has_summary_flag)
        parsed = read_user_row(self.wrapped_text, shared)
        # The mark outranks the text, except on a restated request or filler. Compaction writes those, and they can
        # carry the mark of the row that they were made from.
        self.user_kind = parsed.kind if marked_as is None or parsed.kind in _KINDS_OF_COMPACTION else marked_as
        self.sender, self.skill = parsed.sender, parsed.skill
        self.is_bare_summary = self.has_summary and is_bare_summary(parsed, self.calls)
        if parsed.text or not self.is_bare_summary:
            self.text = self.wrapped_text if parsed.has_attachment and not parsed.text else parsed.text
        if self.user_kind is _DELIVERY:
            self.is_outside_turns = True
        elif is_plain_text and not self.text.strip() and self.user_kind in _REQUEST_KINDS and not self.platform_id:
            self.is_blank = self.is_hidden = True
        self.is_request = self.user_kind in _REQUEST_KINDS and not self.is_bare_summary and not self.is_hidden

    def become_joined_request(self, shared: bool | None) -> None:
        """Treat this delivery as the request at the end of its text, if that part reads as a request."""
        parsed = request_after_delivery(self.wrapped_text, shared)
        if parsed.kind in (UserRowKind.TYPED, UserRowKind.NOTICE):
            self.user_kind, self.text, self.sender, self.skill = parsed.kind, parsed.text, parsed.sender, parsed.skill
            self.follows_delivery, self.is_outside_turns = True, False

    @property
    def comparable_text(self) -> str:
        return comparable(self.text)

    @property
    def comparable_variants(self) -> list[str]:
        """The texts that this request can have inside a joined row: without its wrappers, and with them."""
        return list(filter(None, dict.fromkeys((self.comparable_text, comparable(self.wrapped_text)))))

    @property
    def first_row(self) -> Row:
        """The earliest row of the same message, which is this row unless it is a copy."""
        row = self
        while row.copy_of is not None:
            row = row.copy_of
        return row

    @property
    def is_message(self) -> bool:
        """Whether the row is a message that a reader of the conversation would see, or a copy of one."""
        return not (
            self.is_bare_summary
            or self.is_hidden
            or self.is_in_review
            or self.joined_requests
            or self.user_kind is _FILLER
        )

    @property
    def begins_turn(self) -> bool:
        return self.is_request and not (self.is_outside_turns or self.is_in_review or self.joined_requests)

    def mark_as_copy_of(self, source: Row) -> None:
        """Link this row to the first row of ``source``, unless it is linked already or would be linked to itself."""
        if self.copy_of is None and source.first_row is not self:
            self.copy_of = source.first_row

    def seconds_after(self, other: Row) -> float:
        """The seconds between two rows, in either order. If one has no time, the result is infinity."""
        return float("inf") if self.time is None or other.time is None else abs(self.time - other.time)


class Segment(NamedTuple):
    """One session of a family, with its rows in the order of their rowids."""

    key: Key
    kind: str  # How it relates to its parent: see ``Lineage.kind``.
    parent: Key | None
    conversation: Key
    source: str | None
    is_job: bool  # It is part of a scheduled job's run.
    started: float | None
    heartbeat: float | None  # When Hermes last noted that the session was active.
    is_shared: bool | None
    is_imported: bool
    rows: list[Row]


ReadResult = Callable[[Row], str]  # Fetches the text of a result.


def comparable(text: str | None) -> str:
    """Remove image placeholders and outer white space, in which a copy can differ from its original."""
    return (text or "").replace(_IMAGE_PLACEHOLDER, "").strip()
