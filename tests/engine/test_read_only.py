"""Every way of writing is refused, and harms neither the session nor Hermes' file."""

import pandas
import pytest
from sqlalchemy import create_engine, delete, func, insert, select, text, update
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from hermes_orm import Base, ErrReadOnly, HermesSession, Message, ToolCall, Usage


def _frame(name, **options):
    return lambda orm: pandas.DataFrame({"id": ["x"]}).to_sql(name, orm.get_bind(), index=False, **options)


WRITES = {
    "add": lambda orm: orm.add(HermesSession(id="new", source="cli", started_at=1)),
    "merge": lambda orm: orm.merge(HermesSession(id="chat", title="Changed")),
    "change": lambda orm: setattr(orm.get(HermesSession, "chat"), "title", "Changed"),
    "append": lambda orm: orm.get(HermesSession, "chat").messages.append(Message(role="user")),
    "remove": lambda orm: orm.get(HermesSession, "chat").messages.pop(),
    "delete": lambda orm: orm.delete(orm.get(Message, 1)),
    "change-usage": lambda orm: setattr(orm.scalar(select(Usage)), "cost_usd", 9.0),
    "change-call": lambda orm: setattr(orm.scalar(select(ToolCall)), "name", "other"),
    "insert": lambda orm: orm.execute(insert(HermesSession).values(id="new", source="cli", started_at=1)),
    "update": lambda orm: orm.execute(update(HermesSession).values(end_reason="x")),
    "bulk-delete": lambda orm: orm.execute(delete(Message)),
    **{
        sql: lambda orm, sql=sql: orm.execute(text(sql))
        for sql in (
            "DELETE FROM messages",
            "DELETE FROM hermes_usage",
            "UPDATE hermes_tool_calls SET name = 'x'",
            "DELETE FROM sqlite_master",
            "DROP TABLE messages",
            "CREATE TEMP TABLE notes (x)",
            "CREATE TABLE brought.notes (x)",
            "PRAGMA user_version = 5",
        )
    },
    "pandas-new": _frame("notes"),
    "pandas-append": _frame("sessions", if_exists="append"),
    "pandas-replace": _frame("sessions", if_exists="replace"),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_is_refused_and_the_session_stays_usable(small, orm, write):
    before, chat = small.read_bytes(), orm.get(HermesSession, "chat")

    def attempt():
        write(orm)
        orm.flush()

    with pytest.raises(ErrReadOnly) as caught:
        attempt()
    assert not isinstance(caught.value, SQLAlchemyError)
    assert orm.scalar(select(func.count(Message.id))) == 8
    assert (chat.title, len(chat.messages)) == ("Tide tables", 4)
    orm.commit()
    assert (small.read_bytes(), list(small.parent.iterdir())) == (before, [small])


class Own(DeclarativeBase):
    pass


class Note(Own):
    __tablename__ = "notes"
    id: Mapped[int] = mapped_column(primary_key=True)


def test_the_users_own_engine_stays_writable_in_the_same_session(db):
    own = create_engine("sqlite://")
    Own.metadata.create_all(own)
    with Session(binds={Base: db.engine, Own: own}) as orm:
        chat = orm.get(HermesSession, "chat")
        chat.title = chat.title
        orm.add(Note(id=len(chat.messages)))
        orm.commit()
        assert orm.scalars(select(Note.id)).all() == [4]
    own.dispose()
