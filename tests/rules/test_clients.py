"""Copies that editors and API clients cause, and those of a continuation whose parent is gone."""

import pytest
from sqlalchemy import select

from hermes_orm import HermesSession, Message, ToolCall, Turn, queries

from ..support import JUNE_1, column, rows, session
from ..talk import COMPACTED, RETIRED, SUMMARY, at, batch, history_ids, ids_where, said, talk

OPENING = "u:list call:c1 result:c1 a:pears"


def editor(name, started):
    return session(name, source="acp", started_at=JUNE_1 + started)


def lineage(db):
    return rows(db, select(HermesSession.id, HermesSession.lineage_kind).order_by(HermesSession.started_at))


@pytest.mark.parametrize(
    ("copies", "version"),
    [
        pytest.param(batch("fork", OPENING, 100), 22, id="one-write"),
        pytest.param(talk("fork", OPENING, 0), 26, id="same-times"),
        pytest.param(talk("fork", OPENING, 60) + "UPDATE messages SET message_uid = 'u' || (id % 4);", 31, id="uids"),
    ],
)
def test_an_editors_fork_is_a_branch(opened, copies, version):
    later = talk("fork", "u:more a:plums", 200) + talk("a", "u:stop a:ok", 300) + talk("other", "u:list a:pears", 900)
    chats = editor("a", 0) + editor("fork", 100) + editor("other", 900)
    db = opened(chats + talk("a", OPENING, 0) + copies + later, version)
    assert lineage(db) == [("a", "root"), ("fork", "branch"), ("other", "root")]
    assert ids_where(db, Message.is_copy) == [5, 6, 7, 8]
    assert said(db, queries.history("fork")) == "list pears more plums"
    assert (column(db, select(Turn.message_id)), column(db, select(ToolCall.message_id))) == ([1, 9, 11, 13], [2])


def test_a_fork_of_a_fork_repeats_both(opened):
    first = talk("a", OPENING, 0) + batch("b", OPENING, 100) + talk("b", "u:more a:plums", 110)
    others = batch("c", f"{OPENING} u:more a:plums", 200) + batch("d", OPENING, 300)
    db = opened(editor("a", 0) + editor("b", 100) + editor("c", 200) + editor("d", 300) + first + others)
    assert said(db, queries.history()) == "list pears more plums"


def test_two_old_chats_that_begin_alike_are_no_forks(opened):
    db = opened(editor("a", 0) + editor("b", 100) + batch("a", "u:hi a:hello", 5) + batch("b", "u:hi a:hello", 105), 14)
    assert lineage(db) == [("a", "root"), ("b", "root")]


def test_a_resent_history_that_is_compacted_in_place_counts_once(opened):
    def compaction(seconds, tail, **flags):
        summary = at(seconds + 0.002, "user", f"{SUMMARY} {seconds}", _compressed_summary=1, **flags)
        return batch("a", "u:one a:1", seconds, **flags) + summary + batch("a", tail, seconds + 0.003, **flags)

    first = talk("a", "u:one a:1 u:two a:2", 0, **COMPACTED) + talk("a", "u:three a:3", 40, **RETIRED)
    second = compaction(100, "u:three a:3", **COMPACTED) + talk("a", "u:four a:4", 110, **RETIRED)
    third = compaction(200, "u:two a:2 u:three a:3 u:four a:4") + talk("a", "u:four a:4", 210)
    fresh_uids = "UPDATE messages SET message_uid = 'u' || id;"
    db = opened(session("a", source="api_server") + first + second + third + fresh_uids, 31)
    assert said(db, queries.history()) == "one 1 two 2 three 3 four 4 four 4"
    assert ids_where(db, Message.is_undone) == []


def test_a_client_can_go_on_in_the_parent_after_a_compaction(opened):
    chats = session("a", end_reason="compression") + session("b", parent_session_id="a")
    child = batch("b", "u:one summary:1 u:two", 21) + talk("b", "a:2", 25)
    db = opened(chats + talk("a", "u:one a:1 u:two", 0) + child + talk("a", "u:three a:3", 60))
    assert rows(db, select(Turn.message_id, Turn.reply_message_id)) == [(1, 2), (3, 7), (8, 9)]
    assert said(db, queries.history("a")) == "one 1 two 2 three 3"


def test_a_parent_that_was_rewritten_stays_before_its_continuation(opened):
    chats = session("a", end_reason="compression") + session("b", parent_session_id="a")
    db = opened(chats + talk("b", "summary:1 u:two a:2", 50) + talk("a", "u:one a:1", 0))
    assert said(db, queries.history("a")) == "one 1 two 2"


@pytest.mark.parametrize("compactions", [1, 2, 3])
@pytest.mark.parametrize("write", [batch, talk])
def test_the_kept_head_of_a_continuation_without_its_parent_counts_once(opened, write, compactions):
    script = session("a") + write("a", f"{OPENING} summary:0 u:q0 a:r0", 0, **COMPACTED)
    for n in range(1, compactions + 1):
        script += talk("a", f"u:q{n} a:r{n}", 1000 * n, **COMPACTED)
        script += batch(
            "a", f"{OPENING} summary:{n} u:q{n} a:r{n}", 1000 * n + 500, **COMPACTED if n < compactions else {}
        )
    db = opened(script)
    assert history_ids(db) == [1, 2, 3, 4, 6, 7, 8, 9, 17, 18, 26, 27][: 6 + 2 * compactions]
    assert column(db, select(ToolCall.message_id)) == [2]
