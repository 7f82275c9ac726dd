"""The same small fleet, as each revision stored it. ``samples`` has its history, from which these figures follow."""

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, ToolCall, Turn, warehouse

from ...support import column
from ..support import by_day, figures, noon, query, read, sync_file, turn
from .samples import FILES, KEY, PRICES, upgraded

SAMPLES = ["1_fleet", "2_fleet", "3_fleet", "4"]
TOKENS = {1: 2200, 2: 50, 3: 1000, 4: 700, 5: 300, 6: 60, 7: 70, 8: 80, 9: 90, 10: 1_000_000}
COSTS = dict.fromkeys(TOKENS) | {1: 0.64, 3: 1.0, 4: 0.7, 5: 0.3, 10: 3.0}
CRON = "cron_digest_20260602_060000"


def requests(url, session_id):
    found = f"SELECT text FROM hermes_messages WHERE session_id = '{session_id}' AND role = 'user' ORDER BY id"
    return [text for (text,) in query(url, found)]


def drop_origin(url, origin):
    """Take an origin out of the old tables. The others then all count, until a test marks their clones anew."""
    for table in ("sessions", "messages", "tool_calls", "turns", "usage", "shares", "origins"):
        query(url, f"DELETE FROM hermes_{table} WHERE origin = '{origin}'")
    query(url, "DELETE FROM hermes_clones")


def sync_all(url, build, name):
    """Each host that is left syncs its last file again. Only a price list that was not kept must be given."""
    for origin in ("server/default", "laptop/default", "priced/default"):
        prices = PRICES if origin == "priced/default" and name in ("2_fleet", "3_fleet") else None
        assert sync_file(build(FILES[origin]), url, origin, prices=prices).added == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_it_opens_whole_with_each_session_once(sample, name):
    url, has_forgotten = sample(name), name in ("3_fleet", "4")
    with hermes_orm.open(warehouse=url) as db, db.orm() as orm:
        assert {chat.id: (len(chat.messages), chat.total_tokens) for chat in orm.scalars(select(HermesSession))} == {
            "chat": (4, 1900),
            "helper": (3, 300),
            CRON: (1, 50),
            "shared": (12, 2000),
            "pruned": (4, 60),
            "private": (4, 70),
            "twin": (4, 80),
            "twin@server/default": (4, 90),
            "priced": (2, 1_000_000),
        }
        private, helper = orm.get(HermesSession, "private"), orm.get(HermesSession, "helper")
        assert (private.owner_id, private.title) == (("forgotten", None) if has_forgotten else ("ann", "About Ann"))
        assert (helper.lineage_kind, helper.task_root_id, helper.owner_id) == ("delegate", "chat", "7")
        made = (
            select(ToolCall.call_id, ToolCall.result).where(ToolCall.session_id == "shared").order_by(ToolCall.called)
        )
        assert orm.execute(made).all() == [("seed", "Result seed"), ("laptop", "Result laptop"), ("server", None)]
        spent = column(db, select(Turn.total_tokens).where(Turn.session_id == "shared").order_by(Turn.started))
        assert spent == ([] if name == "1_fleet" else [1000, 700, 300])
    assert by_day(upgraded(url)) == TOKENS
    assert by_day(url, "cost_usd") == COSTS | ({10: None} if name == "1_fleet" else {})
    assert [requests(url, key) for key in ("shared", "pruned", "twin", "twin@server/default", "private")] == [
        ["Ask seed", "Ask laptop", None],
        ["Ask bygone"],
        ["Ask left"],
        [None],
        [None if has_forgotten else "Ask diagnosis"],
    ]


@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.slow) for name in SAMPLES[:2]] + SAMPLES[2:])
def test_each_origin_keeps_the_sessions_that_it_sent(sample, name):
    url = upgraded(sample(name))
    for origin, own in {"former/default": "pruned", "server/default": "twin@server/default"}.items():
        with hermes_orm.open(warehouse=url, origins=[origin]) as db:
            assert set(column(db, select(HermesSession.id))) == {"chat", "helper", CRON, "shared", own}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLES)
def test_the_next_syncs_add_nothing_twice_and_keep_each_origins_choices(sample, build, name):
    url = upgraded(sample(name))
    before, costs = figures(url), by_day(url, "cost_usd")
    sync_all(url, build, name)
    after = figures(url)
    assert (by_day(url), by_day(url, "cost_usd")) == (TOKENS, costs)
    assert [after[view] for view in ("sessions", "usage", "tool_calls")] == [
        before[view] for view in ("sessions", "usage", "tool_calls")
    ]
    assert after["messages"].total() == 38
    assert requests(url, "priced") == [f"My key is {KEY if name == '1_fleet' else '[REDACTED openai-key]'}"]

    for origin, day, tokens in (("server/default", 11, 11), ("laptop/default", 12, 12)):
        sync_file(build(FILES[origin] + turn("shared", f"on {day}", noon(day), tokens)), url, origin)
    assert by_day(url) == TOKENS | {11: 11, 12: 12}
    assert requests(url, "shared") == ["Ask seed", "Ask laptop", None, None, "Ask on 12"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["2_fleet", "3_fleet"])
def test_a_price_list_must_be_given_once_more_and_is_then_remembered(sample, build, name):
    url, file = sample(name), build(FILES["priced/default"])
    with pytest.raises(HermesError, match="--prices and that list"):
        sync_file(file, url, "priced/default")
    sync_file(file, url, "priced/default", prices=PRICES)
    sync_file(build(FILES["priced/default"] + turn("priced", "more", noon(11), 2_000_000)), url, "priced/default")
    assert by_day(url, "cost_usd") == COSTS | {11: 6.0}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3_fleet", "4"])
def test_a_request_to_forget_holds_for_the_same_host_and_a_renamed_one(sample, build, name):
    url, file = sample(name), build(FILES["laptop/default"] + turn("private", "again", noon(11), 11))
    for origin in ("laptop/default", "renamed/default"):
        sync_file(file, url, origin, content=True)
        assert requests(url, "private") == [None, None]
        assert query(url, "SELECT owner_id, title FROM hermes_sessions WHERE id LIKE 'private%'") == [
            ("forgotten", None)
        ]
    assert by_day(url) == TOKENS | {11: 11}


def test_a_request_to_forget_reaches_the_text_that_a_clone_brought(sample):
    url = sample("3_fleet")
    assert warehouse.forget(url, session="shared") == 1
    assert requests(url, "shared") == [None, None, None]


def test_a_request_that_had_no_digest_holds_beside_a_later_one(sample, build):
    """Revision 3 stored no salt for ``text_before``."""
    url, file = sample("3_fleet"), build(FILES["laptop/default"])
    query(url, "DELETE FROM hermes_forgotten")
    query(url, f"INSERT INTO hermes_forgotten VALUES ('text', '', {noon(3) + 3600})")
    warehouse.forget(url, session="private")
    sync_file(file, url, "renamed/default", content=True)
    assert (requests(url, "private"), requests(url, "shared")[:2]) == ([None], [None, "Ask laptop"])


def test_text_that_only_a_clone_had_is_kept(sample):
    """Without the laptop, the server's versions count. It sent no text, but the host that is gone did."""
    url = sample("3_fleet")
    drop_origin(url, "laptop/default")
    counted = (
        "SELECT origin, id, 'server/default' FROM hermes_sessions WHERE origin = 'former/default' AND id <> 'pruned'"
    )
    query(url, f"INSERT INTO hermes_clones {counted}")
    assert read(url, select(Message.text).where(Message.session_id == "chat", Message.role == "user")) == [
        ("When is high tide?",)
    ]
    assert requests(upgraded(url), "shared") == ["Ask seed", None]
    assert query(url, "SELECT title, origin FROM hermes_sessions WHERE id = 'chat'") == [
        ("Tide tables", "server/default")
    ]


@pytest.mark.parametrize("name", ["2_fleet", "3_fleet"])
def test_a_shared_past_counts_once_although_no_checkpoint_saw_the_clones_part(sample, name):
    """Revision 2 kept no checkpoints, and revision 3 only the last few. The shares still tell what came before."""
    url = sample(name)
    drop_origin(url, "former/default")
    if name == "3_fleet":
        query(url, "UPDATE hermes_sessions SET checkpoints = NULL")
    assert by_day(upgraded(url)) == {day: tokens for day, tokens in TOKENS.items() if day != 6}
    assert by_day(url, "cost_usd") == {day: cost for day, cost in COSTS.items() if day != 6}


def test_a_clone_keeps_a_turn_that_is_earlier_than_the_other_clones_last(sample):
    """The laptop is copied first. Here it went on after the server did, and not before."""
    url = sample("2_fleet")
    for table, times in {"sessions": ["last_active"], "messages": ["sent"], "turns": ["started", "ended"]}.items():
        for name in times:
            moment = f"'2026-06-20' || substr(CAST({name} AS TEXT), 11)"
            moment = moment if url.startswith("sqlite") else f"CAST({moment} AS timestamptz)"
            query(url, f"UPDATE hermes_{table} SET {name} = {moment} WHERE CAST({name} AS TEXT) LIKE '2026-06-04%'")
    query(url, f"UPDATE hermes_shares SET spent_at = spent_at + {noon(20) - noon(4)} WHERE total_tokens = 700")
    assert by_day(upgraded(url)) == {20 if day == 4 else day: tokens for day, tokens in TOKENS.items()}


def test_what_a_session_spent_before_hermes_made_it_anew_is_kept(sample):
    """The laptop, which is copied first, now knows "shared" only from its start anew on day 4. The server had that turn
    too, and also the first.
    """
    url, own = sample("3_fleet"), "origin = 'laptop/default' AND session_id = 'shared'"
    drop_origin(url, "former/default")
    for table, of_day_3 in {"messages": "id < 13", "tool_calls": "message_id < 13", "turns": "message_id < 13"}.items():
        query(url, f"DELETE FROM hermes_{table} WHERE {own} AND {of_day_3}")
    query(url, f"DELETE FROM hermes_shares WHERE {own} AND total_tokens = 1000")
    query(url, f"UPDATE hermes_usage SET input_tokens = 700, total_tokens = 700, cost_usd = 0.7 WHERE {own}")
    start = f"started = (SELECT min(sent) FROM hermes_messages WHERE {own}), started_at = {noon(4)}, checkpoints = NULL"
    query(url, f"UPDATE hermes_sessions SET {start} WHERE origin = 'laptop/default' AND id = 'shared'")
    cells = "session_id, id + 100, role, sent, tool_call_id, author, size"
    same_turn = f"SELECT 'server/default', ordinal + 100, {cells} FROM hermes_messages WHERE {own}"
    names = f"origin, ordinal, {cells.replace(' + 100', '')}"
    query(url, f"INSERT INTO hermes_messages ({names}) {same_turn}")
    servers = own.replace("laptop", "server")
    query(url, f"UPDATE hermes_usage SET input_tokens = 2000, total_tokens = 2000, cost_usd = 2.0 WHERE {servers}")
    copied = "model, provider, task, api_calls, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens"
    copied += ", reasoning_tokens, total_tokens, cost_usd, cost_basis, from_counters, spent_at, session_id, ordinal"
    its_shares = f"SELECT 'server/default', part + 100, {copied} FROM hermes_shares WHERE {own}"
    query(url, f"INSERT INTO hermes_shares (origin, part, {copied}) {its_shares}")
    assert by_day(upgraded(url)) == {day: tokens for day, tokens in TOKENS.items() if day != 6}
    assert query(url, "SELECT message_count FROM hermes_sessions WHERE id LIKE 'shared%'") == [(12,)]
