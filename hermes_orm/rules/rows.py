"""Rows of ``messages``, reduced to what the rules need, with room for what the rules find out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .calls import Call, calls
from .content import STRUCTURED, SUMMARY_HINT, is_bare_summary, plain_text, reply_in_items, split_summary
from .forms import Kind
from .lineage import Key
from .marks import FAILED_TURN, REFUSED, is_completion_note, is_hidden, marked_kind, unknown_kind
from .unix_times import LATEST, valid_seconds
from .unwrapping import Said, read_user_row, request_after_delivery

# No model answers this fast, so rows that lie closer than this were written in one go.
SAME_WRITE_SECONDS = 0.02
# The columns that mark a row as special, each with its value in an ordinary row.
_MARKS = {"active": 1, "compacted": 0, "_compressed_summary": 0, "message_uid": None, "platform_message_id": None}
_MARKS |= {"observed": 0, "display_kind": None, "display_metadata": None}
_USUAL_MARKS = list(_MARKS.values())
_SAID = ("id", "role", "timestamp", "tool_call_id", "content", "tool_calls", "finish_reason", "codex_message_items")
COLUMNS = (*_SAID, *_MARKS)
_IMAGE = "[screenshot]"  # The ordinary writer puts this where a copy keeps the image.
# Looking up a member of an enum is slow, and these are needed for every row.
_TYPED, _DELIVERY, _FILLER = Kind.TYPED, Kind.DELIVERY, Kind.FILLER
_REQUEST_KINDS = (Kind.TYPED, Kind.NOTICE, Kind.DELIVERY, Kind.RESTATED)
_KINDS_OF_COMPACTION = (Kind.RESTATED, Kind.FILLER)


class Row:
    """One stored row. Most rows are ordinary, and keep the values that the class gives them."""

    kind: Kind | None = None  # Only a user row has one.
    text = ""  # What is compared: the message's own words, or the whole of a bare summary. A result has none here.
    wrapped = ""  # A user row's text with the notes that Hermes put around it.
    sender: str | None = None
    skill: str | None = None  # The one that a request invoked.
    size = 0  # The characters of its text and its calls.
    reasoning_size = 0
    calls: Sequence[Call] = ()
    is_live = True
    is_retired = False  # Out of the context, and not marked as compacted.
    is_hidden = False
    is_refused = False  # Hermes has undone its turn, but keeps this request on show.
    is_flagged = False  # Hermes has marked it as a summary, which it does from schema 26.
    has_summary = False
    is_summary = False
    is_blank = False  # A user row with nothing in it, with which a gateway starts the model again.
    is_request = False
    unknown_kind: str | None = None
    uid: object = None
    platform_id: object = None

    # What the rules find out.
    repeats: Row | None = None  # An earlier row of the same message.
    parts: Sequence[Row] = ()  # The requests that it holds, if Hermes joined several in it.
    counted_as: Row | None = None  # The row that counts in its place.
    opens_branch = False  # It is a copy, but the first row of its message in its own conversation.
    is_aside = False  # It belongs to a background review.
    is_undone = False
    is_by_hermes = False  # Its role says that a person or the model wrote it, and neither did.
    is_outside_turns = False  # It was stored as it arrived, and has no bearing on what the model is doing.
    is_imported = False
    follows_delivery = False  # It is a request that Hermes has joined to a delivery.
    turn: Row | None = None

    def __init__(self, cells: tuple[Any, ...], shared: bool | None = False) -> None:
        """``cells`` are the rowid, those of ``COLUMNS``, and the length of a result's text or a reply's reasoning.

        ``shared`` is its session's ``is_shared``.
        """
        self.rowid: int
        self.rowid, self.id, role, time, self.call_id, content, tool_calls, self.finish_reason, items, *marks = cells
        unread_size = marks.pop() or 0
        self.role: object = role
        self.time: float | None = time if type(time) is float and 0 <= time <= LATEST else valid_seconds(time)
        is_text = type(content) is str and content[:1] != STRUCTURED[0]
        if content:
            self.text = content if is_text else plain_text(content) or ""
        if role == "assistant":
            if tool_calls:
                self.calls = calls(tool_calls)
            elif items and not self.text.strip():
                self.text = reply_in_items(items)
        elif role == "user":
            self.kind = _TYPED
        elif role != "tool":
            self.is_outside_turns, self.unknown_kind = True, unknown_kind(role, None)
        if role == "tool":
            self.size = unread_size
        else:
            self.size, self.reasoning_size = len(self.text) + (len(tool_calls) if self.calls else 0), unread_size
        marked = self._read_marks(marks) if marks != _USUAL_MARKS else None
        if role == "user":
            self._read_request(marked, shared, is_text)
        elif self.is_flagged or SUMMARY_HINT in self.text:
            self.has_summary, text = split_summary(role, self.text, self.is_flagged)
            self.is_summary = self.has_summary and is_bare_summary(Said(Kind.TYPED, text), self.calls)
            self.text = self.text if self.is_summary else text

    def _read_marks(self, marks: list[Any]) -> Kind | None:
        """Take in the marks, and return the kind that they give to a user row."""
        active, compacted, flagged, self.uid, self.platform_id, observed, display_kind, display_metadata = marks
        self.is_live, self.is_retired = active != 0, active == 0 and compacted != 1
        self.is_flagged = flagged == 1
        unmarked = None
        if observed == 1 and self.role == "user":
            self.is_outside_turns, unmarked = True, Kind.TYPED
        if not (display_kind or display_metadata):
            return unmarked
        self.is_hidden = is_hidden(display_kind, display_metadata)
        self.unknown_kind = unknown_kind(self.role, display_kind)
        self.is_by_hermes = display_kind == FAILED_TURN
        self.is_refused = display_kind == REFUSED
        if self.role == "user" and is_completion_note(display_metadata):
            self.is_outside_turns = True
            return Kind.NOTICE
        return marked_kind(display_kind) or unmarked

    def _read_request(self, marked: Kind | None, shared: bool | None, is_text: bool) -> None:
        self.has_summary, self.wrapped = split_summary(self.role, self.text, self.is_flagged)
        said = read_user_row(self.wrapped, shared)
        # A mark says who wrote a row, but a copy that compaction made for its own ends can carry it too.
        self.kind = said.kind if marked is None or said.kind in _KINDS_OF_COMPACTION else marked
        self.sender, self.skill = said.sender, said.skill
        self.is_summary = self.has_summary and is_bare_summary(said, self.calls)
        if said.text or not self.is_summary:
            self.text = self.wrapped if said.has_attachment and not said.text else said.text
        if self.kind is _DELIVERY:
            self.is_outside_turns = True
        elif is_text and not self.text.strip() and self.kind in _REQUEST_KINDS and not self.platform_id:
            self.is_blank = self.is_hidden = True
        self.is_request = self.kind in _REQUEST_KINDS and not self.is_summary and not self.is_hidden

    def read_joined_request(self, shared: bool | None) -> None:
        """Take a delivery for the request that Hermes has joined to it, if there is one."""
        said = request_after_delivery(self.wrapped, shared)
        if said.kind in (Kind.TYPED, Kind.NOTICE):
            self.kind, self.text, self.sender, self.skill = said.kind, said.text, said.sender, said.skill
            self.follows_delivery, self.is_outside_turns = True, False

    @property
    def words(self) -> str:
        return comparable(self.text)

    @property
    def wordings(self) -> list[str]:
        """The ways in which a request can stand in a row that joins several: bare, or with its notes."""
        return list(filter(None, dict.fromkeys((self.words, comparable(self.wrapped)))))

    @property
    def first(self) -> Row:
        """The first row of its message."""
        row = self
        while row.repeats is not None:
            row = row.repeats
        return row

    @property
    def is_message(self) -> bool:
        """Whether it holds a message of the conversation, be it as a copy."""
        return not (self.is_summary or self.is_hidden or self.is_aside or self.parts or self.kind is _FILLER)

    @property
    def begins_turn(self) -> bool:
        return self.is_request and not (self.is_outside_turns or self.is_aside or self.parts)

    def repeat(self, source: Row) -> None:
        if self.repeats is None and source.first is not self:
            self.repeats = source.first

    def seconds_after(self, other: Row) -> float:
        """How far apart two rows were written. Rows without a time are far from all others."""
        return float("inf") if self.time is None or other.time is None else abs(self.time - other.time)


class Segment(NamedTuple):
    """One session of a family, which is a group that compression and branching link. ``rows`` are in order."""

    key: Key
    kind: str
    parent: Key | None
    conversation: Key
    source: str | None
    is_job: bool  # It is part of a scheduled job's run.
    started: float | None
    heartbeat: float | None
    is_shared: bool | None
    is_imported: bool
    rows: list[Row]


ReadResult = Callable[[Row], str]  # Fetches the text of a result.


def comparable(text: str | None) -> str:
    return (text or "").replace(_IMAGE, "").strip()
