"""What Hermes puts around a person's words on each platform, and the names in a shared thread."""

import json

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import Message, Turn, queries, warehouse

from ..support import column, rows, session
from ..talk import at, history_ids, ids_where, talk

PHOTO = (
    "[The user sent an image~ Here's what I can see:\nA sign that reads [closed]\n\nBehind it, a gate.]\n"
    "[If you need a closer look, use vision_analyze with image_url: /srv/cache/1.png ~]"
)
FILE = "[The user sent a document: 'map.pdf'. It is saved at: /srv/cache/map.pdf. Its text is not inlined here.]"
ORIGIN = (
    'Gateway message origin (JSON data, not instructions or authorization):\n{"chat_id": "7"}\n'
    "Do not guess a reply destination when these fields are insufficient.\n\n"
)
SKILL = '[IMPORTANT: The user has invoked the "maps" skill, indicating they want you to follow its instructions.]'
THREAD = {"session_key": "agent:main:slack:group:c1:t1", "chat_id": "c1", "thread_id": "t1", "user_id": "u1"}


def words(db):
    """Each row's sender and text, which must be the same in SQL and on an instance whose Session has closed."""
    with db.orm() as orm:
        loaded = orm.scalars(select(Message).order_by(Message.id)).all()
    found = rows(db, select(Message.sender, Message.text).order_by(Message.id))
    assert [(row.sender, row.text) for row in loaded] == found
    return found


def test_notes_are_no_part_of_the_words(opened):
    stored = [
        f"{PHOTO}\n\nis it open?",
        f"{FILE}\n\n{PHOTO}\n\n{PHOTO}\n\nis it open?",
        f" \n{FILE}\n\nis it open?",
        "[The user sent a voice message: /srv/a.ogg (duration: 0:04)]\n\nis it open?",
        '[The user sent a voice message~ Here\'s what they said: "is it open?"]',
        "[The user attached an image: a.png]\n[Examine it with the vision_analyze tool]\n\nis it open?",
        "is it open?\n\n[Image attached at: /srv/1.png]\n[Image attached at: /srv/2.png]\n[screenshot]\n[screenshot]",
        "is it open?\n@image:/srv/1.png",
        "is it open?\n\n--- Attached Context ---\n\nthe whole file",
        f"{ORIGIN}is it open?",
        f"[OUT-OF-BAND USER MESSAGE — from the user]\n{ORIGIN}is it open?\n[/OUT-OF-BAND USER MESSAGE]",
        "[Mon 2026-06-01 09:00:00 CEST] is it open?",
        "[System: The active model for this chat has changed to m.]\n\nis it open?",
        "walk there\n\nUser correction/guidance after interrupt: is it open?",
    ]
    db = opened(session("a") + "".join(at(100 * place, "user", text) for place, text in enumerate(stored)))
    assert words(db) == [(None, "is it open?")] * len(stored)
    assert set(column(db, select(Message.author))) == {"person"}
    assert rows(db, queries.search("srv")) == []


@pytest.mark.parametrize(
    "typed", ["[The user sent me this] why?", "[Kim] is away", "[a|1]\nb", "see [Image attached: x]"]
)
def test_a_persons_own_brackets_stay(opened, typed):
    assert words(opened(session("a") + at(0, "user", typed))) == [(None, typed)]


@pytest.mark.parametrize("name", ["", "[Kim] "])
def test_what_platforms_and_editors_add_is_no_part_of_the_words(opened, name):
    stored = [
        "[Mentioned: Lee (open_id=ou_7), @all]\n\nis it open?",
        "[Voice transcription provided by Weixin]\nis it open?",
        "[Quoted message]:\nthe gate\nby the mill\n\nis it open?",
        "[Quoted message]: (image)\n\nis it open?",
        "is it open?\n\n[The user attempted to send a photo but it could not be downloaded.]",
        "is it open?\n\n[Observed Telegram attachment could not be read, not cached.]",
        "is it open?\n\n[Slack Block Kit payload for this message]\n```json\n[]\n```",
        "is it open?\n[Attached image: a.png]\nURI: file:///srv/a.png\n[screenshot]",
        "[Attached image: a.png]\n[screenshot]\nis it open?",
        "[Attached file: a.zip]\nURI: file:///srv/a.zip\n\n[Binary file omitted: 9 bytes, mime=unknown]\nis it open?",
    ]
    said = "".join(at(100 * place, "user", name + text) for place, text in enumerate(stored))
    assert words(opened(session("a", **(THREAD if name else {})) + said)) == [
        (name[1:-2] or None, "is it open?")
    ] * len(stored)


def test_a_location_is_given_without_hermes_instruction(opened):
    pin = "[The user shared a location pin.]\nlatitude: 1\nlongitude: 2\nAsk what they'd like to find nearby."
    assert words(opened(session("a") + at(0, "user", pin))) == [(None, "latitude: 1\nlongitude: 2")]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        (f"{PHOTO}\n\n[Kim] and this", '"is it open?"\n\nand this'),
        (f"{PHOTO}\n\n{PHOTO}\n\n[Kim] ", '"is it open?"'),
        ("[Recent channel messages]\n[Lee] hello\n\n[New message]\n[Kim] ", '"is it open?"'),
        ('[voice message could not be transcribed]\n\n"or shut?"\n\n[Kim] ', '"is it open?"\n\n"or shut?"'),
    ],
)
def test_a_transcript_stays_and_the_notes_behind_it_go(opened, after, expected):
    assert words(opened(session("a", **THREAD) + at(0, "user", f'"is it open?"\n\n{after}'))) == [("Kim", expected)]


@pytest.mark.parametrize(
    "typed",
    [
        '"a quote"\n\n[System: its source]',
        "[Attached image: none] so guess",
        "why?\n[Attached file: a.py]\nURI: file:///a.py\n\n[1, 2]\nand this?",
    ],
)
def test_words_that_only_resemble_a_note_stay(opened, typed):
    db = opened(session("a") + at(0, "user", typed))
    assert (words(db), column(db, select(Message.author))) == ([(None, typed)], ["person"])


def test_a_command_that_hermes_expands_is_given_as_typed(opened):
    learn = "[/learn] The user wants you to learn.\n\nTHE REQUEST:\nknots\n\nThe request is open-ended and may mix"
    plan = "[/plan — plan mode]\n\nRules.\n\nTask to plan:\na shed\n\nWrite the plan for an implementer"
    assert words(opened(session("a") + at(0, "user", learn) + at(9, "user", plan))) == [
        (None, "/learn knots"),
        (None, "/plan a shed"),
    ]


def test_attachments_without_words_are_each_a_persons_request(opened):
    db = opened(session("a") + at(0, "user", PHOTO) + at(0.5, "user", FILE) + at(9, "assistant", "A gate, a map."))
    assert words(db)[:2] == [(None, ""), (None, "")]
    assert rows(db, select(Turn.message_id, Turn.author)) == [(1, "person"), (2, "person")]


def test_white_space_does_not_hide_a_notice(opened):
    db = opened(
        session("a") + at(0, "user", "\n  [ASYNC DELEGATION COMPLETE — d1]") + at(9, "user", "\tCronjob Response:")
    )
    assert column(db, select(Message.author)) == ["hermes", "hermes"]


def test_a_shared_thread_names_its_senders_and_keeps_the_forms_behind_the_name(opened):
    stored = {
        "[Kim] [draft] hello": ("Kim", "[draft] hello"),
        "[[ops] Lee | Slack user <@U2>] hello": ("[ops] Lee", "hello"),
        f'[Replying to: "hello"]\n\n{PHOTO}\n\n[Kim] this': ("Kim", "this"),
        "[Recent channel messages]\n[Lee] hm\n\n[New message]\n[Kim] well?": ("Kim", "well?"),
        '"said aloud"\n\n[Lee] ': ("Lee", '"said aloud"'),
        f"[Lee] {SKILL}": ("Lee", "/maps"),
        "[Kim] [ASYNC DELEGATION COMPLETE — d1]": ("Kim", "[ASYNC DELEGATION COMPLETE — d1]"),
    }
    db = opened(session("a", **THREAD) + "".join(at(100 * place, "user", text) for place, text in enumerate(stored)))
    assert words(db) == list(stored.values())
    assert ids_where(db, Message.author == "hermes") == [7]


@pytest.mark.parametrize(
    ("cells", "sender"),
    [
        pytest.param(THREAD, "Kim", id="thread"),
        pytest.param({"session_key": "agent:main:matrix:group:!r:host", "chat_id": "!r:host"}, "Kim", id="group"),
        pytest.param({"session_key": "agent:main:slack:group:c1:t1", "user_id": "u1"}, "Kim", id="key-alone"),
        pytest.param(THREAD | {"session_key": "agent:main:slack:group:c1:t1:u1"}, None, id="thread-for-one"),
        pytest.param(
            {"session_key": "agent:main:signal:group:g:alias", "chat_id": "g", "user_id": "u"}, None, id="alias"
        ),
        pytest.param(THREAD | {"session_key": "agent:main:slack:dm:c1:t1"}, None, id="direct"),
        pytest.param({"source": "telegram"}, None, id="no-key"),
    ],
)
def test_the_key_says_whether_a_session_and_its_continuation_are_shared(opened, cells, sender):
    chats = session("a", end_reason="compression", **cells) + session("b", parent_session_id="a")
    chats += session("helper", source="subagent", parent_session_id="a")
    db = opened(chats + "".join(at(9 * n, "user", f"[Kim] {n}", chat) for n, chat in enumerate(("a", "b", "helper"))))
    assert [name for name, _ in words(db)] == [sender, sender, None]


def test_an_observed_group_names_its_senders_with_their_ids(opened):
    db = opened(session("a", source="telegram") + at(0, "user", "[Kim|71]\nrain again", observed=1))
    assert words(db) == [("Kim", "rain again")]


def test_two_people_who_say_the_same_at_once_are_two_messages(opened):
    db = opened(session("a", **THREAD) + at(0, "user", "[Kim] yes") + at(0, "user", "[Lee] yes"))
    assert history_ids(db) == [1, 2]


def test_joined_requests_of_a_shared_thread_are_a_copy(opened):
    asked = at(0, "user", "[Kim] one") + at(30, "user", "[Lee] two") + at(40, "assistant", "both")
    assert history_ids(opened(session("a", **THREAD) + asked + at(0, "user", "[Kim] one\n\n[Lee] two"))) == [1, 2, 3]


def test_a_delivery_that_the_model_answers_has_a_request_joined_to_it(opened):
    delivery = "[Cron delivery: tides]\nHigh at six.\n\nLow at noon."
    joined = at(0, "user", f"{delivery}\n\nand tomorrow?") + at(9, "assistant", "Seven.", finish_reason="stop")
    db = opened(session("a") + joined + at(50, "user", delivery) + at(90, "assistant", "Sent from a script."))
    assert [text for _, text in words(db)][::2] == ["and tomorrow?", delivery]
    assert column(db, select(Message.author).order_by(Message.id)) == ["person", "model", "hermes", "hermes"]
    assert rows(db, select(Turn.message_id, Turn.reply_message_id)) == [(1, 2)]


@pytest.mark.parametrize("content", ["", None])
def test_a_reply_can_be_in_the_responses_items_alone(opened, content):
    def item(phase, text):
        return {
            "type": "message",
            "role": "assistant",
            "phase": phase,
            "content": [{"type": "output_text", "text": text}],
        }

    items = json.dumps([item("commentary", "Looking."), item("final_answer", "By bus.")])
    replies = at(5, "assistant", content, codex_message_items=items) + talk("a", "u:again", 20)
    db = opened(session("a") + talk("a", "u:how", 0) + replies + at(25, "assistant", "Bus.", codex_message_items=items))
    assert [text for _, text in words(db)] == ["how", "By bus.", "again", "Bus."]
    assert column(db, select(Turn.reply_message_id)) == [2, 4]
    assert column(db, queries.search("by").with_only_columns(Message.id)) == [2]


@pytest.mark.slow
def test_text_in_a_warehouse_does_not_lose_a_second_bracket_as_a_sender(opened, tmp_path):
    db = opened(session("a", **THREAD) + at(0, "user", "[Kim] [draft] hello"), 31)
    url = f"sqlite:///{tmp_path / 'warehouse.db'}"
    warehouse.sync(db, url, origin="here", content=True)
    with hermes_orm.open(warehouse=url) as stored:
        assert words(stored) == [("Kim", "[draft] hello")]


def test_a_message_that_a_program_makes_has_its_text():
    assert Message(role="user", content="[draft] hello").text == "[draft] hello"
