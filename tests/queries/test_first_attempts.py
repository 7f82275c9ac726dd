"""The SQLAlchemy that a user writes first gives the right answer, or an error that names the right form."""

import builtins
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import Integer, case, create_engine, func, select, text, union_all
from sqlalchemy.orm import Session, aliased, joinedload, selectinload, with_loader_criteria

import hermes_orm
from hermes_orm import Conversation, HermesError, HermesSession, Message, ToolCall, Turn, Usage, queries

from ..support import DAY, JUNE_1, calls, column, message, rows, run_python, session, usage, write_database


def exchange(key, words, at, tool=None):
    script = message(key, "user", words, timestamp=at + 1)
    if tool:
        script += message(
            key, "assistant", tool_calls=calls((f"c{at}", tool)), timestamp=at + 2, finish_reason="tool_calls"
        )
        script += message(key, "tool", "ok", tool_call_id=f"c{at}", timestamp=at + 3)
    return script + message(key, "assistant", f"Done at {at}.", timestamp=at + 4, finish_reason="stop")


def spent(tokens, cost):
    return {"input_tokens": tokens, "estimated_cost_usd": cost, "cost_status": "estimated", "model": "m"}


LATER = JUNE_1 + 2 * DAY
# Ann's conversation has two segments. Bob's has one. A message and some usage have lost their session.
CHATS = (
    session("a1", user_id="ann", title="Peas", ended_at=LATER, end_reason="compression", **spent(100, 1))
    + exchange("a1", "Sow peas", JUNE_1, "grep")
    + session("a2", parent_session_id="a1", started_at=LATER, title="Beans", **spent(200, 2))
    + exchange("a2", "Sow beans", LATER, "ls")
    + session("b", user_id="bob", source="slack", started_at=JUNE_1 + 9 * DAY, **spent(4000, 2.5))
    + exchange("b", "Sow kale", JUNE_1 + 9 * DAY, "grep")
    + exchange("b", "Water it", JUNE_1 + 10 * DAY)
    + message("gone", "user", "Sow nothing")
    + usage("gone", "m", input_tokens=50000, first_seen=JUNE_1)
)


@pytest.fixture
def db(opened):
    return opened(CHATS)


@pytest.mark.parametrize("include_aliases", [False, True])
def test_loader_criteria_narrow_every_builder(orm, include_aliases):
    def found(statement, owner):
        own = with_loader_criteria(HermesSession, HermesSession.owner_id == owner, include_aliases=include_aliases)
        return orm.execute(statement.options(own)).all()

    for totals in (
        queries.usage_by(),
        queries.usage_by("model"),
        queries.usage_by("day"),
        queries.usage_by(since="2020-01"),
    ):
        for statement in (totals, select(totals.subquery())):
            assert [sum(row.total_tokens for row in found(statement, who)) for who in ("ann", "bob")] == [300, 4000]
        assert sum(row.total_tokens for row in orm.execute(totals)) == 54300
    assert [row[:2] for row in found(queries.tool_stats(), "bob")] == [("grep", 1)]
    assert [row.id for row in found(queries.conversations(), "ann")] == ["a1"]
    assert found(queries.message_counts(), "bob") == [("b", 6)]
    assert {said.session_id for (said,) in found(queries.history(), "ann")} == {"a1", "a2"}
    assert [said.text for (said,) in found(queries.search("sow"), "bob")] == ["Sow kale"]
    assert found(queries.history("b"), "ann") == found(queries.context("b"), "ann") == []


@pytest.mark.parametrize(
    ("model", "names"),
    [
        (HermesSession, ["owner_id", "cost_usd", "last_active", "started", "is_shared"]),
        (Message, ["author", "is_copy", "text"]),
        (Turn, ["cost_usd", "started"]),
        (Conversation, ["cost_usd", "title"]),
    ],
)
def test_derived_attributes_keep_their_names(db, model, names):
    for entity in (model, aliased(model)):
        inner = select(*(getattr(entity, name) for name in names))
        for outer in (inner.subquery(), inner.cte(), union_all(inner, inner).subquery()):
            assert outer.c.keys() == names
            assert set(rows(db, select(outer))) == set(rows(db, inner))


@pytest.mark.slow
def test_every_model_can_be_subclassed(build):
    script = """
import sys, hermes_orm as h, sqlalchemy as s
with h.open(sys.argv[1]) as db, db.orm() as orm:
    for model in h.HermesSession, h.Message, h.Usage, h.ToolCall, h.Turn, h.Conversation, h.SessionModelUsage:
        own = type("Own" + model.__name__, (model,), {})
        print(sum(isinstance(row, own) for row in orm.scalars(s.select(own))), end=" ")
"""
    assert run_python("-W", "error", "-c", script, build(CHATS)) == "3 15 4 3 5 2 1 "


def test_a_conversation_spans_its_segments(orm):
    ann = orm.get(Conversation, "a1")
    assert (ann.title, ann.owner_id, ann.message_count, ann.total_tokens, ann.cost_usd) == ("Beans", "ann", 8, 300, 3)
    assert (ann.started.timestamp(), ann.last_active.timestamp()) == (JUNE_1, LATER + 4)
    assert orm.get(HermesSession, "a2").conversation is ann
    assert orm.get(Conversation, "a2") is None
    for options in (
        [],
        *([load(Conversation.sessions), load(Conversation.turns)] for load in (selectinload, joinedload)),
    ):
        orm.expunge_all()
        ann = orm.scalars(select(Conversation).where(Conversation.id == "a1").options(*options)).unique().one()
        assert [segment.id for segment in ann.sessions] == ["a1", "a2"]
        assert [turn.request.text for turn in ann.turns] == ["Sow peas", "Sow beans"]


def test_conditions_on_conversations_see_the_whole(db):
    for condition, expected in [
        (Conversation.cost_usd > 2.7, ["a1"]),
        (Conversation.sessions.any(HermesSession.title == "Beans"), ["a1"]),
        (Conversation.sessions.any(HermesSession.tool_calls.any(ToolCall.name == "ls")), ["a1"]),
        (Conversation.turns.any(Turn.call_count == 0), ["b"]),
        (HermesSession.source == "slack", ["b"]),
        (HermesSession.owner_id == "ann", ["a1"]),
        (HermesSession.started < "2026-06-02", ["a1"]),
        (HermesSession.task_root_id == HermesSession.id, ["b", "a1"]),
    ]:
        assert column(db, queries.conversations().where(condition)) == expected


def test_conditions_on_only_the_first_segment_are_refused(db):
    listed, chat = queries.conversations(), HermesSession
    for statement in (
        listed.where(chat.cost_usd > 2),
        listed.where(func.lower(chat.title) == "beans"),
        listed.where((chat.source == "x") | (chat.last_active > "2026-06-02")),
        listed.where(chat.ended.is_(None)),
        listed.where(chat.tool_calls.any(ToolCall.name == "ls")),
        listed.where(chat.id.in_(select(Message.session_id))),
        listed.join(chat.messages),
        listed.order_by(None).order_by(chat.total_tokens.desc()),
        select(listed.where(chat.model == "m").subquery()),
    ):
        with pytest.raises(HermesError, match=r"Conversation\.sessions\.any"):
            rows(db, statement)
    with pytest.raises(HermesError, match="already the first segment"):
        rows(db, listed.join(Conversation.sessions))


def test_a_dated_builder_never_tests_a_share(db):
    dated = queries.usage_by(since="2020-01")
    for build in (
        lambda: dated.where(Usage.cost_usd > 2),
        lambda: dated.where(Usage.input_tokens + Usage.output_tokens > 3000),
        lambda: dated.add_columns(func.count().filter(Usage.cost_usd > 2)),
        lambda: dated.add_columns(func.sum(case((Usage.cost_usd > 2, 1)))),
        lambda: queries.usage_by("day", Usage.total_tokens > 3000),
    ):
        with pytest.raises(HermesError, match=r"Usage\.id\.in_"):
            rows(db, build())
    for condition, tokens in [
        (Usage.id.in_(select(Usage.id).where(Usage.cost_usd > 2)), 4000),
        (Usage.cost_usd.is_(None), 50000),
    ]:
        assert column(db, dated.where(condition).with_only_columns(dated.selected_columns.total_tokens)) == [tokens]


def test_date_functions_read_stored_times(db):
    start = HermesSession.started_at
    for value, expected in [
        (func.date(start), "2026-06-10"),
        (func.date(start, "unixepoch"), "2026-06-10"),
        (func.date(start, "+1 day"), "2026-06-11"),
        (func.datetime(func.max(start)), "2026-06-10 00:00:00"),
        (func.strftime("%m/%d", start), "06/10"),
        (func.date(start.cast(Integer)), "2026-06-10"),
        (func.julianday(start), 2461201.5),
    ]:
        assert column(db, select(value).where(HermesSession.id == "b")) == [expected]


def test_listings_take_a_period(db, opened):
    assert column(db, queries.conversations(since="2026-06-02", until="2026-06-05")) == ["a1"]
    said = queries.history(since="2026-06-11", tz="UTC").with_only_columns(Message.text)
    assert column(db, said) == ["Water it", f"Done at {JUNE_1 + 10 * DAY}."]
    recent = opened(CHATS + session("new", started_at=(datetime.now(UTC) - timedelta(2)).timestamp()))
    assert "new" in column(recent, queries.conversations(since="7d"))
    assert "new" not in column(recent, queries.conversations(since="yesterday"))


@pytest.mark.parametrize("profile", [None, "*"])
def test_the_views_of_sessions_and_messages(build, profile):
    with hermes_orm.open(build(CHATS).parent, profile=profile) as db:
        sessions = (
            "SELECT origin, id, owner_id, conversation_id, message_count, cost_usd FROM hermes_sessions ORDER BY id"
        )
        assert rows(db, text(sessions))[1:] == [
            ("default", "a2", "ann", "a1", 4, 2),
            ("default", "b", "bob", "b", 6, 2.5),
        ]
        assert rows(db, text("SELECT origin, author, sent, text FROM hermes_messages ORDER BY id LIMIT 1")) == [
            ("default", "person", "2026-06-01 00:00:01.000000", "Sow peas")
        ]
        for view in ("usage", "spend", "turns", "tool_calls"):
            assert column(db, text(f"SELECT DISTINCT origin FROM hermes_{view}")) == ["default"]


def test_every_profile_keeps_the_copies_that_a_context_needs(build):
    said = exchange("a", "Sow peas", JUNE_1)
    script = (
        session("a", ended_at=LATER, end_reason="compression")
        + said
        + session("b", parent_session_id="a", started_at=LATER)
    )
    with hermes_orm.open(build(script + said.replace("x'61'", "x'62'")).parent, profile="*") as db, db.orm() as orm:
        assert [row.is_copy for row in orm.scalars(queries.context("b"))] == [True, True]
        assert len(orm.scalars(queries.history()).all()) == 2


@pytest.mark.parametrize(("version", "expected"), [(4, (None, None, None)), (6, (None, 0, 0)), (8, (0, 0, 0))])
def test_a_figure_that_was_never_recorded_is_none(opened, version, expected):
    with opened(session("a", input_tokens=5), version).orm() as orm:
        for statement in (queries.usage_by(), select(queries.usage_by("day").subquery())):
            row = orm.execute(statement).one()
            assert (row.total_tokens, row.api_calls, row.cache_read_tokens, row.cache_hit_rate) == (5, *expected)


@pytest.mark.parametrize("profile", [None, "*"])
def test_only_statements_that_read_a_lost_column_are_refused(build, profile):
    file = build(CHATS + "ALTER TABLE sessions RENAME cache_read_tokens TO cached;")
    with hermes_orm.open(file.parent, profile=profile) as db:
        for statement in (
            queries.usage_by("day"),
            select(HermesSession),
            text("SELECT total_tokens FROM hermes_usage"),
        ):
            with pytest.raises(HermesError, match=r"has lost sessions\.cache_read_tokens"):
                rows(db, statement)
        assert column(db, select(func.sum(HermesSession.input_tokens))) == [4300]
        assert column(db, queries.tool_stats()) == ["grep", "ls"]
        assert db.strays() == []


@pytest.mark.parametrize("profile", [None, "*"])
def test_an_object_stays_itself_after_a_refresh(build, profile):
    file = build(CHATS)
    with hermes_orm.open(file.parent, profile=profile) as db, db.orm() as orm:
        held = [
            orm.scalars(select(model).where(model.session_id == "b")).first()
            for model in (Usage, Message, Turn, ToolCall)
        ]
        with closing(sqlite3.connect(file)) as hermes:
            hermes.executescript("DELETE FROM messages WHERE session_id < 'b'; DELETE FROM sessions WHERE id < 'b'")
        db.refresh()
        orm.commit()
        assert [row.session_id for row in held] == ["b"] * 4


def test_the_models_can_fill_a_test_database(tmp_path):
    engine = create_engine(f"sqlite:///{write_database(tmp_path / 'new.db', version=33)}")
    with Session(engine) as orm:
        orm.add_all(HermesSession(id=key, source="cli", started_at=JUNE_1) for key in "ab")
        orm.add_all(Message(session_id=key, role="user", content=key, timestamp=JUNE_1) for key in "ab")
        orm.commit()
    engine.dispose()
    with hermes_orm.open(tmp_path / "new.db") as db:
        assert column(db, queries.history().with_only_columns(Message.text)) == ["a", "b"]


def test_skills_are_counted_whoever_loads_them(opened):
    invoked = '[IMPORTANT: The user has invoked the "notes" skill, indicating they want you to follow its instructions. The full skill content is loaded below.]\n\nBody'  # noqa: E501
    loads = calls(("c", "skill_view")).replace('"{}"', r'"{\"name\": \"notes\"}"')
    db = opened(
        session("a") + message("a", "user", invoked) + session("b") + message("b", "assistant", tool_calls=loads)
    )
    assert rows(db, queries.skill_stats()) == [("notes", 2, 1, 2)]
    assert rows(db, queries.skill_stats(since="2026-07")) == []
    assert column(db, select(Turn.skill)) == column(db, select(ToolCall.skill)) == ["notes"]


def test_mistakes_are_named():
    for dimension, name in [(HermesSession, "HermesSession"), (Usage.session, "Usage.session"), (["day"], "A list")]:
        with pytest.raises(HermesError, match=f"{name} is not a column"):
            queries.usage_by(dimension)
    with pytest.raises(HermesError, match=r"no option 'profil'\. Did you mean profile\?"):
        hermes_orm.open(profil="work")


def test_a_star_import_hides_no_builtin():
    assert [name for name in hermes_orm.__all__ if hasattr(builtins, name)] == []


@pytest.mark.slow
def test_a_tool_can_hold_its_connection_until_exit(small):
    script = """
import atexit, sys
sys.stderr = sys.stdout
atexit.register(lambda: (result.close(), connection.commit(), connection.close(), engine.dispose()))
import sqlalchemy
sqlalchemy.dialects.registry.register("hermes", "hermes_orm.opening.urls", "UrlDialect")
engine = sqlalchemy.create_engine("hermes:///" + sys.argv[1])
connection = engine.connect().execution_options(isolation_level="AUTOCOMMIT")
result = connection.exec_driver_sql("SELECT * FROM hermes_usage")
"""
    assert run_python("-c", script, small) == ""


def test_loader_criteria_narrow_conversations_and_joined_loads(orm):
    own = with_loader_criteria(HermesSession, HermesSession.owner_id == "bob", include_aliases=True)
    assert orm.scalars(select(Conversation.id).options(own)).all() == ["b"]
    assert orm.scalar(select(func.sum(Conversation.total_tokens)).options(own)) == 4000
    found = orm.scalars(queries.history().options(own, joinedload(Message.session))).all()
    assert [row.session.id for row in found] == ["b"] * 6
    people = with_loader_criteria(Message, Message.author == "person", include_aliases=True)
    bob = select(HermesSession).where(HermesSession.id == "b").execution_options(populate_existing=True)
    chat = orm.scalars(bob.options(people, joinedload(HermesSession.messages))).unique().one()
    assert [row.text for row in chat.messages] == ["Sow kale", "Water it"]


@pytest.mark.parametrize(
    "figure", [func.sum(HermesSession.cost_usd), func.avg(HermesSession.duration), func.count(HermesSession.id)]
)
def test_a_figure_of_sessions_is_not_added_up_once_for_each_row_of_usage(orm, figure):
    with pytest.raises(HermesError, match=r"once for each .*count\(HermesSession.id.distinct\(\)\)"):
        orm.execute(queries.usage_by("month").add_columns(figure))


def test_figures_that_repetition_cannot_change_can_be_added_to_usage(orm):
    from_slack = func.sum(case((HermesSession.source == "slack", Usage.cost_usd)))
    added = func.count(HermesSession.id.distinct()), func.max(HermesSession.cost_usd), from_slack
    assert orm.execute(queries.usage_by().add_columns(*added)).one()[-3:] == (3, 2.5, 2.5)


@pytest.mark.parametrize(
    "statement",
    [
        queries.history().where(HermesSession.owner_id == "bob"),
        queries.search("sow").where(Turn.call_count > 0),
        queries.tool_stats().where(HermesSession.source == "slack"),
        queries.conversations().where(Usage.model == "m"),
        queries.skill_stats().where(ToolCall.name == "skill_view"),
    ],
)
def test_a_condition_on_a_model_that_is_not_joined_is_refused(orm, statement):
    with pytest.raises(HermesError, match=r"not joined .*\.join\("):
        orm.execute(statement)


def test_a_model_can_be_joined_in_the_where_clause(orm):
    bobs = queries.history().where(HermesSession.id == Message.session_id, HermesSession.owner_id == "bob")
    assert len(orm.scalars(bobs).all()) == 6


def test_skills_can_be_counted_for_some_sessions(opened):
    def loading(key, source):
        call = '[{"id": "c", "function": {"name": "skill_view", "arguments": "{\\"name\\": \\"notes\\"}"}}]'
        return session(key, source=source) + message(key, "assistant", tool_calls=call)

    db = opened(loading("a", "cli") + loading("b", "cron") + loading("c", "cron"))
    assert rows(db, queries.skill_stats().where(HermesSession.source == "cron")) == [("notes", 2, 0, 2)]


def test_a_date_function_takes_unixepoch_after_a_derived_time_too(orm):
    day = func.date(HermesSession.started, "unixepoch", "+1 day")
    assert orm.scalar(select(day).where(HermesSession.id == "a1")) == "2026-06-02"
