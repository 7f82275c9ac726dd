"""The obvious ways to make a test database through the models work, or name testing.Builder."""

import pytest
from sqlalchemy import NullPool, create_engine, select
from sqlalchemy.orm import Session

import hermes_orm
from hermes_orm import Base, HermesError, HermesSession, Message, ToolCall, Turn, Usage, queries, testing

from ..support import JUNE_1, column

NAMES_THE_BUILDER = r"hermes_orm\.testing\.Builder"


@pytest.fixture(params=["create_all", "empty_database"])
def filled(request, tmp_path):
    """A session on a plain engine, through which a chat of two messages has been added."""
    engine = create_engine(f"sqlite:///{tmp_path}/state.db", poolclass=NullPool)
    if request.param == "create_all":
        Base.metadata.create_all(engine)
    else:
        testing.empty_database(tmp_path / "state.db", 33)
    with Session(engine) as orm:
        said = [Message(role="user", content=word, timestamp=JUNE_1 + 9 * n) for n, word in enumerate("ab")]
        orm.add(HermesSession(id="chat", source="cli", started_at=JUNE_1, messages=said))
        orm.commit()
        yield orm


def test_stored_columns_are_written_and_read(filled, tmp_path):
    assert [(row.id, row.content) for row in filled.get(HermesSession, "chat").messages] == [(1, "a"), (2, "b")]
    with hermes_orm.open(tmp_path) as db:
        assert column(db, queries.history().with_only_columns(Message.text)) == ["a", "b"]


def test_what_only_our_engine_can_answer_names_the_way(filled):
    for statement in (queries.usage_by(), select(Turn), select(HermesSession.cost_usd), select(HermesSession.started)):
        with pytest.raises(HermesError, match=rf"hermes_orm\.open\(path\).*{NAMES_THE_BUILDER}"):
            filled.execute(statement)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: HermesSession(id="a", cost_usd=1), "HermesSession.cost_usd is worked out"),
        (lambda: Message(text="a"), "Message.text is worked out"),
        (lambda: HermesSession(source="cli"), "needs id and started_at"),
        (lambda: Usage(session_id="chat"), "Usage is worked out"),
        (lambda: ToolCall(session_id="chat"), "ToolCall is worked out"),
    ],
    ids=range(5),
)
@pytest.mark.slow
def test_what_cannot_be_added_names_the_builder(filled, make, cause):
    def add():
        filled.add(make())
        filled.flush()

    with pytest.raises(HermesError, match=f"{cause}.*{NAMES_THE_BUILDER}"):
        add()
