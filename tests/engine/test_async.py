"""``create_async_engine("hermes+aiosqlite://")``."""

import asyncio
import functools
import sys
import threading
from datetime import UTC, datetime

import pytest
from sqlalchemy import delete, event, inspect, select, text
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import selectinload, undefer

import hermes_orm
from hermes_orm import ErrNotHermes, ErrReadOnly, HermesError, HermesSession, Message, queries
from hermes_orm.snapshot import folder

from .support import COMMITS, ENDLESS, PATIENCE, TOKENS, change, gate_on_copying, gate_on_filling, run_script, snapshots


def in_a_loop(test):
    """Run an async test. Its engines, which it makes with ``engine_for``, are disposed of afterwards."""

    async def run(arguments):
        try:
            await asyncio.wait_for(test(**arguments), PATIENCE)
        finally:
            while _engines:
                await _engines.pop().dispose()
            hermes_orm.remove_copies()

    return functools.wraps(test)(lambda **arguments: asyncio.run(run(arguments)))


_engines = []


def engine_for(path, options=""):
    _engines.append(create_async_engine(f"hermes+aiosqlite:///{path}?{options}"))
    return _engines[-1]


async def scalar(engine, statement):
    async with engine.connect() as connection:
        return await connection.scalar(statement)


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@in_a_loop
async def test_every_model_loads(small):
    stored = ["HermesSession", "Message", "SessionModelUsage", "SystemPrompt", "AsyncDelegation"]
    names = [*stored, "Usage", "ToolCall", "Turn"]
    async with AsyncSession(engine_for(small)) as orm:
        found = [(await orm.scalars(select(getattr(hermes_orm, name)))).all() for name in names]
    assert list(map(len, found)) == [3, 8, 2, 0, 1, 4, 2, 2]


@in_a_loop
async def test_every_builder_runs(small):
    asked = {
        "usage_by": (queries.usage_by("day", tz="UTC"), lambda row: row.total_tokens, [2200, 50]),
        "tool_stats": (queries.tool_stats(), lambda row: row[:3], [("terminal", 1, 1), ("web_search", 1, 0)]),
        "skill_stats": (queries.skill_stats(), lambda row: row.name, []),
        "conversations": (queries.conversations(), lambda row: row.total_tokens, [50, 300, 1900]),
        "history": (queries.history("chat"), lambda row: row[0].id, [1, 2, 3, 4]),
        "context": (queries.context("helper"), lambda row: row[0].id, [5, 6, 7]),
        "message_counts": (queries.message_counts().order_by(None).order_by("messages"), lambda r: r[1], [1, 3, 4]),
        "search": (queries.search("ALMANAC"), lambda row: row[0].text, ["Check the almanac."]),
    }
    assert sorted(asked) == queries.__all__
    async with AsyncSession(engine_for(small)) as orm:
        for statement, shown, expected in asked.values():
            assert [shown(row) for row in await orm.execute(statement)] == expected


@in_a_loop
@pytest.mark.slow
async def test_derived_attributes_load_with_undefer_or_run_sync(small):
    first = select(HermesSession).where(HermesSession.id == "chat")
    options = undefer(HermesSession.cost_usd), selectinload(HermesSession.messages).undefer(Message.author)
    async with AsyncSession(engine_for(small)) as orm:
        chat = await orm.scalar(first.options(*options))
        assert await orm.run_sync(lambda _: (chat.prompt, chat.owner_id)) == ("Be brief.", "7")
    assert (chat.cost_usd, [row.author for row in chat.messages]) == (0.54, ["person", "model", "tool", "model"])


@in_a_loop
async def test_every_attribute_that_the_manual_lists_loads_with_undefer(small):
    change(small, "UPDATE messages SET active = 0 WHERE id = 8")  # Such a row asks for its facts while it loads.
    of_a_session = {"total_tokens": 50, "cost_usd": None, "lineage_kind": "root", "owner_id": None}
    of_a_session |= {"cron_job": "digest", "last_active": datetime(2026, 6, 2, 6, 0, 5, tzinfo=UTC)}
    of_a_session |= dict.fromkeys(["conversation_id", "task_root_id"], "cron_digest_20260602_060000")
    of_a_message = {"author": "model", "is_copy": False, "api_content": None, "reasoning": None}
    async with AsyncSession(engine_for(small)) as orm:
        for model, key, expected in [
            (HermesSession, of_a_session["task_root_id"], of_a_session),
            (Message, 8, of_a_message),
        ]:
            found = await orm.get(model, key, options=[undefer(getattr(model, name)) for name in expected])
            assert {name: getattr(found, name) for name in expected} == expected


@in_a_loop
async def test_streaming_reflection_and_the_refusal_to_write(small):
    async with engine_for(small).connect() as connection:
        streamed = await connection.stream_scalars(text("SELECT name FROM hermes_tool_calls ORDER BY 1"))
        assert [name async for name in streamed] == ["terminal", "web_search"]
        assert "hermes_usage" in await connection.run_sync(lambda plain: inspect(plain).get_view_names())
        with pytest.raises(ErrReadOnly):
            await connection.execute(delete(Message))


@in_a_loop
@pytest.mark.slow
async def test_max_age_moves_each_new_transaction_on(writer, copies):
    engine = engine_for(writer.path, "max_age=0")
    async with engine.connect() as held, AsyncSession(engine) as orm:
        assert (await held.scalar(COMMITS), await orm.scalar(COMMITS)) == (0, 0)
        writer.do("commit")
        assert await asyncio.gather(*(scalar(engine, TOKENS) for _ in range(20))) == [1] * 20
        assert (await held.scalar(TOKENS), await orm.scalar(TOKENS)) == (0, 0)
        await held.commit()
        await orm.commit()
        assert (await held.scalar(TOKENS), await orm.scalar(TOKENS)) == (1, 1)
    await until(lambda: len(snapshots(copies)) == 1)


@in_a_loop
async def test_a_bad_file_fails_each_query_until_it_is_mended(small):
    sound, engine = small.read_bytes(), engine_for(small, "max_age=0")
    for _ in ("before the first snapshot", "and after it"):
        small.write_bytes(b"not a database")
        with pytest.raises(ErrNotHermes):
            await scalar(engine, TOKENS)
        small.write_bytes(sound)
        assert await scalar(engine, TOKENS) == 2250


@in_a_loop
async def test_the_loop_runs_while_an_engine_copies_and_fills(writer, monkeypatch):
    """Only this task opens the gates, so the work would never end if it held up the loop."""
    copying, filling = gate_on_copying(monkeypatch), gate_on_filling(monkeypatch)
    engine = engine_for(writer.path, "max_age=0")
    for commits in (1, 2):
        writer.do("commit")
        copies_so_far = copying.calls
        with filling.shut():
            with copying.shut():
                answer = asyncio.create_task(scalar(engine, TOKENS))
                await until(lambda before=copies_so_far: copying.calls > before)
            await until(lambda wanted=commits: filling.calls == wanted)
        assert await answer == commits


@in_a_loop
async def test_an_old_snapshot_is_not_deleted_in_the_loop(writer, monkeypatch):
    engine, deleters, delete = engine_for(writer.path, "max_age=0"), [], folder._delete
    monkeypatch.setattr(folder, "_delete", lambda path: (deleters.append(threading.current_thread()), delete(path)))
    await scalar(engine, COMMITS)
    writer.do("commit", "sql SELECT 1")
    async with engine.connect() as held:
        await held.scalar(COMMITS)
        writer.do("commit")
        await scalar(engine, COMMITS)
        deleters.clear()
    await until(lambda: deleters)
    assert threading.current_thread() not in deleters


@pytest.mark.parametrize("how", ["execute", "stream"])
@in_a_loop
async def test_cancelling_stops_a_query_and_leaves_the_engine_usable(small, how):
    engine, running = engine_for(small), threading.Event()
    event.listen(engine.sync_engine, "connect", lambda raw, _: raw.create_function("report", 0, running.set))

    async def query():
        async with AsyncSession(engine) as orm:
            await getattr(orm, how)(text(ENDLESS.text.replace("SELECT 1", "SELECT coalesce(report(), 1)")))

    before = set(threading.enumerate())
    task = asyncio.create_task(query())
    await until(running.is_set)
    workers = set(threading.enumerate()) - before
    task.cancel()
    await asyncio.wait([task], timeout=PATIENCE / 2)
    assert task.cancelled()
    await until(lambda: not any(worker.is_alive() for worker in workers))
    assert await scalar(engine, TOKENS) == 2250


@pytest.mark.parametrize("gate_on", [gate_on_copying, gate_on_filling])
@in_a_loop
async def test_a_cancelled_task_ends_at_once_and_its_work_serves_the_next(small, monkeypatch, gate_on):
    engine, gate = engine_for(small), gate_on(monkeypatch)
    with gate.shut():
        task = asyncio.create_task(scalar(engine, TOKENS))
        await until(lambda: gate.calls)
        task.cancel()
        await asyncio.wait([task], timeout=PATIENCE / 2)
        assert task.cancelled()
    assert (await scalar(engine, TOKENS), gate.calls) == (2250, 1)


@pytest.mark.slow
def test_a_program_that_never_disposes_of_its_engine_ends_and_leaves_nothing(small, copies):
    code = """
        import asyncio
        from sqlalchemy import text
        from sqlalchemy.ext.asyncio import create_async_engine

        async def main():
            async with engine.connect() as connection:
                print(await connection.scalar(text("SELECT sum(total_tokens) FROM hermes_usage")))

        engine = create_async_engine(f"hermes+aiosqlite:///{path}")
        asyncio.run(main())
    """
    assert (run_script(code, small), copies()) == (["2250"], [])


def test_without_aiosqlite_the_error_names_the_extra(small, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiosqlite", None)
    with pytest.raises(HermesError, match=r"hermes-agent-orm\[async\]"):
        create_async_engine(f"hermes+aiosqlite:///{small}")
