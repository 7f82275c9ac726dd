"""The rows of schemas 32 and 33, as Hermes' source describes them."""

import json

import pytest
from sqlalchemy import select

from hermes_orm import HermesSession, Message, Turn
from hermes_orm.models import fact_tables

from ..support import JUNE_1, column, insert, rows, session
from ..talk import COMPACTED, RETIRED, at, history_ids, ids_where, talk

ADMISSIONS = "CREATE TABLE session_admissions (request_id TEXT, principal_id TEXT, target_session_id TEXT);"
META = "CREATE TABLE IF NOT EXISTS state_meta (key TEXT PRIMARY KEY, value TEXT);"
FACTS = fact_tables.sessions.c


def local(key, source="local", user="uid:501", first=None, **columns):
    route = {"chat_id": first or key, "chat_type": "dm", "session_key": f"agent:main:local:dm:{first or key}"}
    return session(key, source=source, user_id=user, **route, **columns)


def admitted(key, request, principal="cron-owner"):
    return insert("session_admissions", {"request_id": request, "principal_id": principal, "target_session_id": key})


def policy(key, job, principal="cron-owner"):
    value = {"principal_id": principal, "policy": {"request_json": json.dumps({"cron_job": job})}}
    return insert("state_meta", {"key": f"gateway.local_policy.v1:{key}", "value": json.dumps(value)})


def facts(db, *names):
    found = rows(db, select(FACTS.id, *(FACTS[name] for name in names)))
    return {key: cells[0] if len(cells) == 1 else tuple(cells) for key, *cells in found}


def test_a_run_has_the_job_of_its_admission_or_its_policy(opened):
    script = ADMISSIONS + META + "".join(local(key, "cron", "cron-owner") for key in ("plain", "colons", "lost", "bad"))
    script += admitted("plain", "cron:j1:e1") + admitted("colons", "cron:team:j2:e2") + admitted("bad", "cron:a:b:c")
    script += policy("colons", {"id": "team:j2", "name": "Backups"}) + policy("lost", {"id": "j3", "name": "j3"})
    script += policy("bad", ["j4"]) + session("helper", source="subagent", parent_session_id="plain")
    script += (
        local("person") + admitted("person", "cron:j1:mine", "uid:501") + policy("person", {"id": "j1"}, "uid:501")
    )
    assert facts(opened(script, 31), "cron_job", "job_name") == {
        **dict.fromkeys(("plain", "helper"), ("j1", None)),
        "colons": ("team:j2", "Backups"),
        "lost": ("j3", None),
        **dict.fromkeys(("bad", "person"), (None, None)),
    }


def test_a_worker_has_the_task_of_its_admission_or_its_card(opened):
    card = "# Paint the shed\n\nNot like t_00.\n\nwork kanban task t_22"
    script = ADMISSIONS + local("admitted", "kanban") + local("card", "kanban") + local("person")
    script += admitted("admitted", 'kanban:["b","t_11",2]', "uid:501") + admitted("person", 'kanban:["b","t_3",1]', "x")
    script += at(1, "user", card, chat="card") + at(1, "user", card, chat="person")
    assert facts(opened(script, 31), "kanban_task") == {"admitted": "t_11", "card": "t_22", "person": None}


def test_a_table_of_admissions_in_another_shape_is_passed_over(opened):
    db = opened("CREATE TABLE session_admissions (work TEXT);" + local("a", "cron", "cron-owner"), 31)
    assert facts(db, "cron_job") == {"a": None}


def test_services_are_no_people_and_own_ids_are_no_chats(opened):
    script = local("job", "cron", "cron-owner") + local("term") + local("anew", first="term")
    script += session("api", source="api_server", user_id="api", chat_id="api-first")
    script += session("room", source="bot_room", user_id="api", chat_id="r", session_key="agent:main:api_server:dm:r")
    script += session("slack", source="slack", user_id="api", chat_id="C1", session_key="agent:main:slack:dm:C1")
    assert facts(opened(script, 31), "owner_id", "chat") == {
        **dict.fromkeys(("job", "api", "room"), (None, None)),
        **dict.fromkeys(("term", "anew"), ("uid:501", None)),
        "slack": ("api", "C1"),
    }


@pytest.mark.parametrize("unset", [None, "unknown", "local"])
def test_a_session_without_a_surface_has_that_of_its_conversation(opened, unset):
    ended = {"end_reason": "compression", "ended_at": JUNE_1}
    script = local("a", created_source=unset, **ended) + local("b", "gui", parent_session_id="a", **ended)
    script += local("c", created_source=unset, parent_session_id="b") + local("alone", created_source=unset)
    script += session("helper", source="subagent", parent_session_id="alone")
    expected = {**dict.fromkeys("abc", "desktop"), "alone": "local", "helper": "subagent"}
    assert facts(opened(script, 31), "source") == expected


@pytest.mark.parametrize(
    ("marker", "end_reason", "kind"),
    [
        ("_branched_from", None, "branch"),
        ("_reset_from", "session_reset", "reset"),
        ("_compressed_from", "compression", "compression"),
        ("other", "compression", "compression"),
        ("other", None, "delegate"),
    ],
)
def test_the_children_of_a_programs_session(opened, marker, end_reason, kind):
    parent = local("a", "tool", end_reason=end_reason, ended_at=JUNE_1 if end_reason else None)
    db = opened(parent + local("b", "tool", parent_session_id="a", model_config=json.dumps({marker: "a"})), 31)
    assert column(db, select(HermesSession.lineage_kind).where(HermesSession.id == "b")) == [kind]


def test_a_session_ran_for_the_profile_that_it_or_an_ancestor_names(opened):
    script = session("own", session_key="agent:main:slack:dm:1") + session("named", profile_name="lab")
    script += session("guest", session_key="agent:shop:slack:dm:1", profile_name="default")
    script += session("helper", parent_session_id="guest", profile_name="default")
    script += session("main", session_key="agent:main~:slack:dm:1")
    expected = {"own": "default", "named": "lab", "guest": "shop", "helper": "shop", "main": "main"}
    assert facts(opened(script, 31), "profile") == expected


@pytest.mark.parametrize("kind", ["internal_notification", "process_complete", None])
def test_a_completion_note_is_in_the_history_and_in_no_turn(opened, kind):
    note = at(30, "user", "Rain at six.", display_kind=kind, display_metadata='{"completion_note": ["n1"]}')
    db = opened(local("a") + talk("a", "u:one a:done", 0) + note + talk("a", "u:two a:again", 40), 31)
    assert (history_ids(db), ids_where(db, Message.author == "hermes")) == ([1, 2, 3, 4, 5], [3])
    assert rows(db, select(Turn.message_id, Turn.reply_message_id)) == [(1, 2), (4, 5)]


def test_a_refused_request_stays_a_persons_and_the_rest_of_its_turn_is_undone(opened):
    refused = at(0, "user", "Open it.", display_kind="content_refused", **COMPACTED)
    later = talk("a", "u:two a:again summary:", 40)
    db = opened(local("a") + refused + talk("a", "call:c1 result:c1", 10, **RETIRED) + later, 31)
    assert (history_ids(db), ids_where(db, Message.author == "person")) == ([1, 4, 5], [1, 4])


@pytest.mark.parametrize(("typed", "text"), [("What is it?", "What is it?"), ("", ""), (7, "What is it?\nA memory.")])
def test_the_text_of_a_request_with_injected_context_is_what_was_typed(opened, typed, text):
    marks = json.dumps({"typed_ask": typed})
    db = opened(local("a") + at(0, "user", "What is it?\nA memory.", display_metadata=marks), 31)
    with db.orm() as orm:
        assert [orm.scalar(select(Message)).text, *column(db, select(Message.text))] == [text, text]
