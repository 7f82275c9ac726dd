"""Every answer that the corpus knows, from Hermes' own readers or from what its writer did."""

from collections import Counter, defaultdict

import pytest
from sqlalchemy import func, inspect, select
from sqlalchemy.orm import undefer

import hermes_orm
from hermes_orm import AsyncDelegation, Base, HermesSession, Message, ToolCall, Usage, queries

MODELS = sorted((mapper.class_ for mapper in Base.registry.mappers), key=lambda model: model.__name__)


@pytest.fixture
def db(corpus):
    with hermes_orm.open(corpus.path) as database:
        yield database


@pytest.fixture
def transcribed(corpus, oracle):
    if not oracle.has_transcript(corpus.expected):
        pytest.skip("This database's writer kept no transcript.")
    return corpus.expected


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
            assert (ours.parts if isinstance(theirs["content"], list) else ours.content) == theirs["content"]
            assert ours.calls == (theirs["tool_calls"] or [])


def test_every_column_and_relationship_can_be_read(orm):
    for model in MODELS:
        rows = orm.scalars(select(model).options(undefer("*"))).all()
        assert len(rows) == orm.scalar(select(func.count()).select_from(model))
        for link in inspect(model).relationships:
            loaded = [getattr(row, link.key) for row in rows]
            has = link.class_attribute.any() if link.uselist else link.class_attribute.has()
            assert orm.scalar(select(func.count()).select_from(model).where(has)) == sum(map(bool, loaded)), link


def test_an_attribute_in_sql_is_what_python_works_out_from_the_stored_columns(orm):
    """Only these have two forms. Those that take other rows have one, which the oracle's answers check."""
    two_forms = {
        HermesSession: ("started", "ended", "duration", "config"),
        Message: ("sent", "text", "is_summary"),
        AsyncDelegation: ("dispatched", "completed", "task", "result"),
        ToolCall: ("args",),
    }
    for model, names in two_forms.items():
        for row, *in_sql in orm.execute(select(model, *(getattr(model, name) for name in names))):
            unattached = model(**{key: value for key, value in vars(row).items() if not key.startswith("_")})
            assert in_sql == [getattr(unattached, name) for name in names]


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
    found = set(orm.scalars(select(Message.id).where(Message.is_copy)))
    assert oracle.copy_errors(corpus.expected, found) == set()
    if corpus.expected["hermes"]["schema_version"] < 26:
        assert found == oracle.expected_copies(corpus.expected)


def test_calls_have_their_full_arguments_results_and_failures(transcribed, oracle, orm):
    calls = orm.scalars(select(ToolCall)).all()
    expected = oracle.expected_calls(transcribed)
    assert sorted(call.call_id for call in calls) == sorted(expected)
    for call in calls:
        ours = {"name": call.name, "undone": call.is_undone, "result": call.result, "failed": call.failed}
        ours["arguments"] = call.arguments if isinstance(expected[call.call_id].get("arguments"), str) else call.args
        assert {name: ours[name] for name in expected[call.call_id]} == expected[call.call_id]


def test_undone_messages(transcribed, oracle, orm):
    found = set(orm.scalars(select(Message.id).where(Message.is_undone)))
    assert oracle.undone_errors(transcribed, found) == (set(), set())


def test_histories_and_requests(transcribed, oracle, orm):
    requests, injected = oracle.expected_requests(transcribed), oracle.injected_texts(transcribed)
    for conversation, expected in oracle.expected_history(transcribed).items():
        found = orm.scalars(queries.history(conversation)).all()
        assert [row.role for row in found] == [role for role, _ in expected]
        texts = [
            text if text is None else oracle.as_typed(row.text) for row, (_, text) in zip(found, expected, strict=True)
        ]
        assert texts == [text for _, text in expected]
        assert [oracle.as_typed(row.text) for row in found if row.author == "person"] == requests[conversation]
        assert {row.text for row in found if row.author == "hermes"} <= injected


def test_search(transcribed, oracle, orm):
    for word in ("lighthouse", "tide", "migrat", "sourdough", "zeppelin", "quokka", "summary", "exit_code"):
        found = sorted(oracle.as_typed(row.text) for row in orm.scalars(queries.search(word)))
        assert found == oracle.expected_hits(transcribed, word)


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
        # Hermes passes over the rows that a compaction retired, and finds their copies or nothing.
        found = {row.id for row in orm.scalars(db.match(query)) if (row.active, row.compacted) != (0, 0)}
        assert found == history.intersection(theirs)
