"""The manual's recipes and scripts give the answers of the file, with nothing changed but the arguments of ``open``."""

import asyncio
import io
import re
import runpy
import sys
from contextlib import redirect_stdout
from functools import partial

import pytest
from sqlalchemy import NullPool, create_engine, func, inspect, select, text

import hermes_orm
from hermes_orm import AsyncDelegation, HermesSession, Message, SessionModelUsage, ToolCall, Turn, Usage, queries

from ..support import ROOT, cli, rows, session
from ..talk import COMPACTED, END, SUMMARY, at, batch, talk

EXAMPLES = ("budgets", "cost_by_customer", "into_pandas", "spend_by_source", "two_engines")


@pytest.fixture
def demo(home):
    home.mkdir()
    cli("backup", "--demo", home / "state.db")
    return home / "state.db"


def printed(run):
    with redirect_stdout(io.StringIO()) as output:
        try:
            run()
        except SystemExit as end:
            print("exit", end.code)
    shown = re.sub(r"Decimal\('(\d+)'\)", r"\1", output.getvalue())  # PostgreSQL's extract() gives a Decimal.
    # A sum can differ in its last digits with the order of its rows.
    return re.sub(r"\d+\.\d{10,}", lambda number: str(round(float(number[0]), 9)), shown)


def recipes(blocks):
    names = {}
    try:
        readme, *cookbook = (printed(partial(exec, block, names)) for block in blocks)
        return [sorted(re.findall(r"\(.*?\)", readme)), *cookbook]  # The README's statements have no ORDER BY.
    finally:
        names["db"].close()


def open_with(monkeypatch, arguments):
    for name in ("open", "create_readonly_engine"):
        monkeypatch.setattr(hermes_orm, name, partial(getattr(hermes_orm, name), **arguments))


@pytest.mark.slow
def test_the_readme_and_the_cookbook(demo, gather, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    first, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)
    cookbook = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cookbook.md").read_text("utf-8"), re.DOTALL)
    expected = recipes([first, *cookbook])
    pairs = (tmp_path / "pairs.jsonl").read_text()
    assert len([output for output in expected if output]) > 15

    open_with(monkeypatch, gather({"default": demo}))
    assert recipes([first, *cookbook]) == expected
    assert sorted((tmp_path / "pairs.jsonl").read_text().splitlines()) == sorted(pairs.splitlines())


@pytest.mark.slow
def test_the_examples(small, home, gather, monkeypatch, tmp_path):
    scripts = {script.stem for script in (ROOT / "docs/examples").glob("*.py")}
    assert scripts - {"chargeback", "fleet", "service"} == set(EXAMPLES)  # These three take a URL.
    crm = f"sqlite:///{tmp_path}/crm.db"
    with create_engine(crm, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE customers AS SELECT 7 AS id, 'Harbour Ltd' AS name")

    def run(name, *file):
        monkeypatch.setattr(sys, "argv", [name, *[crm] * (name in ("cost_by_customer", "two_engines")), *file])
        return printed(partial(runpy.run_path, ROOT / f"docs/examples/{name}.py"))

    expected = {name: run(name, str(small)) for name in EXAMPLES}
    assert all(expected.values())
    open_with(monkeypatch, gather({"default": small}))
    assert {name: run(name) for name in EXAMPLES} == expected


@pytest.mark.parametrize(("way", "option"), [("profiles", "profile=*"), ("archive", "archive=true")])
@pytest.mark.slow
def test_the_service(small, gather, monkeypatch, option):
    gather({"default": small})
    monkeypatch.setenv("HERMES_URL", f"hermes+aiosqlite://?max_age=60&{option}")
    service = runpy.run_path(ROOT / "docs/examples/service.py")

    async def serve():
        async with service["lifespan"](service["app"]):
            return await service["cost_by_day"]()

    assert [(row["day"].day, row["tokens"]) for row in asyncio.run(serve())] == [(1, 2200), (2, 50)]


def columns(model, *left_out):
    return [getattr(model, name) for name in inspect(model).column_attrs.keys() if name not in left_out]  # noqa: SIM118


def answers(db):
    """All that does not depend on the ids of messages, or on copies."""
    chat = HermesSession
    counted = ~Message.is_copy & ~Message.is_summary  # A warehouse also keeps the summaries that Hermes put in copies.
    of_calls = columns(ToolCall, "message_id", "result_message_id", "turn_id")
    of_turns = columns(Turn, "message_id", "reply_message_id")
    moved = "system_prompt", "system_prompt_hash", "tool_names"
    words = Message.role, Message.sent, Message.author, Message.text, Message.sender
    schema = "main" if db.engine.dialect.name == "sqlite" else "public"
    statements = {
        "sessions": select(*columns(chat, *moved), chat.started, chat.duration, chat.prompt),
        "usage": select(*columns(Usage, "id")),
        "split": select(*columns(SessionModelUsage)),
        "delegations": select(*columns(AsyncDelegation)),
        "calls": select(*of_calls),
        "turns": select(*of_turns, Message.text).join(Turn.request),
        "replies": select(Turn.started, Message.text).join(Turn.reply),
        "calls of turns": select(Turn.started, func.count()).join(Turn.tool_calls).group_by(Turn.message_id),
        "messages": select(Message.session_id, *words, Message.is_undone).where(counted),
        "days": queries.usage_by("day", "model", "owner_id", "project", "origin"),
        "tools": queries.tool_stats(),
        "conversations": queries.conversations(),
        "counts": queries.message_counts(),
        "view": text("SELECT * FROM hermes_spend"),
        "view of calls": text(f"SELECT name, arguments, result, failed FROM {schema}.hermes_tool_calls"),
    }
    found = {name: sorted(map(rounded, rows(db, statement)), key=repr) for name, statement in statements.items()}
    # In SQL text, SQLite gives times and days as strings.
    found["view"] = sorted(((str(spent)[:19], str(day), *rest) for spent, day, *rest in found["view"]), key=repr)
    ids = [key for (key,) in rows(db, select(chat.id))]
    return found | {key: rows(db, queries.history(key).with_only_columns(*words)) for key in ids}


def rounded(row):
    """Sums can differ in their last digits. The nudge makes both sides round a half the same way."""
    return tuple(round(cell + 1e-11, 5) if isinstance(cell, float) else cell for cell in row)


def assert_same(file, gather):
    with hermes_orm.open(file) as db:
        expected = answers(db)
    with hermes_orm.open(**gather({"default": file})) as db:
        found = answers(db)
    for name in expected:
        assert found[name] == expected[name], name


def test_every_model_builder_and_view(demo, gather):
    assert_same(demo, gather)


def test_a_branch_still_begins_with_what_it_took_from_its_parent(demo, gather):
    with hermes_orm.open(**gather({"default": demo})) as db, db.orm() as orm:
        first = orm.scalars(queries.history("20260617_branch").join(Message.session)).first()
        assert (first.text, first.is_copy) == ("Try it on a copy of the ledger first.", True)
        assert orm.scalar(select(func.count()).where(Message.text == first.text, ~Message.is_copy)) == 1


@pytest.mark.parametrize("way", ["profiles", "archive"])
def test_the_corpus(corpus, gather):
    assert_same(corpus.path, gather)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["profiles", "archive"])
def test_the_gateway_runs(gateway_run, gather):
    assert_same(gateway_run.path, gather)


@pytest.mark.parametrize("way", ["archive"])
def test_a_summary_that_hermes_merged_into_a_copy_is_kept_without_it(together):
    merged = f"{SUMMARY}\n\n{END}\n\npeas"
    script = (
        talk("a", "u:hello a:hi u:peas a:done", 0, **COMPACTED)
        + at(100, "user", merged)
        + batch("a", "a:done", 100.001)
    )
    db = together(default=session("a") + script)
    assert rows(db, select(Message.text).where(Message.text == "peas")) == [("peas",)]
    assert rows(db, select(Message.content).where(Message.is_summary)) == [(SUMMARY,)]
