"""A small question works out the facts of only some families, and gets the answer that all of them would give."""

import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import event, func, select, text
from sqlalchemy.orm import aliased, lazyload, with_loader_criteria

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Turn, queries
from hermes_orm.engine.dialect import store_of
from hermes_orm.facts import families, groups
from hermes_orm.models.loading import QUESTION, Question
from hermes_orm.queries.period import Period
from hermes_orm.queries.report_figures import Figures, Profile, with_subagents

from ..support import DAY, JUNE_1, cli, cli_json, message, rows, session, usage
from ..talk import COMPACTED, RETIRED, batch, talk

TURN = "u:go call:c result:c a:done"
SPENT = {"input_tokens": 9000, "output_tokens": 700, "estimated_cost_usd": 0.5}
PLAIN = [f"day-{day}" for day in range(12)]
HISTORY = "".join(
    [
        *(
            session(key, started_at=JUNE_1 + day * DAY, **SPENT) + talk(key, TURN, day * DAY)
            for day, key in enumerate(PLAIN)
        ),
        # It began long before the rest of its turns, and a compaction and a branch repeat them.
        session("long", started_at=JUNE_1 - 90 * DAY, end_reason="compression", **SPENT),
        talk("long", TURN, -90 * DAY, **COMPACTED) + talk("long", "u:more a:here", 2 * DAY, **COMPACTED),
        session("later", parent_session_id="long", started_at=JUNE_1 + 3 * DAY, **SPENT),
        batch("later", "summary u:more a:here", 3 * DAY) + talk("later", "u:last call:d result:d a:bye", 8 * DAY),
        session("helper", source="subagent", parent_session_id="later", started_at=JUNE_1 + 8 * DAY, **SPENT),
        talk("helper", TURN, 8 * DAY + 60),
        session("backwards", started_at=JUNE_1 + 20 * DAY, **SPENT),
        talk("backwards", TURN, 20 * DAY) + talk("backwards", "u:again a:so", 5 * DAY),
        talk("backwards", "u:no a:yes", 21 * DAY, **RETIRED),
        session("as-text", started_at=JUNE_1 + 30 * DAY, **SPENT),
        message("as-text", "user", "when", timestamp="2026-06-07T12:00:00+00:00"),
        message("as-text", "assistant", "then", timestamp="2026-06-07T12:00:09+00:00"),
        session("silent", started_at=JUNE_1 + 4 * DAY, **SPENT),
        session("side-task", started_at=JUNE_1 - 50 * DAY),
        usage("side-task", "m", task="title", input_tokens=77, first_seen=JUNE_1 + DAY, last_seen=JUNE_1 + 9 * DAY),
        message("day-0", "critic", "odd", timestamp=JUNE_1 + 50),
        talk("gone", TURN, 7 * DAY),
    ]
)
SESSIONS = [*PLAIN[:3], "long", "later", "helper", "backwards", "as-text", "silent"]
WIDE = (
    select(Turn.message_id, Turn.total_tokens).order_by(Turn.message_id),
    select(Message.id, Message.is_copy).order_by(Message.id),
    text("SELECT session_id, name FROM hermes_tool_calls ORDER BY message_id"),
    queries.usage_by("day"),
    queries.message_counts().order_by(HermesSession.id),
)


@pytest.fixture
def path(build):
    return build(HISTORY, version=33)


@pytest.fixture
def worked_on(monkeypatch):
    """The first session of each family to which the rules were applied."""
    found, real = set(), families.records_of
    monkeypatch.setattr(families, "records_of", lambda family, read: found.add(family[0].key) or real(family, read))
    return found


def lazy_loads(db, key):
    with db.orm() as orm:
        chat = orm.get(HermesSession, key)
        turns = [(it.message_id, it.total_tokens, [call.call_id for call in it.tool_calls]) for it in chat.turns]
        calls = [(call.message_id, call.failed, call.turn.message_id) for call in chat.tool_calls]
        return turns, calls, chat.last_active, [(it.id, it.author, it.is_copy, it.is_undone) for it in chat.messages]


def report(db, key, since, until):
    period = Period(*(it and datetime.fromtimestamp(JUNE_1 + it, UTC) for it in (since, until)), UTC)
    with db.engine.connect() as connection:
        sessions = key and with_subagents(connection, key)
        connection.execution_options(**{QUESTION: Question(sessions, period.since, period.until)})
        groupings = [("day", "model"), ("conversation_id",)]
        figures = Figures(connection, {"": Profile("", None)}, period, groupings, details=True, sessions=sessions)
    return {name: value for name, value in vars(figures).items() if not name.startswith("_")}


# Each of these periods holds spend or turns of a session whose start lies outside it.
AWKWARD_PERIODS = {
    "began-long-before": (2 * DAY, 2 * DAY + 3600),
    "runs-backwards": (5 * DAY, 5 * DAY + 3600),
    "time-is-text": (6 * DAY, 7 * DAY),
    "only-a-side-task": (9 * DAY, 9 * DAY + 3600),
    "no-messages": (4 * DAY, 4 * DAY + 3600),
}


def narrow_question(rng):
    since = rng.randrange(1, 10) * DAY + rng.choice([-900, 0, 15])
    return rng.choice(
        [
            (lazy_loads, rng.choice(SESSIONS)),
            (report, rng.choice(SESSIONS), rng.choice([None, since]), None),
            (report, None, since, since + rng.choice([25, DAY, 2 * DAY])),
        ]
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 10))])
def test_any_mix_of_narrow_and_wide_statements_gets_the_answers_of_a_full_snapshot(path, copies, seed):
    rng = random.Random(seed)
    asked = [narrow_question(rng) for _ in range(4)] + [(rows, statement) for statement in rng.sample(WIDE, 3)]
    rng.shuffle(asked)
    # After a wide statement, narrow ones may use its facts. So each mix begins with one that cannot.
    asked.insert(0, (report, None, *list(AWKWARD_PERIODS.values())[seed % len(AWKWARD_PERIODS)]))

    with hermes_orm.open(path) as db:
        for group in groups.GROUPS:
            store_of(db.engine).snapshot.fill(group)
        expected = [ask(db, *arguments) for ask, *arguments in asked]
        assert not partial_files(copies)
    with hermes_orm.open(path) as db, ThreadPoolExecutor(1 if seed < len(AWKWARD_PERIODS) else 3) as threads:
        assert list(threads.map(lambda question: question[0](db, *question[1:]), asked)) == expected
        assert partial_files(copies) or seed >= len(AWKWARD_PERIODS)  # Among threads, a wide statement can win.


def partial_files(copies):
    """The files of facts that hold only some families."""
    return [file for folder in copies() for file in folder.glob("copy.*-*.db")]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (("show", "later"), {b"long"}),
        (("search", "more"), {b"long"}),
        (("search", "absent"), set()),
        (("report", "--session", "long"), {b"long", b"helper"}),
        (("report", "--since", "2026-06-06", "--until", "2026-06-06 12:00"), {b"day-5", b"backwards", b"as-text"}),
        (
            ("report", "--since", "2026-06-09", "--until", "2026-06-09 12:00"),
            {b"day-8", b"long", b"helper", b"as-text"},
        ),
    ],
)
def test_a_command_works_on_only_the_families_that_it_touches(path, worked_on, local_zone, arguments, expected):
    local_zone("UTC")
    cli(*arguments, "--db", path)
    assert worked_on == {None, *expected}


@pytest.mark.slow
def test_a_report_counts_the_unknown_rows_of_its_own_period(path):
    def notes(*period):
        return [note for note in cli_json("report", "--db", path, *period)["notes"] if "does not know" in note]

    assert (len(notes("--until", "2026-06-03")), len(notes("--since", "2026-06-03"))) == (1, 0)


def test_lazy_loads_work_on_one_family_and_a_statement_after_them_on_all(path, worked_on):
    with hermes_orm.open(path) as db, db.orm() as orm:
        assert len(lazy_loads(db, "later")[0]) == 1
        assert len(orm.get(HermesSession, "long").turns) == 2
        assert worked_on == {None, b"long"}
        assert orm.scalar(select(func.count()).select_from(ToolCall)) == 17


@pytest.mark.slow
def test_a_loop_over_all_sessions_soon_fills_all_families_at_once(path, copies):
    with hermes_orm.open(path) as db:
        assert sum(len(chat.tool_calls) for chat in db.sessions()) == 16
        assert len(list(copies()[0].glob("copy.results*.db"))) == 9


def test_a_lazy_load_with_a_condition_of_the_program_sees_every_family(path):
    other = aliased(Turn)
    if_there_are_many = select(func.count()).select_from(other).scalar_subquery() > 10
    with hermes_orm.open(path) as db, db.orm() as orm:

        @event.listens_for(orm, "do_orm_execute")
        def restrict(state):
            state.statement = state.statement.options(with_loader_criteria(ToolCall, if_there_are_many))

        assert len(orm.get(HermesSession, "day-1").tool_calls) == 1


@pytest.mark.parametrize("loader", ["joinedload", "selectinload", "subqueryload"])
def test_what_a_lazy_load_loads_along_with_it_sees_every_family(path, loader):
    children = lazyload(HermesSession.turns).joinedload(Turn.session).joinedload(HermesSession.children)
    option = getattr(children, loader)(HermesSession.tool_calls)
    with hermes_orm.open(path) as db, db.orm() as orm:
        (turn,) = orm.get(HermesSession, "later", options=[option]).turns
        assert [len(child.tool_calls) for child in turn.session.children] == [1]
