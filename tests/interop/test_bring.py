"""Outside data, joined with Hermes' in one statement."""

import enum
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy
import pandas
import polars
import pytest
from sqlalchemy import (
    CHAR,
    JSON,
    DateTime,
    MetaData,
    NullPool,
    Numeric,
    Table,
    create_engine,
    delete,
    func,
    select,
    text,
)
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from hermes_orm import ErrReadOnly, HermesError, HermesSession, Message, Usage

from ..support import column, rows, session

S = HermesSession
TOKEN = uuid.UUID("12345678-1234-5678-1234-567812345abc")
BERLIN = timezone(timedelta(hours=2))


class Plan(enum.Enum):
    FREE = "f"
    PAID = "p"


class Own(DeclarativeBase):
    pass


class Customer(Own):
    __tablename__ = "customers"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column("Full Name", index=True)
    token: Mapped[uuid.UUID | None]
    plan: Mapped[Plan | None]
    active: Mapped[bool | None]
    joined: Mapped[datetime | None] = mapped_column(DateTime(timezone=True))
    visited: Mapped[datetime | None]
    budget: Mapped[Decimal | None] = mapped_column(Numeric(30, 4))
    tags: Mapped[dict | None] = mapped_column(JSON)


ACME = {
    "id": 7,
    "name": "Acme",
    "token": TOKEN,
    "plan": Plan.PAID,
    "active": True,
    "joined": datetime(2026, 6, 1, 12, 0, 30, tzinfo=BERLIN),  # Between the starts of "chat" and "helper".
    "visited": datetime(2026, 6, 1, 12, 0, 30),
    "budget": Decimal("12345678901234567890.1234"),
    "tags": {"tier": [1, "é"]},
}


@pytest.fixture
def crm(postgres):
    engine = create_engine(postgres, poolclass=NullPool)
    Own.metadata.create_all(engine)
    with Session(engine) as own:
        own.add_all([Customer(**ACME), Customer(id=8, name="Globex")])
        own.commit()
    return engine


@pytest.mark.parametrize("version", [6, 33])
@pytest.mark.slow
def test_cost_by_customer_from_postgresql(opened, crm, version):
    db = opened(
        session("a", user_id="7", estimated_cost_usd=1.0)
        + session("child", parent_session_id="a", estimated_cost_usd=0.5)
        + session("b", user_id="8", estimated_cost_usd=4.0)
        + session("c", user_id="7x", estimated_cost_usd=8.0),
        version,
    )
    customer = db.bring(Customer, crm)
    cost = select(customer.name, func.sum(Usage.cost_usd)).select_from(S).join(S.usage)
    cost = cost.join(customer, customer.id == S.owner_id).group_by(customer.name)
    assert rows(db, cost) == [("Acme", 1.5), ("Globex", 4.0)]


def test_a_mapped_class_keeps_its_types(db, orm, crm):
    customer = db.bring(Customer, crm)
    acme, globex = orm.scalars(select(customer).order_by(customer.id))
    assert {name: getattr(acme, name) for name in ACME} == ACME
    assert {getattr(globex, name) for name in list(ACME)[2:]} == {None}
    conditions = (customer.plan == Plan.PAID, customer.token == TOKEN, customer.active, customer.budget > Decimal(5))
    assert orm.scalars(select(customer.name).where(*conditions, customer.tags["tier"][0].as_integer() == 1)).all() == [
        "Acme"
    ]


@pytest.mark.parametrize("how", ["engine", "connection", "session"])
@pytest.mark.slow
def test_a_table_or_a_select_comes_through_any_bind(db, crm, how):
    with crm.connect() as connection, Session(crm) as own:
        bind = {"engine": crm, "connection": connection, "session": own}[how]
        whole = db.bring(Customer.__table__, bind)
        some = db.bring(select(Customer.id, func.upper(Customer.name).label("loud")).where(Customer.id > 7), bind)
        none = db.bring(select(Customer.joined, Customer.budget).where(Customer.id < 0), bind)
    assert rows(db, select(whole.c["Full Name"], some.c.loud).join(some, some.c.id == whole.c.id)) == [
        ("Globex", "GLOBEX")
    ]
    assert rows(db, select(none).where(none.c.joined > date(2026, 1, 1))) == []


@pytest.mark.parametrize("started", [S.started, S.started_at], ids=["derived", "raw"])
@pytest.mark.parametrize("entity", [True, False], ids=["class", "table"])
@pytest.mark.slow
def test_foreign_times_compare_rightly(db, crm, local_zone, started, entity):
    local_zone("Europe/Berlin")
    theirs = db.bring(Customer, crm) if entity else db.bring(Customer.__table__, crm).c
    for moment in (theirs.joined, theirs.visited):
        assert column(db, select(S.id).where(theirs.id == 7, started < moment)) == ["chat"]
        assert column(db, select(S.id).where(moment > started)) == ["chat"]
        assert column(db, select(S.id).where(started.between(moment, moment + timedelta(hours=1)))) == ["helper"]
        assert column(db, select(Message.id).where(Message.sent == moment)) == [3]


def test_a_foreign_date_is_a_whole_day(db):
    days = db.bring([{"day": date(2026, 6, 1), "text": "2026-06-01T12:00:30+02:00"}])
    for started in (S.started, S.started_at):
        assert column(db, select(S.id).where(started == days.c.day).order_by(S.id)) == ["chat", "helper"]
        assert column(db, select(S.id).where(started < days.c.text)) == ["chat"]


@pytest.mark.parametrize("key", [S.user_id, S.owner_id], ids=["user_id", "owner_id"])
@pytest.mark.parametrize(
    ("stored", "theirs"),
    [("7", 7), ("7", 7.0), ("7", Decimal(7)), (str(TOKEN), TOKEN), (TOKEN.hex, TOKEN), (str(TOKEN).upper(), TOKEN)],
)
def test_an_integer_or_uuid_id_matches_hermes_text(opened, key, stored, theirs):
    db = opened(session("a", user_id=stored) + session("b", user_id="other") + session("c"))
    users = db.bring([{"id": theirs}])
    for condition in (users.c.id == key, key == users.c.id, key.in_(select(users.c.id))):
        assert column(db, select(S.id).where(condition)) == ["a"]
    assert column(db, select(users.c.id).where(users.c.id.in_(select(key)))) == [theirs]


def test_a_join_on_a_brought_key_uses_an_index(db):
    users = db.bring({"name": str(n), "user_id": n} for n in range(5000))
    joined = select(S.id, users.c.name).outerjoin(users, users.c.user_id == S.owner_id).compile(db.engine)
    assert "USING INDEX brought_data by user_id" in str(rows(db, text(f"EXPLAIN QUERY PLAN {joined}")))


@pytest.mark.parametrize(
    "value",
    [
        True,
        2**70,
        1.5,
        Decimal("0.10"),
        "a\0b",
        b"\xff",
        date(2026, 6, 1),
        time(12, 30),
        timedelta(minutes=2),
        datetime(2026, 6, 1, 1, 2, 3, 4),
        datetime(2026, 6, 1, tzinfo=BERLIN),
        TOKEN,
        Plan.FREE,
        {"a": [None]},
    ],
    ids=repr,
)
@pytest.mark.slow
def test_values_in_mappings_come_back_as_they_were(db, value):
    table = db.bring([{"n": 1}, {"n": 2, "the value": value}])
    assert rows(db, select(table).order_by(table.c.n)) == [(1, None), (2, value)]


def test_a_column_is_typed_by_all_its_values(db):
    late = db.bring([*({"a": None, "b": 1, "c": 1} for _ in range(3000)), {"a": 5, "b": 0.5, "c": "x\ud800", "d": 1}])
    assert rows(db, select(late).where(late.c.a == 5)) == [(5, 0.5, "x\ufffd", 1)]
    assert rows(db, select(func.sum(late.c.b), func.min(late.c.c), func.count(late.c.d))) == [(3000.5, "1", 1)]


def test_decimals_can_be_calculated_with(db):
    money = db.bring([{"amount": Decimal("0.10")}, {"amount": Decimal("0.20")}])
    assert column(db, select(func.sum(money.c.amount))) == [Decimal("0.3")]
    assert [str(found) for found in column(db, select(money.alias().c.amount.label("x")))] == ["0.10", "0.20"]
    assert column(db, select(select(money).subquery())) == [Decimal("0.1"), Decimal("0.2")]


@pytest.mark.parametrize("library", [pandas, polars], ids=["pandas", "polars"])
@pytest.mark.slow
def test_frames(db, library):
    moment = datetime(2026, 6, 1, tzinfo=UTC)
    frame = library.DataFrame({"user_id": [7, 8], "budget": [2.5, None], "since": [moment, None], "team": ["a", None]})
    table = db.bring(frame.set_index("user_id") if library is pandas else frame)
    assert rows(db, select(table)) == [(7, 2.5, moment, "a"), (8, None, None, None)]
    assert column(db, select(S.id).join(table, table.c.user_id == S.user_id)) == ["chat"]


def test_numpy_values_become_plain_ones(db):
    table = db.bring([{"n": numpy.int64(3), "t": numpy.datetime64("2026-06-01T00:00:00.000000000"), "o": None}])
    assert rows(db, select(table)) == [(3, datetime(2026, 6, 1), None)]


@pytest.mark.parametrize("name", ["sessions", "messages", "hermes_usage"])
@pytest.mark.slow
def test_a_table_of_the_same_name_shadows_nothing(db, tmp_path, name):
    before = rows(db, text(f"SELECT count(*) FROM {name}"))
    other = create_engine(f"sqlite:///{tmp_path}/other.db", poolclass=NullPool)
    pandas.DataFrame({"id": ["theirs"]}).to_sql(name, other, index=False)
    table = Table(name, MetaData(), autoload_with=other)
    first, second = db.bring(table, other), db.bring(table, other)
    assert rows(db, select(first.c.id, S.id).join(S, S.id == "chat").join(second, second.c.id == first.c.id)) == [
        ("theirs", "chat")
    ]
    assert rows(db, text(f"SELECT count(*) FROM {name}")) == before
    for target in (Message, first):
        with pytest.raises(ErrReadOnly):
            rows(db, delete(target))


def test_old_and_new_connections_see_it_and_it_goes_with_the_copy(db, copies):
    with db.engine.connect() as old, ThreadPoolExecutor(4) as threads:
        old.execute(select(db.bring([{"n": 0}]))).all()
        tables = list(threads.map(db.bring, ([{"n": n}] for n in range(8))))
        assert [old.scalar(select(table)) for table in tables] == list(range(8))
        assert list(threads.map(lambda table: column(db, select(table))[0], tables)) == list(range(8))
    db.close()
    assert copies() == []


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (Customer, "needs an Engine"),
        (Plan, "not a mapped class"),
        ("customers.csv", "cannot read a str"),
        ({"id": [1]}, "cannot read a dict"),
        ([(1, 2)], "met a tuple"),
        ([], "found 0"),
        ([dict.fromkeys(range(901))], "1 to 900 columns"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_cannot_be_brought_is_named(db, source, cause):
    with pytest.raises(HermesError, match=cause):
        db.bring(source)


@pytest.mark.slow
def test_padded_keys_match_and_attributes_keep_their_names(db, postgres):
    engine = create_engine(postgres, poolclass=NullPool)
    Own.metadata.create_all(engine)
    with Session(engine) as own, own.begin():
        own.add(Customer(**ACME))
    brought = db.bring(select(Customer.name, Customer.id.cast(CHAR(8)).label("code")), engine)
    assert rows(db, select(brought.c.name).join(S, S.user_id == brought.c.code)) == [("Acme",)]
    db.bring(Customer, engine)
    with pytest.raises(OperationalError, match="no such table: customers"):
        rows(db, select(Customer.id))


def test_ids_that_pandas_has_rounded_are_refused(db):
    with pytest.raises(HermesError, match="'user_id' are floats too large"):
        db.bring(pandas.DataFrame({"user_id": [1234567890123456789, None]}))
