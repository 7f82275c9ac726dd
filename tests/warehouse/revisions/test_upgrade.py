"""One origin's rows through the upgrade. Samples 1 and 2 are what those releases stored of fixtures/small.sql."""

from datetime import UTC, datetime

import pytest
from sqlalchemy import NullPool, create_engine, select

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, queries
from hermes_orm.warehouse import SyncResult, sync

from ...support import cli_json, fixture_sql, insert, session, usage
from ..support import TOTAL, by_day, continued, edit, figures, noon, pruned, query, read, sync_file, turn
from .samples import load_sample, upgraded

# Each column of revision 1 that a view still has. Messages have new ids, and the rest served only the sync.
KEPT = {
    "sessions": "origin, id, source, model, owner_id, parent_session_id, lineage_kind, conversation_id, task_root_id, "
    "cron_job, started, ended, last_active, duration, end_reason, total_tokens, cost_usd, title",
    "messages": "origin, session_id, role, sent, tool_call_id, tool_name, finish_reason, text",
    "tool_calls": "origin, session_id, position, call_id, name, called, failed, is_undone, arguments, result",
    "usage": "origin, session_id, model, provider, task, api_calls, input_tokens, output_tokens, cache_read_tokens, "
    "cache_write_tokens, reasoning_tokens, total_tokens, cost_usd, cost_basis, from_counters",
}
SINCE_REVISION_2 = {
    "sessions": f"{KEPT['sessions']}, message_count, unpriced_tokens",
    "messages": f"{KEPT['messages']}, author",
    "tool_calls": f"{KEPT['tool_calls']}, duration",
    "turns": "origin, session_id, author, started, ended, duration, call_count, failure_count, is_undone",
}
SPEND = """SELECT day, session_id, conversation_id, owner_id, source, cron_job, model, provider, task, cost_basis,
    sum(api_calls), sum(input_tokens), sum(output_tokens), sum(unpriced_tokens), sum(cost_usd)
    FROM hermes_spend GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9, 10 ORDER BY 1, 2, 9"""


def cells(url, columns):
    """Rows by table or view. SQLite's old tables spelled every time with its microseconds."""
    found = {name: query(url, f"SELECT {listed} FROM hermes_{name}") for name, listed in columns.items()}
    return {name: sorted(repr(row).replace(".000000'", "'") for row in rows) for name, rows in found.items()}


@pytest.mark.parametrize("revision", [1, 2, 3])
def test_sql_text_gets_the_same_rows_before_and_after(sample, revision):
    url, columns = sample(revision), KEPT if revision == 1 else KEPT | SINCE_REVISION_2
    before, spend = cells(url, columns), revision > 1 and query(url, SPEND)
    assert cells(upgraded(url), columns) == before
    assert [len(before[name]) for name in KEPT] == ([5, 20, 6, 6] if revision == 3 else [3, 8, 2, 4])
    assert query(url, "SELECT * FROM hermes_orm_version") == [("4",)]
    if spend:
        assert query(url, SPEND) == spend
        assert query(url, "SELECT DISTINCT project, chat, kanban_task FROM hermes_spend") == [(None, None, None)]


@pytest.mark.parametrize("revision", [1, 2])
def test_the_usual_models_read_it(sample, revision):
    url = sample(revision)
    with hermes_orm.open(warehouse=url) as db, db.orm() as orm:
        chat = orm.get(HermesSession, "chat")
        assert (chat.started, chat.user_id, chat.origin) == (datetime(2026, 6, 1, 10, tzinfo=UTC), "7", "old")
        assert [message.role for message in chat.messages] == ["user", "assistant", "tool", "assistant"]
        if revision == 2:
            (asked,) = chat.turns
            assert (asked.request.author, asked.call_count, asked.reply.text) == ("person", 1, "At five past two.")
            assert orm.query(hermes_orm.Turn).count() == 2
    assert query(upgraded(url), TOTAL) == [(2250,)]
    assert query(url, "SELECT depth FROM hermes_stored_sessions ORDER BY id") == [(0,), (0,), (1,)]


@pytest.mark.slow
def test_a_host_that_is_gone_answers_by_day(sample):
    url = sample(1)
    query(url, "UPDATE hermes_messages SET sent = '2026-06-03 10:00:40.000000', text = 'Straße' WHERE id = 4")
    assert read(url, queries.search("STRASSE").with_only_columns(Message.text)) == [("Straße",)]
    assert by_day(upgraded(url)) == {1: 950 + 300, 2: 50, 3: 950}
    chats = hermes_orm.Conversation
    found = read(url, select(chats.id, chats.message_count, chats.unpriced_tokens, chats.task_cost_usd))
    assert {key: tuple(rest) for key, *rest in found} == {
        "chat": (4, 0, pytest.approx(0.64)),
        "helper": (3, 0, 0.1),
        "cron_digest_20260602_060000": (1, 50, None),
    }
    assert cli_json("report", "--warehouse", url, "--since", "2026-06-03")["total"]["cost_usd"] == 0.27
    assert [(row["origin"], row["last_sync"]) for row in cli_json("origins", "--warehouse", url)] == [("old", None)]


@pytest.mark.slow
@pytest.mark.parametrize("revision", [1, 2])
def test_the_next_sync_of_a_host_fills_in_what_its_revision_lacked(sample, revision, db, second):
    url = sample(revision)
    assert sync(db, url, origin="old", content=True, redact=False) == SyncResult(0, 3, 0)
    sync(db, second, origin="old", content=True)
    no_shares = {"spend": None}  # Those of revision 2 stay equal parts, where today's go by the size of each reply.
    assert (figures(url) | no_shares, by_day(url)) == (figures(second) | no_shares, {1: 2200, 2: 50})
    for model in (HermesSession, hermes_orm.SessionModelUsage, hermes_orm.AsyncDelegation):
        every_column = select(*(column for column in model.__table__.c if column.name != "system_prompt"))
        assert sorted(map(repr, read(url, every_column))) == sorted(map(repr, read(second, every_column)))


def test_the_next_sync_lowers_what_revision_1_counted_twice_and_keeps_what_a_backup_lacks(sample, small):
    # Revision 1 took a row of voice_chat for a side task, and added it to counters that already hold it.
    url = sample(1)
    edit(small, usage("helper", "small", task="voice_chat", input_tokens=200, output_tokens=100))
    query(url, "UPDATE hermes_sessions SET total_tokens = 600 WHERE id = 'helper'")
    query(url, "UPDATE hermes_usage SET input_tokens = 500, total_tokens = 600 WHERE session_id = 'helper'")
    edit(small, "UPDATE sessions SET input_tokens = 1 WHERE source = 'cron'")
    assert sync_file(small, url, "old") == SyncResult(0, 2, 0, kept=1)
    assert by_day(url) == {1: 2200, 2: 50}


@pytest.mark.slow
def test_a_prune_between_the_last_old_sync_and_the_first_new_one_changes_no_answer(build, sqlite, second, tmp_path):
    """Without "chat", the file cannot show that "next" begins with copies of its messages."""
    path = build(fixture_sql("small") + continued("chat", "next", noon(3)) + turn("next", "one", noon(4), 9))
    sync_file(path, second, "old")
    load_sample(1, sqlite, tmp_path)
    edit(tmp_path / "warehouse.db", as_revision_1_stored_next())
    edit(path, pruned("chat") + turn("next", "two", noon(5), 90))
    for url in (sqlite, second):
        sync_file(path, url, "old")
    chats = hermes_orm.Conversation
    totals = select(chats.id, chats.message_count, chats.total_tokens, chats.started, chats.last_active).order_by(
        chats.id
    )
    for statement in (totals, queries.conversations(), queries.tool_stats()):
        assert read(sqlite, statement) == read(second, statement)
    assert by_day(sqlite) == {1: 2200, 2: 50, 4: 9, 5: 90}
    assert by_day(second) == {1: 1800, 2: 50, 3: 400, 4: 9, 5: 90}  # Only today's rule dates a call by its summary.


def as_revision_1_stored_next():
    """SQL for the rows of the session "next", whose own messages have the ids 14 to 17."""
    own, at = {"origin": "old", "session_id": "next"}, "2026-06-04 12:00:{}0.000000".format
    return f"""
        UPDATE hermes_sessions SET ended = '2026-06-03 12:00:00.000000', end_reason = 'compression' WHERE id = 'chat';
        INSERT INTO hermes_sessions (origin, id, source, owner_id, parent_session_id, lineage_kind, conversation_id,
                                     task_root_id, started, last_active, total_tokens, fingerprint)
        VALUES ('old', 'next', 'cli', '7', 'chat', 'compression', 'chat', 'chat', '2026-06-03 12:00:00.000000',
                '{at(3)}', 9, '');
        INSERT INTO hermes_usage VALUES ('old', 'next', 0, 'unknown', '', '', 0, 9, 0, 0, 0, 0, 9, NULL, 'unknown', 1);
        INSERT INTO hermes_tool_calls VALUES ('old', 'next', 0, 15, 0, 'one', 'ls', '{at(1)}', 16, NULL, 0, NULL, NULL);
    """ + insert(
        "hermes_messages",
        *(
            own | {"ordinal": place, "id": 14 + place, "role": role, "sent": at(place)}
            for place, role in enumerate(("user", "assistant", "tool", "assistant"))
        ),
    )


def test_a_rewrite_between_the_last_sync_of_revision_2_and_the_next_doubles_nothing(sample, small):
    url = sample(2)
    edit(small, "UPDATE messages SET id = id + 100 WHERE session_id = 'chat';" + turn("chat", "more", noon(3), 5000))
    sync_file(small, url, "old", content=True)
    ids = "SELECT hermes_id FROM hermes_stored_messages WHERE session_id = 'chat' ORDER BY id"
    assert [key for (key,) in query(url, ids)] == [1, 2, 3, 4, 105, 106, 107, 108]
    assert by_day(url) == {1: 2200, 2: 50, 3: 5000}


def test_corrected_rules_reach_the_rows_that_hermes_still_has(sample, small):
    """As if revision 2 had counted a request that was stored twice, and had misread the first."""
    url, names = sample(2), "session_id, role, content, timestamp"
    edit(small, f"INSERT INTO messages (id, {names}) SELECT 50, {names} FROM messages WHERE id = 1")
    names = "origin, session_id, role, sent"
    query(
        url,
        f"INSERT INTO hermes_messages (ordinal, id, {names}) SELECT 9, 50, {names} FROM hermes_messages WHERE id = 1",
    )
    query(url, "UPDATE hermes_messages SET author = 'hermes', text = 'Misread' WHERE id = 1")
    sync_file(small, url, "old", content=True)
    asked = "SELECT author, text FROM hermes_messages WHERE session_id = 'chat' AND role = 'user'"
    assert query(url, asked) == [("person", "When is high tide?")]


def test_a_call_that_revision_2_kept_without_its_undone_message_stays(sample, small):
    url = sample(2)
    query(url, "UPDATE hermes_tool_calls SET is_undone = TRUE")
    query(url, "DELETE FROM hermes_messages WHERE id IN (SELECT message_id FROM hermes_tool_calls)")
    edit(small, "DELETE FROM messages WHERE session_id = 'chat'")
    sync_file(small, url, "old")
    assert query(url, "SELECT session_id, is_undone FROM hermes_tool_calls ORDER BY 1") == [
        ("chat", True),
        ("helper", False),
    ]


@pytest.mark.slow
def test_the_sample_of_revision_3_opens_whole_and_takes_the_next_sync(sample, small):
    """It has a compaction, an undone turn, and a session of a forgotten person that Hermes deleted and made anew."""
    url = sample(3)
    assert read(url, select(Message.text).where(Message.is_undone, Message.role == "user")) == [("Ask two",)]
    anew = session("gone", started_at=noon(7)) + turn("gone", "four", noon(7), 50) + turn("gone", "five", noon(8), 3)
    edit(small, anew)
    sync_file(small, url, "old", content=True)
    days = by_day(url)
    assert (days.pop(4) + days.pop(5), days) == (99, {1: 2200, 2: 50, 6: 700, 7: 50, 8: 3})
    assert query(url, "SELECT count(*), count(text) FROM hermes_messages WHERE session_id = 'gone'") == [(12, 0)]


def test_the_users_own_alembic_is_left_alone_and_a_later_revision_is_refused(sample, db):
    url = sample(1)
    query(url, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    sync(db, engine := create_engine(url, poolclass=NullPool), origin="old")
    assert query(url, "SELECT version_num FROM alembic_version") == [("theirs",)]
    query(url, "UPDATE hermes_orm_version SET version_num = '99'")
    with pytest.raises(HermesError, match="version 99, from a later release"):
        sync(db, engine, origin="old")
