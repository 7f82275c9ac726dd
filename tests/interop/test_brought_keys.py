"""A brought key matches the right person, or the statement is refused."""

import io
from decimal import Decimal

import pandas
import polars
import pytest
from sqlalchemy import BigInteger, Integer, NullPool, Text, cast, create_engine, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from hermes_orm import HermesError, HermesSession

from ..support import column, rows, session

pytestmark = pytest.mark.filterwarnings("ignore:SELECT statement has a cartesian product")

S = HermesSession
LARGE = 1100000000000000001


def users(*ids):
    return "".join(session(id, user_id=id) for id in ids)


def ways_to_match(table, name, key):
    own = table.c[name]
    return [
        own == key,
        key == own,
        key.is_not_distinct_from(own),
        ~(key != own),
        key.in_(select(own)),
        own.in_(select(key).correlate(S)),
        select(own).subquery().c[name] == key,
        table.alias().c[name] == key,
        cast(own, BigInteger) == key,
    ]


def matched(db, condition):
    return column(db, select(S.id).where(condition).order_by(S.id))


@pytest.mark.parametrize("seven", [7, 7.0, Decimal(7)], ids=repr)
def test_a_number_matches_only_the_text_that_spells_it(opened, seven):
    db = opened("".join(session(id, chat_id=id) for id in ("7", "007", "+7", "7.0", "7e0", " 7", "7x")) + session("-"))
    chats = db.bring([{"chat": seven}, {"chat": 0}])
    for condition in (*ways_to_match(chats, "chat", S.chat_id), func.lower(S.chat_id) == chats.c.chat):
        assert matched(db, condition) == ["7"]
    assert matched(db, S.chat_id.not_in(select(chats.c.chat))) == [" 7", "+7", "007", "7.0", "7e0", "7x"]


@pytest.mark.parametrize("stored", [("7", "007"), ("007",), ("+7",)])
@pytest.mark.slow
def test_a_number_that_a_users_id_spells_otherwise_is_refused(opened, stored):
    db = opened(users(*stored))
    file = f"who,seats\n{stored[-1]},3\n"
    teams = db.bring(pandas.read_csv(io.StringIO(file)))
    for condition in ways_to_match(teams, "who", S.owner_id):
        with pytest.raises(HermesError, match=r"one person or two.* dtype=\{'who': str\}"):
            matched(db, condition)
    assert matched(db, cast(teams.c.who, Text) == S.owner_id) == [id for id in stored if id == "7"]
    as_text = db.bring(pandas.read_csv(io.StringIO(file), dtype={"who": str}))
    assert matched(db, as_text.c.who == S.owner_id) == [stored[-1]]


@pytest.mark.parametrize(
    "source",
    [
        pandas.DataFrame({"who": [LARGE, None]}),
        [{"who": LARGE}, {"who": float("nan")}],
        [{"who": Decimal(LARGE)}],
        [{"who": 2**64 + 1}],
        pandas.DataFrame({"who": [123456789]}, dtype="float32"),
        polars.DataFrame({"who": [123456789]}, schema={"who": polars.Float32}),
    ],
    ids=range(6),
)
@pytest.mark.slow
def test_rounded_ids_are_refused_under_any_name(opened, source):
    db = opened(users(str(LARGE), str(LARGE - 1)))
    teams = db.bring(source)
    casts = (cast(teams.c.who, Text) == S.owner_id, teams.c.who == cast(S.owner_id, Integer))
    for condition in (*ways_to_match(teams, "who", S.owner_id), *casts):
        with pytest.raises(HermesError, match="'who' are floats too large to be exact"):
            matched(db, condition)


def test_large_integers_are_exact(opened):
    db = opened(users(str(LARGE), str(LARGE - 1), f"-{LARGE}"))
    for condition in ways_to_match(db.bring([{"who": LARGE}]), "who", S.owner_id):
        assert matched(db, condition) == [str(LARGE)]


def test_fractions_are_no_ids(opened):
    db = opened(users("1.1", "1.10"))
    with pytest.raises(HermesError, match="'who' have fractions"):
        matched(db, db.bring([{"who": 1.1}]).c.who == S.owner_id)


def test_amounts_of_any_size_are_still_numbers(opened):
    db = opened(session("a", user_id="007", input_tokens=7))
    own = db.bring([{"flops": 3e20, "seats": 7, "rate": 3.5}]).c
    conditions = (own.flops > S.input_tokens, own.flops == 3e20, own.flops.is_not(None), own.seats == S.input_tokens)
    conditions += (
        own.rate == func.abs(S.input_tokens / 2),
        own.seats == func.round(S.input_tokens),
        own.seats.in_([7]),
    )
    assert rows(db, select(S.id, own.flops).where(*conditions)) == [("a", 3e20)]


def test_the_key_of_a_mapped_class_is_held_to_the_same(opened, tmp_path):
    class Own(DeclarativeBase):
        pass

    class Team(Own):
        __tablename__ = "teams"
        number: Mapped[int] = mapped_column(primary_key=True)

    engine = create_engine(f"sqlite:///{tmp_path}/teams.db", poolclass=NullPool)
    Own.metadata.create_all(engine)
    with Session(engine) as own, own.begin():
        own.add(Team(number=7))
    db = opened(session("7", chat_id="7") + session("007", chat_id="007"))
    assert matched(db, db.bring(Team, engine).number == S.chat_id) == ["7"]
    db = opened(users("7", "007"))
    with pytest.raises(HermesError, match="one person or two"):
        matched(db, S.owner_id == db.bring(Team, engine).number)
