"""Every answer that the corpus knows, from Hermes' own readers or from what its writer did."""

from collections import Counter, defaultdict

import pytest
from sqlalchemy import func, inspect, select
from sqlalchemy.orm import undefer

import hermes_orm
from hermes_orm import Base, HermesSession, Message, ToolCall, Usage, queries

MODELS = sorted((mapper.class_ for mapper in Base.registry.mappers), key=lambda model: model.__name__)


@pytest.fixture
def db(corpus):
    with hermes_orm.open(corpus.path) as database:
        yield database


def test_counts_version_and_prompts_are_those_of_hermes(corpus, db, orm):
    hermes = corpus.expected["hermes"]
    assert db.version == hermes["schema_version"]
    for name, table in Base.metadata.tables.items():
        assert orm.scalar(select(func.count()).select_from(table)) == hermes["row_counts"].get(name, 0)
    prompts = {key: found["system_prompt"] for key, found in hermes["sessions"].items()}
    assert {chat.id: chat.prompt for chat in db.sessions()} == prompts
    assert (db.strays(), db.orphans()) == ([], [])


def test_active_messages_decode_as_in_hermes(corpus, db):
    for key, found in corpus.expected["hermes"]["sessions"].items():
        rows = {row.id: row for row in db.messages(key) if row.active != 0}
        assert sorted(rows) == sorted(theirs["id"] for theirs in found["messages"])
        for theirs in found["messages"]:
            ours = rows[theirs["id"]]
            assert (ours.parts if isinstance(theirs["content"], list) else ours.text) == theirs["content"]
            assert ours.calls == (theirs["tool_calls"] or [])


def test_every_column_attribute_and_relationship_can_be_read(orm):
    for model in MODELS:
        mapper = inspect(model)
        rows = orm.scalars(select(model).options(undefer("*"))).all()
        for name in set(mapper.all_orm_descriptors.keys()) - set(mapper.relationships.keys()):
            in_sql = Counter(map(repr, orm.scalars(select(getattr(model, name)))))
            assert in_sql == Counter(repr(getattr(row, name)) for row in rows), name
        for link in mapper.relationships:
            loaded = [getattr(row, link.key) for row in rows]
            has = link.class_attribute.any() if link.uselist else link.class_attribute.has()
            assert orm.scalar(select(func.count()).select_from(model).where(has)) == sum(map(bool, loaded)), link


def test_totals(corpus, oracle, orm):
    total = orm.execute(queries.usage_by()).one()._asdict()
    days = orm.execute(queries.usage_by("day")).all()
    for name, expected in oracle.expected_usage(corpus.expected).items():
        if expected is not None:
            assert (total[name] or 0) == pytest.approx(expected, abs=1e-6)
            assert sum(getattr(day, name) or 0 for day in days) == pytest.approx(expected, abs=1e-6)
    listed = orm.execute(queries.conversations()).all()
    assert sum(row.total_tokens for row in listed) == total["total_tokens"]


def test_spend_by_model(corpus, oracle, orm):
    found = defaultdict(dict)
    for row in orm.execute(queries.usage_by(Usage.session_id, "model")):
        found[row.session_id][row.model] = row
    for key, models in oracle.expected_usage_by_model(corpus.expected).items():
        assert found[key].keys() == models.keys()
        for model, figures in models.items():
            assert {name: getattr(found[key][model], name) or 0 for name in figures} == pytest.approx(figures, abs=1e-6)


def test_tool_calls(corpus, oracle, orm):
    assert {row.name: row.calls for row in orm.execute(queries.tool_stats())} == oracle.expected_tool_calls(
        corpus.expected
    )
    found = defaultdict(Counter)
    for conversation, name in orm.execute(select(HermesSession.conversation_id, ToolCall.name).join(ToolCall.session)):
        found[conversation][name] += 1
    expected = oracle.expected_tool_calls_by_conversation(corpus.expected)
    assert {key: found[key] for key in expected} == expected


def test_copies(corpus, oracle, orm):
    assert set(orm.scalars(select(Message.id).where(Message.is_copy))) == oracle.expected_copies(corpus.expected)


@pytest.mark.parametrize(
    ("attribute", "answer"),
    [
        ("lineage_kind", "expected_kinds"),
        ("conversation_id", "expected_conversations"),
        ("task_root_id", "expected_roots"),
    ],
)
def test_lineage(corpus, oracle, orm, attribute, answer):
    found = dict(orm.execute(select(HermesSession.id, getattr(HermesSession, attribute))).all())
    expected = getattr(oracle, answer)(corpus.expected)
    assert {key: found[key] for key in expected} == expected


def test_match_finds_what_hermes_finds_less_the_copies_and_summaries(corpus, db, orm):
    history = set(orm.scalars(queries.history().with_only_columns(Message.id)))
    for query in ("lighthouse", '"tide table"', "migrat*", "sourdough OR marmalade", "zeppelin", "quokka"):
        theirs = corpus.expected["hermes"]["search_messages"][query]
        assert {row.id for row in orm.scalars(db.match(query))} == history.intersection(theirs)
