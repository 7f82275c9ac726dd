"""Rows of ``messages``, reduced to what tells one from another."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from .calls import call_id, calls
from .content import is_undone, plain_text, split_summary
from .times import valid_seconds

_IMAGE = "[screenshot]"  # The ordinary writer puts this where a copy keeps the image.


class Cells(NamedTuple):
    """The cells behind a ``Body``, under the names of their columns."""

    content: object
    tool_calls: object
    tool_call_id: object
    tool_name: object
    compressed_summary: object


class Body(NamedTuple):
    calls: tuple[object, ...]
    text: int  # A hash, and 0 for none.
    identity: Hashable  # Rows that share it are surely the same message, if their time is known.
    summary: bool  # It holds a summary, alone or attached to a message.
    bare: bool


class Row:
    """Most rows are never compared with another, so ``read`` fetches the cells of a body only on first use."""

    __slots__ = ("_body", "_read", "dated", "id", "live", "role", "summary", "time", "uid", "undone")

    def __init__(self, read: Callable[[int], Cells], outline: tuple[Any, ...]) -> None:
        self.id, self.role, timestamp, active, compacted, self.uid, may_hold_summary = outline
        time = valid_seconds(timestamp)
        self.time, self.dated = time or 0, time is not None
        self.live, self.undone = active != 0, is_undone(active, compacted)
        self._read = read
        self._body: Body | None = None
        self.summary: bool = may_hold_summary and self.body.summary

    @property
    def body(self) -> Body:
        if self._body is None:
            self._body = _reduce(self.role, self.time, self._read(self.id))
        return self._body

    def repeats(self, other: Row) -> bool:
        """Copies are lossy: output shrinks, arguments are cut, and some keep only role and text."""
        if self.role != other.role:
            return False
        ours, theirs = self.body, other.body
        return ours.calls == theirs.calls if ours.calls and theirs.calls else ours.text == theirs.text


def comparable(text: str | None) -> str:
    return (text or "").replace(_IMAGE, "").strip()


def _reduce(role: object, time: float, cells: Cells) -> Body:
    whole = plain_text(cells.content)
    summary, message = split_summary(role, whole, cells.compressed_summary)
    made = tuple((call.id, call.name) for call in calls(cells.tool_calls)) if cells.tool_calls else ()
    answered = call_id(cells.tool_call_id) if role == "tool" else None
    bare = summary and not message and not made
    text = hash(comparable(whole if bare else message))
    # Hermes' own display key. Where the calls have ids, they stand for the content, which a copy may have cut.
    shown = made if made and all(identifier for identifier, _ in made) else (text, cells.tool_calls)
    identity = (role, shown, time, cells.tool_call_id, cells.tool_name)
    return Body((answered,) if answered else made, text, identity, summary, bare)
