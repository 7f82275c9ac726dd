"""One file, all profiles, the archive, PostgreSQL and the command give the same answers to the same questions.

The profiles have a clone and colliding ids. The one file has what they come to, with each session once.
"""

import json
import shutil
from contextlib import contextmanager
from functools import cache
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from sqlalchemy import NullPool, create_engine, func, select, text
from sqlalchemy.orm import Session, sessionmaker

import hermes_orm
from hermes_orm import Conversation, HermesSession, Message, ToolCall, Usage, queries
from hermes_orm.facts.views import VIEWS

from ...queries import test_random_statements as random_statements
from ...support import calls, cli, cli_json, column, message, rows, session, usage, write_database
from ..support import continued, edit, noon, sync_file, turn
from . import questions
from .conftest import apart_from_the_user, new_database, reader_of

pytestmark = pytest.mark.slow

SKILL = calls(("c", "skill_view")).replace('"{}"', r'"{\"name\": \"notes\"}"')
# Days, a continuation, letters beyond ASCII, a skill, and rows whose session is gone.
AWKWARD = (
    session("Zed", started_at=noon(1), title="Straße", user_id="user-1", model="timed", system_prompt="Be brief.")
    + turn("Zed", "École Straße", noon(1), 100_000, 0.3)
    + turn("Zed", "the 100%", noon(12), 50_000)
    + continued("Zed", "after", noon(13))
    + turn("after", "a", noon(13) + 60, 7)
    + message("after", "assistant", tool_calls=SKILL, timestamp=noon(14))
    + usage("gone", "m", input_tokens=16, first_seen=noon(3), last_seen=noon(3))
    + message("gone", "user", "The orphan")
)
# What a price list must treat with care: a billed cost, a cost on the session alone, and tokens that need a blank rate.
COSTS = (
    session("billed", model="m", input_tokens=1000, actual_cost_usd=0.75, cost_status="actual")
    + session("alone", model="unlisted", input_tokens=500, estimated_cost_usd=0.25)
    + usage("alone", "m", input_tokens=500)
    + session("alone, listed", model="m", input_tokens=500, estimated_cost_usd=0.125)
    + usage("alone, listed", "m", input_tokens=500)
    + session("blank", model="blank", input_tokens=900, cache_read_tokens=90)
    + session("not blank", model="blank", input_tokens=800)
    + session("too early", model="late", started_at=noon(2))
    + turn("too early", "b", noon(2), 100)
    + turn("too early", "c", noon(12), 100)
)
PRICES = [
    {"model": "m", "input": 1000, "output": 0, "cache_read": 0, "cache_write": 0},
    {"model": "timed", "input": 1},
    {"model": "timed", "since": "2026-06-12 12:05", "input": 40},
    {"model": "timed", "since": "2026-06-05", "input": 4},
    {"model": "late", "since": "2026-06-05", "input": 4},
    {"model": "blank", "input": 2000},
    {"model": "qwen3-32b", "input": 1, "output": 2, "cache_read": 0.1, "cache_write": 1},
    {"model": "claude-sonnet-4", "input": 2, "output": 8, "cache_read": 0.5, "cache_write": 2},
]
ORIGINS = ["default", "twin", "work"]


def namesake(key):
    return session(key, started_at=noon(15) + 7, user_id="user-9") + turn(key, "other", noon(15) + 7, 5000, 0.5)


@pytest.fixture(scope="module")
def stores(tmp_path_factory, postgres_server):
    """The arguments of ``open`` for each store."""
    folder = tmp_path_factory.mktemp("stores")
    home, one = folder / "home", folder / "one" / "state.db"
    files = {name: home / ("" if name == "default" else f"profiles/{name}") / "state.db" for name in ORIGINS}
    archive, server = f"sqlite:///{folder}/archive.db", new_database(postgres_server, "same_answers")
    with apart_from_the_user(folder):
        for file in (one, *files.values()):
            file.parent.mkdir(parents=True, exist_ok=True)
        cli("backup", "--demo", files["default"])
        edit(files["default"], AWKWARD + COSTS)
        shutil.copy(files["default"], files["twin"])
        edit(files["default"], turn("after", "later", noon(16), 900, 0.01))
        shutil.copy(files["default"], one)
        of_the_twin = session("own", started_at=noon(17)) + turn("own", "mine", noon(17), 60)
        edit(files["twin"], of_the_twin)
        write_database(files["work"], namesake("Zed"), 33)
        edit(one, of_the_twin + namesake("Zed@work"))
        for url in (archive, server):
            for name, file in files.items():
                sync_file(file, url, name, content=True, redact=False)
    reader = reader_of(server).render_as_string(hide_password=False)
    return {
        "file": {"path": one},
        "profiles": {"path": home, "profile": "*"},
        "archive": {"warehouse": archive},
        "postgres": {"warehouse": reader},
        "postgres, by origins": {"warehouse": reader, "origins": ORIGINS},
    }


@contextmanager
def reading(stores, store, **options):
    if store == "own engine":
        with Session(create_engine(stores["postgres"]["warehouse"], poolclass=NullPool)) as orm:
            yield orm
    else:
        with hermes_orm.open(**stores[store], **options) as db, db.orm() as orm:
            yield orm


def ask(stores, store, topic):
    if topic == "cookbook":
        return questions.of_the_cookbook(stores[store])
    if topic == "command":
        with TemporaryDirectory() as folder:
            return of_the_command(stores[store], Path(folder))
    if topic in ("prices", "reprice"):
        with reading(stores, store, prices=PRICES, reprice=topic == "reprice") as orm:
            return questions.of_costs(orm)
    with reading(stores, store) as orm:
        return questions.of_models(orm) if topic == "models" else questions.of_views(orm)


@pytest.fixture(scope="module")
def of_the_file(stores):
    return cache(lambda topic: ask(stores, "file", topic))


def assert_same(found, expected):
    assert list(found) == list(expected)
    differing = {
        name: [(one, other) for one, other in zip_longest(found[name], expected[name]) if one != other][:2]
        for name in expected
        if found[name] != expected[name]
    }
    assert not differing, "\n".join(f"{name}: {pairs}"[:700] for name, pairs in differing.items())


OPENED = ["profiles", "archive", "postgres", "postgres, by origins"]


@pytest.mark.parametrize(
    ("store", "topic"),
    [(store, topic) for store in OPENED for topic in ("models", "views", "cookbook", "prices", "reprice")]
    + [(store, "command") for store in ("profiles", "archive", "postgres")]
    + [("own engine", "models"), ("own engine", "views")],
)
def test_every_store_answers_as_the_file_does(stores, of_the_file, store, topic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert_same(ask(stores, store, topic), of_the_file(topic))


def test_the_questions_have_answers(of_the_file):
    """Or the stores could agree on nothing. The costs are worked out from the rows and rates above."""
    models = of_the_file("models")
    assert {name for name, found in models.items() if not found and "one owner" not in name} <= {
        "AsyncDelegation.parent_session"
    }
    for topic, listed_alone in (("prices", 0.125), ("reprice", 0.5)):
        costs = dict(of_the_file(topic)["instances"])
        names = "billed", "alone", "alone, listed", "blank", "not blank", "too early"
        assert [costs[name] for name in names] == [0.75, 0.25, listed_alone, None, 1.6, None]


@pytest.mark.parametrize("store", [*OPENED, "own engine"])
def test_a_session_has_the_origin_that_first_sent_it(stores, store):
    own = ["Zed", "own", "Zed@work"]
    with reading(stores, store) as orm:
        for model in (HermesSession, Conversation):
            assert [orm.get(model, key).origin for key in own] == ORIGINS
        assert [orm.get(HermesSession, key).profile for key in own] == ORIGINS
        for dimension in ("origin", "profile"):
            spent = {row[0]: row.total_tokens for row in orm.execute(queries.usage_by(dimension))}
            assert (spent["twin"], spent["work"]) == (60, 5000)
        for view in VIEWS:
            assert orm.scalars(text(f"SELECT DISTINCT origin FROM {view} ORDER BY 1")).all() == ORIGINS


def flags(arguments):
    if "warehouse" in arguments:
        return ["--warehouse", arguments["warehouse"], *(f"--origin={it}" for it in arguments.get("origins", ()))]
    return ["--db", arguments["path"], *(["--profile", "*"] if "profile" in arguments else [])]


def without_ids(record):
    left_out = questions.OF_THE_STORE | ({"id"} if isinstance(record.get("id"), int) else set())
    return [
        json.dumps(it) if isinstance(it, list | dict) else it for name, it in record.items() if name not in left_out
    ]


def of_the_command(arguments, folder):
    found = {
        name: questions.view_rows(
            row.values() for row in cli_json("query", questions.view_sql(name), *flags(arguments))
        )
        for name in VIEWS
    }
    report = cli_json("report", "--by", "day,model,owner_id", *flags(arguments))
    parts = {"total": [report["total"]], "tools": report["tools"], **report["by"]}
    parts["search"] = cli_json("search", "ledger", *flags(arguments))
    for what in ("conversations", "usage", "spend", "tool-calls", "turns", "messages", "transcripts"):
        for narrowing in ([], ["--session", "after", "--since", "2026-06-02", "--tz", "Europe/Berlin"]):
            cli("export", what, folder / "out.json", *narrowing, *flags(arguments))
            parts[f"{what} {narrowing}"] = json.loads((folder / "out.json").read_text())
    return found | {name: questions.view_rows(map(without_ids, records)) for name, records in parts.items()}


def test_the_command_answers_as_the_library_does(of_the_file):
    found = of_the_file("command")
    assert all(found.values())
    assert_same({name: found[name] for name in VIEWS}, of_the_file("views"))


@pytest.mark.parametrize("store", ["archive", "postgres", "own engine"])
def test_random_statements_agree_with_python(tmp_path, postgres, sqlite, store):
    cli("backup", "--demo", tmp_path / "state.db")
    sync_file(tmp_path, url := sqlite if store == "archive" else postgres, content=True)
    with hermes_orm.open(warehouse=url) as db:
        own = SimpleNamespace(orm=sessionmaker(create_engine(url, pool_size=2)))
        for compare, seeds in random_statements.COMPARISONS:
            random_statements.run(own if store == "own engine" else db, compare, seeds)
        own.orm.kw["bind"].dispose()


@pytest.mark.parametrize("way", ["profiles", "archive", "postgres"])
def test_clones_that_both_went_on_count_their_past_once(home, way, request):
    past = session("s", started_at=noon(1)) + turn("s", "peas", noon(1), 100)
    url = None if way == "profiles" else request.getfixturevalue("postgres" if way == "postgres" else "sqlite")
    for name, word, day, tokens in (("default", "kale", 2, 20), ("twin", "leek", 3, 3)):
        folder = home if name == "default" else home / "profiles" / name
        file = write_database(folder / "state.db", past + turn("s", word, noon(day), tokens))
        if url:
            sync_file(file, url, name, content=True)
    with hermes_orm.open(warehouse=url) if url else hermes_orm.open(profile="*") as db:
        asked = queries.history("s").where(Message.author == "person").with_only_columns(Message.text)
        assert column(db, asked) == ["Ask peas", "Ask kale", "Ask leek"]
        assert column(db, select(func.count()).select_from(ToolCall)) == [3]
        # The twin's file does not say how much of its 103 tokens came after the two parted.
        assert 120 <= column(db, select(func.sum(Usage.total_tokens)))[0] < 223


def assert_same_in_warehouses(file, urls):
    def answers(**arguments):
        with hermes_orm.open(**arguments) as db, db.orm() as orm:
            return questions.of_models(orm) | questions.of_views(orm)

    expected = answers(path=file)
    for url in urls:
        sync_file(file, url, content=True, redact=False)
        assert_same(answers(warehouse=url), expected)


def test_on_the_corpus(corpus, oracle, sqlite, postgres):
    assert_same_in_warehouses(corpus.path, [sqlite, postgres])
    with hermes_orm.open(warehouse=postgres) as db:
        for name, expected in oracle.expected_usage(corpus.expected).items():
            if expected is not None:
                assert (column(db, select(func.sum(getattr(Usage, name))))[0] or 0) == pytest.approx(expected, abs=1e-6)
        by_name = select(ToolCall.name, func.count()).group_by(ToolCall.name)
        assert dict(rows(db, by_name)) == oracle.expected_tool_calls(corpus.expected)


def test_on_runs_of_the_agent(agent_run, sqlite, postgres):
    assert_same_in_warehouses(agent_run.path, [sqlite, postgres])


def test_on_runs_of_the_gateway(gateway_run, sqlite, postgres):
    assert_same_in_warehouses(gateway_run.path, [sqlite, postgres])
