"""The ``messages`` table."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any, cast

from sqlalchemy import (
    Boolean,
    ColumnElement,
    ForeignKey,
    Text,
    and_,
    case,
    event,
    false,
    func,
    inspect,
    or_,
    true,
    type_coerce,
)
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, relationship

from ..rules import calls, content
from ..rules.cells import JsonObject
from ..rules.content import ParsedContent
from ..rules.marks import AUTHORS
from . import fact_tables
from .attributes import add_fact, deferred_attribute, time_attribute
from .base import Base, about, during, since, stored
from .loading import DeferredFact, fact_of, is_from_warehouse, loaded_once, sparse_attribute
from .sql import Fact, FileOrWarehouse, Hint, WarehouseColumn, blob, constant
from .times import Epoch

if TYPE_CHECKING:
    from .session import HermesSession

_facts = fact_tables.messages.c
_COLUMNS_FOR_PARSING = {"role", "content", "tool_calls", "compressed_summary", "display_metadata"}
_REASONING: dict[str, Any] = {"deferred": True, "deferred_group": "reasoning"}


class Message(Base):
    """One stored row. Hermes writes rows again when it compacts or branches: `queries.history` has each once."""

    __tablename__ = "messages"
    # The key is nullable, as in Hermes' file. SQLAlchemy cannot insert several rows at once with RETURNING on such a
    # key, and users' tests insert rows through the models.
    __table_args__ = ({"sqlite_autoincrement": True, "implicit_returning": False},)

    id: Mapped[int] = stored(
        since(1), "The order of messages. It changes if Hermes rewrites the session.", primary_key=True, nullable=True
    )
    session_id: Mapped[str] = stored(since(1), "The session that holds it.", ForeignKey("sessions.id"))
    role: Mapped[str] = stored(since(1), "'user', 'assistant', 'tool', 'system', or 'session_meta' for bookkeeping.")
    content: Mapped[str | None] = stored(since(1), "Text, or JSON after a NUL and 'json:'; see `text` and `parts`.")
    tool_call_id: Mapped[str | None] = stored(since(1), "On a result, the id of its call. It is not unique.")
    tool_calls: Mapped[str | None] = stored(since(1), "The calls as JSON text; see `calls`.", json=True)
    tool_name: Mapped[str | None] = stored(since(1), "On a result, the tool. Often None before Hermes 0.15.")
    effect_disposition: Mapped[str | None] = stored(during(19), "'none' or 'unknown': whether a call had an effect.")
    timestamp: Mapped[float] = stored(since(1), "Unix seconds. It can run backwards, so order by id.", Epoch)
    token_count: Mapped[int | None] = stored(since(1), "None on ordinary turns: usage is not kept for each message.")
    finish_reason: Mapped[str | None] = stored(since(2), "Why the model stopped, such as 'stop' or 'tool_calls'.")
    reasoning: Mapped[str | None] = stored(since(6), "The model's reasoning, as text.", **_REASONING)
    reasoning_content: Mapped[str | None] = stored(since(7), "Reasoning as the provider sent it.", **_REASONING)
    reasoning_details: Mapped[str | None] = stored(since(6), "The provider's blocks.", json=True, **_REASONING)
    codex_reasoning_items: Mapped[str | None] = stored(since(6), "Responses API reasoning.", json=True, **_REASONING)
    codex_message_items: Mapped[str | None] = stored(since(9), "Responses API messages.", json=True, **_REASONING)
    platform_message_id: Mapped[str | None] = stored(since(12), "The messaging platform's own id for it.")
    observed: Mapped[int | None] = stored(since(13), "1 for group chatter not addressed to the agent.", default="0")
    compressed_summary: Mapped[int] = stored(
        about(26), "1 if it holds a compaction summary; see `is_summary`.", name="_compressed_summary", default="0"
    )
    active: Mapped[int] = stored(during(14), "0 once out of the model's context. A None means 1.", default="1")
    compacted: Mapped[int] = stored(during(16), "1 if it left the context by compaction, not by undo.", default="0")
    api_content: Mapped[str | None] = stored(during(22), "What the model was sent, if it differs.", deferred=True)
    display_kind: Mapped[str | None] = stored(during(23), "None on ordinary rows; else 'hidden' and others.")
    display_metadata: Mapped[str | None] = stored(during(23), "Reactions and other display facts.", json=True)
    display_identity: Mapped[bytes | None] = stored(about(30), "A digest that copies share, filled lazily.")
    display_order: Mapped[int | None] = stored(about(30), "The lowest visible id with the same `display_identity`.")
    message_uid: Mapped[str | None] = stored(about(31), "An id that all copies of the message share.")
    absorbed_message_uids: Mapped[str | None] = stored(about(31), "The uids merged into this row.", json=True)
    tool_call_uids: Mapped[str | None] = stored(about(31), "A unique id for each call's id.", json=True)
    tool_call_uid: Mapped[str | None] = stored(about(31), "On a result, the unique id of its call.")

    # A warehouse stores the already parsed text as ``content``, so a message from there must not be parsed again.
    _is_from_warehouse = False
    _sender_in_warehouse = cast("str | None", None)

    session: Mapped[HermesSession | None] = relationship(back_populates="messages", doc="The session that holds it.")

    sent: hybrid_property[datetime | None] = time_attribute("sent", "timestamp", "When it was written, in UTC.")

    @hybrid_property
    def text(self) -> str | None:
        """Its own words, also in structured content, without a summary or anything else that Hermes attached."""
        return self._parsed_content().text

    @text.inplace.expression
    @classmethod
    def _text(cls) -> ColumnElement[Any]:
        # Only plain text sorts between these characters. Numbers and structured content (which begins with NUL) sort
        # before them, and BLOBs after.
        plain = cls.content.between(func.char(constant(1)), func.char(constant(0x10FFFF)))
        # Hermes adds nothing to a tool's result, so plain results need no call into Python.
        is_plain_result = and_(plain, cls.role == constant("tool"))
        rule = func.hermes_text(*cls._parser_arguments())
        # A summary has no words of its own, so its text is '', or NULL if the warehouse has kept no content.
        in_a_warehouse = case(
            (cls.compressed_summary == constant(1), func.substr(cls.content, constant(1), constant(0))),
            else_=cls.content,
        )
        return type_coerce(
            FileOrWarehouse(case((is_plain_result, cls.content), else_=rule), in_a_warehouse), Text
        ).label("text")

    @hybrid_property
    def sender(self) -> str | None:
        """The display name that Hermes put before a row of a shared thread; else None."""
        return self._parsed_content().sender

    @sender.inplace.expression
    @classmethod
    def _sender(cls) -> ColumnElement[Any]:
        rule = case((cls.role == constant("user"), func.hermes_sender(*cls._parser_arguments())))
        return type_coerce(FileOrWarehouse(rule, WarehouseColumn("messages", "sender", cls.id)), Text).label("sender")

    def _parsed_content(self) -> ParsedContent:
        if self._is_from_warehouse:
            return ParsedContent(
                self.content and ("" if self.compressed_summary else self.content), self._load_sender_from_warehouse()
            )
        is_stored = inspect(self).has_identity  # A message that a program has constructed has no facts.
        shared = follows_delivery = False
        if is_stored and content.needs_session_facts(self.role, self.content):
            shared = loaded_once(self, "_has_sender", lambda: bool(fact_of(self, _facts.has_sender)))
            follows_delivery = loaded_once(
                self, "_follows_delivery", lambda: bool(fact_of(self, _facts.follows_delivery))
            )
        needs_items = content.needs_items(self.role, self.content, self.tool_calls)
        return content.read_message(
            self.role,
            self.content,
            self.compressed_summary,
            items=self.codex_message_items if needs_items else None,
            shared=shared,
            follows_delivery=follows_delivery,
            metadata=self.display_metadata,
        )

    def _load_sender_from_warehouse(self) -> str | None:
        if self.role == "user" and self.content is not None and "_sender_in_warehouse" not in vars(self):
            self._sender_in_warehouse = sparse_attribute(self, "sender", lambda sender: sender.is_not(None))
        return self._sender_in_warehouse

    @classmethod
    def _parser_arguments(cls) -> list[Any]:
        """The arguments of ``hermes_text`` and ``hermes_sender``, in the order of ``content.read_message``."""
        is_request = cls.role == constant("user")
        has_no_calls = func.coalesce(cls.tool_calls, constant("")) == constant("")
        return [
            blob(cls.role),
            blob(cls.content),
            Hint(cls.compressed_summary) == constant(1),
            Hint(case((has_no_calls, blob(cls.codex_message_items)))),
            Hint(case((is_request, func.coalesce(Fact(_facts.has_sender, cls.id), constant(0))))),
            Hint(case((is_request, Fact(_facts.follows_delivery, cls.id)))),
            Hint(blob(cls.display_metadata)),
        ]

    @property
    def parts(self) -> list[JsonObject]:
        """The content as parts, images included. Plain text is one part of type `text`."""
        return content.parts(self.content)

    @property
    def calls(self) -> list[JsonObject]:
        """The decoded entries of `tool_calls`, as Hermes stored them. To count calls, use `ToolCall`."""
        return calls.entries(self.tool_calls)

    @hybrid_property
    def is_summary(self) -> bool:
        """Whether it is a compaction summary and nothing else."""
        if self._is_from_warehouse:
            return bool(self.compressed_summary)
        return content.is_summary(self.role, self.content, self.compressed_summary, self.tool_calls)

    @is_summary.inplace.expression
    @classmethod
    def _is_summary(cls) -> ColumnElement[bool]:
        may_be_summary = and_(
            cls.role.in_([constant("user"), constant("assistant")]),
            or_(func.instr(cls.content, constant(content.SUMMARY_HINT)), cls.compressed_summary == constant(1)),
        )
        flagged = cls.compressed_summary == constant(1)
        rule = func.hermes_is_summary(blob(cls.role), blob(cls.content), flagged, blob(cls.tool_calls))
        in_a_file = case(
            (may_be_summary, rule), (cls.id.is_not(None), constant(0))
        )  # NULL where an outer join found no row.
        return type_coerce(FileOrWarehouse(in_a_file, flagged), Boolean).label("is_summary")

    @deferred_attribute
    def is_copy(self) -> bool:
        """Whether it only repeats other rows. The history counts those rows, and leaves this one out."""
        return bool(fact_of(self, _facts.is_copy))

    @deferred_attribute
    def is_undone(self) -> bool:
        """Whether its turn was taken back. Its tools did run, and its tokens stay spent."""
        if self.active != 0:
            return False
        if self._is_from_warehouse:
            return bool(sparse_attribute(self, "is_undone", lambda is_undone: is_undone.is_(true())))
        return bool(fact_of(self, _facts.is_undone))

    @deferred_attribute
    def author(self) -> str:
        """'person', 'model' or 'tool'; or 'hermes' if Hermes itself wrote the row, whatever its role."""
        return str(fact_of(self, _facts.author) or AUTHORS[self.role])


def in_history(*, with_openings: bool = False) -> ColumnElement[bool]:
    """Whether a message is in the history. ``with_openings`` adds the copies with which a branch begins."""
    flag = _facts.in_own_history if with_openings else _facts.in_history
    # Only rows that are out of the ordinary have facts, and an ordinary one is in the history.
    return func.coalesce(Fact(flag, Message.id), true(), type_=Boolean)


def _add_facts() -> None:
    row = Message  # A joined load adapts criteria only where they name the mapped attributes.
    by_role = case(*((row.role == constant(role), constant(author)) for role, author in AUTHORS.items()))
    false_if_found = case((row.id.is_not(None), false()))  # NULL where an outer join found no row.
    for name, ordinary in (("is_copy", false_if_found), ("is_undone", false_if_found), ("author", by_role)):
        value = func.coalesce(Fact(_facts[name], row.id), ordinary, type_=_facts[name].type)
        add_fact(Message, name, value)
    for flag in (_facts.has_sender, _facts.follows_delivery):
        value = func.coalesce(Fact(flag, row.id), false(), type_=Boolean)
        Message.__mapper__.add_property(f"_{flag.name}", DeferredFact(value.label(flag.name)))


_add_facts()


@event.listens_for(Message, "load", restore_load_context=True, propagate=True)
def _load_what_needs_a_session(message: Message, context: Any) -> None:
    """Load now whatever this message's ``text``, ``sender`` and ``is_undone`` need from the database.

    Users can then read those attributes after the Session has closed. Most messages need nothing.
    """
    cells = vars(message)
    if is_from_warehouse(context):
        message._is_from_warehouse = True
        if cells.keys() >= _COLUMNS_FOR_PARSING:
            _ = message.sender
    elif cells.get("role") != "tool" and cells.keys() >= _COLUMNS_FOR_PARSING:
        role, cell = cells["role"], cells["content"]
        if content.needs_session_facts(role, cell) or content.needs_items(role, cell, cells["tool_calls"]):
            _ = message.text
    if cells.get("active") == 0:
        _ = message.is_undone
