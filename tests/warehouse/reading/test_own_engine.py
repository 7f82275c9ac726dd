"""The usual models on a PostgreSQL engine of the user's own, beside the user's own tables."""

import asyncio
from datetime import UTC, datetime

import pytest
from sqlalchemy import NullPool, create_engine, delete, event, func, insert, literal, select, update
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, aliased, mapped_column, selectinload, undefer

import hermes_orm
from hermes_orm import (
    AsyncDelegation,
    Base,
    Conversation,
    ErrReadOnly,
    HermesError,
    HermesSession,
    Message,
    ToolCall,
    Turn,
    Usage,
    queries,
)

from ...support import session
from ..support import noon, query, sync_file, turn


class Own(DeclarativeBase):
    pass


class Login(Own):
    __tablename__ = "sessions"
    id: Mapped[str] = mapped_column(primary_key=True)
    source: Mapped[str | None]
    user_id: Mapped[str | None]
    title: Mapped[str | None]


class Mail(Own):
    __tablename__ = "messages"
    id: Mapped[int] = mapped_column(primary_key=True)
    session_id: Mapped[str]
    role: Mapped[str]


class Shift(Own):
    __tablename__ = "turns"
    session_id: Mapped[str] = mapped_column(primary_key=True)


@pytest.fixture
def own(file, postgres):
    sync_file(file, postgres, content=True)
    engine = create_engine(postgres, poolclass=NullPool)
    Own.metadata.create_all(engine)
    with Session(engine) as orm, orm.begin():
        orm.add_all([Login(id="old", user_id="7", title="Shop"), Shift(session_id="new")])
        orm.add(Mail(id=1, session_id="old", role="mine"))
    return engine


@pytest.fixture(params=["own engine", "open(engine)", "open(origins, prices)"])
def orm(request, own):
    if request.param == "own engine":
        with Session(own) as orm:
            yield orm
        return
    options = {"origins": ["host/default"], "prices": [{"model": "x", "input": 1}]} if "," in request.param else {}
    with hermes_orm.open(warehouse=own, **options) as db, db.orm() as orm:
        yield orm


BY_TEAM = queries.usage_by(Login.title, since="2026-06").outerjoin(Login, Login.user_id == HermesSession.owner_id)


@pytest.mark.slow
def test_our_models_join_tables_of_the_same_names(orm):
    assert [(row.title, row.total_tokens) for row in orm.execute(BY_TEAM)] == [(None, 20), ("Shop", 10)]
    login, chat = orm.execute(select(Login, HermesSession).join(HermesSession, HermesSession.id == Login.id)).one()
    assert (login.title, chat.title, chat.total_tokens) == ("Shop", None, 10)
    mail = select(Mail.role, Message.role, Message.text).join(Message, Message.session_id == Mail.session_id)
    assert orm.execute(mail.order_by(Message.id)).first() == ("mine", "user", "Ask peas")
    assert orm.scalars(select(Turn.total_tokens).join(Shift, Shift.session_id == Turn.session_id)).all() == [20]
    has_login = select(Login.id).where(Login.id == HermesSession.id).exists()
    assert orm.scalars(select(HermesSession.id).where(has_login)).all() == ["old"]


@pytest.mark.slow
def test_a_whole_model_can_be_grouped_by_its_key(orm):
    for chat in (HermesSession, aliased(HermesSession)):
        counted = (
            select(chat, chat.owner_id, chat.started, func.count(Message.id)).join(chat.messages).group_by(chat.id)
        )
        found = orm.execute(counted.order_by(chat.started).options(undefer(chat.cost_usd))).all()
        assert [(row[0].id, row[1], row[3]) for row in found] == [("old", "7", 4), ("new", "8", 4)]
    said = select(Message, func.count()).join(ToolCall, ToolCall.message_id == Message.id).group_by(Message.id)
    assert [count for _, count in orm.execute(said)] == [1, 1]


@pytest.mark.slow
def test_open_also_groups_a_derived_or_a_brought_model_by_its_key(own):
    with hermes_orm.open(warehouse=own) as db, db.orm() as orm:
        login = db.bring(Login, bind=own)
        by_login = select(login.title, func.sum(Usage.total_tokens)).join(Usage, Usage.session_id == login.id)
        assert orm.execute(by_login.group_by(login.id)).all() == [("Shop", 10)]
        for model, key, link in (
            (Conversation, Conversation.id, Conversation.turns),
            (Turn, Turn.message_id, Turn.tool_calls),
        ):
            assert [row[1] for row in orm.execute(select(model, func.count()).join(link).group_by(key))] == [1, 1]


@pytest.mark.parametrize("driver", ["psycopg", "asyncpg"])
@pytest.mark.slow
def test_an_async_engine(own, driver):
    async def read():
        engine = create_async_engine(own.url.set(drivername=f"postgresql+{driver}"), poolclass=NullPool)
        async with AsyncSession(engine) as orm:
            assert [row.total_tokens for row in await orm.execute(BY_TEAM)] == [20, 10]
            days = await orm.execute(queries.usage_by("day", "month", "hour", tz="Europe/Berlin"))
            assert [(row.day.day, row.month, row.hour.hour) for row in days] == [(1, "2026-06", 14), (2, "2026-06", 14)]
            (hit,) = await orm.scalars(queries.search("ASK beans"))
            assert (hit.text, hit.sent) == ("Ask beans", datetime(2026, 6, 2, 12, tzinfo=UTC))
            loading = undefer(HermesSession.total_tokens), selectinload(HermesSession.tool_calls)
            chat = await orm.get(HermesSession, "old", options=loading)
            assert (chat.total_tokens, chat.tool_calls[0].result) == (10, "Result peas")
            assert await orm.scalar(select(HermesSession.config).limit(1)) == {}
            for builder in (queries.conversations, queries.history, queries.tool_stats):
                assert (await orm.execute(builder(since="2026-06-02"))).first()

    asyncio.run(read())


WRITES = [
    insert(HermesSession).values(id="x"),
    insert(HermesSession).values(id="x", title="y"),
    insert(HermesSession).values([{"id": "x"}, {"id": "y"}]),
    insert(HermesSession).from_select(["id"], select(literal("x"))),
    insert(HermesSession).from_select(["id", "title"], select(HermesSession.id + "x", HermesSession.title)),
    insert(Message.__table__).values(id=2, session_id="old", role="user"),
    update(HermesSession).values(title="x"),
    update(aliased(HermesSession)).values(title="x"),
    update(Message.__table__).values(role="x"),
    delete(HermesSession),
    delete(aliased(Message)),
]


@pytest.mark.slow
def test_no_write_through_our_models_reaches_the_users_table(own):
    def change(orm):
        orm.get(HermesSession, "old").title = "x"

    attempts = [
        *(lambda orm, statement=statement: orm.execute(statement) for statement in WRITES),
        lambda orm: orm.execute(insert(HermesSession), [{"id": "x"}, {"id": "y"}]),
        lambda orm: orm.connection().execute(insert(HermesSession), {"id": "x", "title": "y"}),
        lambda orm: orm.execute(update(HermesSession), [{"id": "old", "title": "x"}]),
        lambda orm: orm.bulk_save_objects([HermesSession(id="x")]),
        lambda orm: orm.add(HermesSession(id="x", source="cli", started_at=1)),
        lambda orm: orm.merge(HermesSession(id="x", source="cli", started_at=1)),
        lambda orm: orm.delete(orm.get(HermesSession, "old")),
        change,
        lambda orm: Base.metadata.drop_all(orm.connection()),
        lambda orm: Base.metadata.create_all(orm.connection()),
        lambda orm: Message.__table__.drop(orm.connection()),
    ]
    for number, attempt in enumerate(attempts):
        print(number)
        with pytest.raises(ErrReadOnly), Session(own) as orm, orm.begin():
            attempt(orm)
    assert query(own.url, select(Login.id, Login.title)) == [("old", "Shop")]
    assert query(own.url, select(Mail.id, Mail.role)) == [(1, "mine")]


@pytest.mark.slow
def test_the_users_own_writes_may_read_our_models(own):
    with Session(own) as orm, orm.begin():
        rows = select(HermesSession.id + "!", HermesSession.title).where(HermesSession.total_tokens > 10)
        orm.execute(insert(Login).from_select(["id", "title"], rows.where(HermesSession.title.is_(None))))
        orm.execute(update(Login).where(Login.id == HermesSession.id).values(source=HermesSession.source))
        orm.add(Shift(session_id=orm.get(HermesSession, "old").id))
    assert query(own.url, select(Login.id, Login.source).order_by(Login.id)) == [("new!", None), ("old", "cli")]


@pytest.mark.slow
def test_open_leaves_the_users_engine_as_it_was(own):
    compiler = own.dialect.statement_compiler
    with hermes_orm.open(warehouse=own) as db, db.orm() as orm:
        orm.execute(BY_TEAM)
        with pytest.raises(ErrReadOnly):
            orm.execute(delete(Login))
    assert (own.dialect.statement_compiler, list(own.dialect.dispatch.handle_error)) == (compiler, [])
    with own.begin() as connection:
        assert connection.execute(delete(Login)).rowcount == 1


@pytest.mark.slow
def test_lazy_facts_take_few_statements_and_only_the_loaded_rows(build, postgres):
    script = "".join(session(f"s{n:02}") + turn(f"s{n:02}", str(n), noon(1) + n * 60, n) for n in range(40))
    sync_file(build(script), postgres, content=True)
    engine, counts = create_engine(postgres, poolclass=NullPool), []
    with Session(engine) as orm:
        orm.connection()
        event.listen(orm.connection(), "after_cursor_execute", lambda _, cursor, *__: counts.append(cursor.rowcount))
        chats = orm.scalars(select(HermesSession).where(HermesSession.id < "s10").order_by(HermesSession.id)).all()
        assert [(it.total_tokens, it.owner_id, it.last_active.minute) for it in chats] == [
            (n, None, n) for n in range(10)
        ]
        assert counts == [10, 10, 10]
        asked = orm.scalars(select(Message).where(Message.role == "user", Message.session_id >= "s20")).all()
        assert counts[3:] == [20, *[0] * 20]  # Senders are read as the messages load, for a session at a time.
        assert {(it.author, it.is_copy, it.sender) for it in asked} == {("person", False, None)}
        assert len(counts) == 25


@pytest.mark.slow
def test_text_that_was_not_kept_is_an_error_that_names_the_remedy(build, postgres):
    delegation = "INSERT INTO async_delegations (delegation_id, origin_session, state, dispatched_at, updated_at) "
    script = session("s") + turn("s", "peas", noon(1), 10) + f"{delegation} VALUES ('d', 's', 'running', 1, 1);"
    sync_file(build(script), postgres)
    request = aliased(Message)
    for statement in (
        *map(select, (Message.text, Message.sender, Message.content, Message.reasoning, Message.tool_calls)),
        *map(select, (HermesSession.title, HermesSession.prompt, ToolCall.result, AsyncDelegation.task)),
        select(ToolCall.args["path"]),
        select(ToolCall).where(ToolCall.result.like("%x%")),
        select(func.count()).select_from(ToolCall).group_by(ToolCall.arguments),
        select(request.text).select_from(Turn).join(request, Turn.request),
        select(select(Message).subquery().c.content),
        select(Conversation.id).where(Conversation.title == "Peas"),
        queries.search("peas"),
    ):
        print(statement)
        with pytest.raises(DBAPIError, match="sync --content"):
            query(postgres, statement)
    with pytest.raises(HermesError, match=r"api_content.*Hermes' own file"):
        query(postgres, select(Message.api_content))
    with Session(create_engine(postgres, poolclass=NullPool)) as orm:
        for statement in (*map(select, (HermesSession, Conversation, ToolCall, Usage)), queries.conversations()):
            assert len(orm.execute(statement).all()) == 1
        assert [(row.text, row.reasoning) for row in orm.scalars(queries.history())] == [(None, None)] * 4


def test_guarded_text_keeps_its_name_and_can_be_grouped(own):
    with own.connect() as connection:
        found = connection.execute(select(Message.content, func.count()).group_by(Message.content).order_by("content"))
        assert (found.cursor.description[0].name, found.first()) == ("content", ("", 2))
        assert connection.scalars(select(HermesSession.title).distinct().order_by(HermesSession.title)).all() == [None]
