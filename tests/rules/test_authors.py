"""Who wrote a user row, and which of its words are the message."""

import pytest
from sqlalchemy import select

from hermes_orm import Message, Turn, queries

from ..support import column, rows, session
from ..talk import SUMMARY, at, history_ids, talk

SKILL = (
    '[IMPORTANT: The user has invoked the "recipes" skill, indicating they want you to follow its instructions.]\n\n'
    "# Recipes\n\nThe user has provided the following instruction alongside the skill invocation: halve it"
)
STEER = "[OUT-OF-BAND USER MESSAGE — sent while you worked]\nuse metric\n[/OUT-OF-BAND USER MESSAGE]"


@pytest.mark.parametrize(
    ("stored", "author", "text", "begins_turn"),
    [
        ("halve it", "person", "halve it", True),
        ("[draft] halve it", "person", "[draft] halve it", True),
        (SKILL, "person", "/recipes halve it", True),
        (STEER, "person", "use metric", True),
        ('[Replying to: "two eggs"]\n\nmake it three', "person", "make it three", True),
        ("[Note: model was just switched from a to b.]\n\ngo on", "person", "go on", True),
        ("[ASYNC DELEGATION COMPLETE — d1]", "hermes", None, True),
        ("[IMPORTANT: Background process p1 completed.]", "hermes", None, True),
        ("[System: Continue exactly where you left off.]", "hermes", None, False),
        ("You've reached the maximum number of tool-calling iterations allowed.", "hermes", None, False),
        (SUMMARY, "hermes", "", False),
    ],
)
def test_forms_of_user_rows(opened, stored, author, text, begins_turn):
    db = opened(session("a") + talk("a", "u:start a:ready", 0) + at(50, "user", stored))
    expected = (author, stored if text is None else text)
    assert rows(db, select(Message.author, Message.text).where(Message.id == 3)) == [expected]
    assert [(row.author, row.text) for row in db.messages("a")][2] == expected
    assert column(db, select(Turn.message_id)) == [1, 3][: 1 + begins_turn]


def test_a_jobs_prompt_and_a_subagents_goal_are_hermes_words(opened):
    job, helper = "cron_tidy_20260601_000000", "helper"
    chats = session("a") + session(job, source="cron") + session(helper, source="subagent", parent_session_id="a")
    db = opened(chats + "".join(talk(chat, "u:go call:c result:c a:done", 0) for chat in ("a", job, helper)))
    others = ["model", "tool", "model"]
    assert column(db, select(Message.author).order_by(Message.id)) == [
        "person",
        *others,
        "hermes",
        *others,
        "hermes",
        *others,
    ]


def test_late_builds_mark_notices_in_a_column(opened):
    db = opened(session("a") + at(0, "user", "It finished.", display_kind="process_complete"), 31)
    assert column(db, select(Message.author)) == ["hermes"]


@pytest.mark.parametrize("task", ["consider saving to memory", "update the skill library", "update two things:"])
def test_a_background_review_is_no_part_of_the_conversation(opened, task):
    review = at(20, "user", f"Review the conversation above and {task} now") + at(25, "assistant", "nothing")
    typed = at(90, "user", "Review the conversation above and list the costs")
    db = opened(session("a") + talk("a", "u:one a:1", 0) + review + typed)
    assert (history_ids(db), rows(db, queries.search("now"))) == ([1, 2, 5], [])
