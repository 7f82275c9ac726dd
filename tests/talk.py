"""Conversations as SQL text, written in a shorthand: ``"u:hello call:c1 result:c1 a:done"``."""

from sqlalchemy import select

from hermes_orm import Message, queries

from .support import JUNE_1, calls, column, message

SUMMARY = "[CONTEXT COMPACTION — REFERENCE ONLY] What came before."
END = "--- END OF CONTEXT SUMMARY — respond to the message below, not the summary above ---"
TO_DO = "[Your active task list was preserved across context compression]\n- [ ] 1. Oil the gate (pending)"
COMPACTED = {"active": 0, "compacted": 1}
RETIRED = {"active": 0, "compacted": 0}
_ROLES = {"a": "assistant"}


def at(seconds, role, content=None, chat="a", **columns):
    """One row, so many seconds into 1 June."""
    return message(chat, role, content, timestamp=JUNE_1 + seconds, **columns)


def talk(chat, lines, start, pace=10, **columns):
    script = ""
    for number, line in enumerate(lines.split()):
        kind, _, word = line.partition(":")
        cells = {"chat": chat, **columns}
        if kind == "call":
            role, content, cells["tool_calls"] = "assistant", "", calls((word, "ls"))
        elif kind == "result":
            role, content, cells["tool_call_id"] = "tool", f"result at {start}", word
        else:
            role, content = _ROLES.get(kind, "user"), SUMMARY + word if kind == "summary" else word
        script += at(start + number * pace, role, content, **cells)
    return script


def batch(chat, lines, start, **columns):
    """Rows that Hermes writes at once."""
    return talk(chat, lines, start, pace=0.001, **columns)


def said(db, statement):
    return " ".join(filter(None, column(db, statement.with_only_columns(Message.text).where(Message.role != "tool"))))


def history_ids(db, chat="a"):
    return column(db, queries.history(chat).with_only_columns(Message.id))


def ids_where(db, condition):
    return column(db, select(Message.id).where(condition).order_by(Message.id))
