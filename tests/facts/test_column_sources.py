"""Takes each column away in turn, and holds the check, and facts/column_sources.py, to what really changes."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from sqlalchemy import event, text

import hermes_orm
from hermes_orm import Base, ErrNotHermes, check_drift
from hermes_orm.engine.dialect import store_of
from hermes_orm.facts.column_sources import ROWS, sources
from hermes_orm.facts.groups import GROUPS
from hermes_orm.models import fact_tables
from hermes_orm.models.base import NEWEST_VERSION, added
from hermes_orm.schema.identify import IDENTIFYING
from hermes_orm.schema.relevance import reassess
from hermes_orm.statements.needs import needs_of, read_statements

from ..support import cli
from . import varied

COLUMNS = [(name, column.name) for name, table in Base.metadata.tables.items() for column in table.columns]
FACTS = [(name, column) for name, table in fact_tables.metadata.tables.items() for column in [*table.c.keys(), ROWS]]
EVEN_IF_LOST = {"hermes_reads_lost_columns": True}  # Otherwise the engine refuses, and no answer can be compared.
PRICES = [{"model": "local", "input": 1, "output": 2}]
# These are read as the rowid, for the key of a family, and with every family, whether a fact rests on them or not.
READ_IN_PASSING = {("messages", "id"), ("messages", "tool_name"), ("sessions", "last_activity_at")}


def listed_for(table, column):
    return {(source.table, source.column) for source in sources(table, column) | sources(table, ROWS)}


def test_the_columns_listed_are_those_that_the_rules_read(build, monkeypatch):
    path, connect, read = build(varied.ROWS, NEWEST_VERSION), sqlite3.connect, set()

    def note(action, table, column, *_context):
        if action == sqlite3.SQLITE_READ:
            read.add((table, column))
        return sqlite3.SQLITE_OK

    def watched(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_authorizer(note)
        return connection

    with hermes_orm.open(path) as db:
        monkeypatch.setattr(sqlite3, "connect", watched)
        for group in GROUPS:  # Each comes after those that it needs.
            read.clear()
            store_of(db.engine).snapshot.fill(group)
            through_facts = (sources(*fact) for fact in read & set(FACTS) if fact[1] != ROWS)
            stored = read & set(COLUMNS) | {(s.table, s.column) for found in through_facts for s in found}
            own = (fact for fact in FACTS if fact_tables.metadata.tables[fact[0]].info["group"] == group)
            unlisted = stored - set().union(*(listed_for(*fact) for fact in own)) - READ_IN_PASSING
            assert stored
            assert not unlisted, (
                f"Filling {group} reads these. In facts/column_sources.py, add each to what it can change."
            )


def facts_of(db):
    found = {}
    with db.engine.connect().execution_options(**EVEN_IF_LOST) as connection:
        for name, table in fact_tables.metadata.tables.items():
            rows = connection.exec_driver_sql(f"SELECT {', '.join(table.c.keys())} FROM {name}").all()
            found |= {(name, column): Counter(row[n] for row in rows) for n, column in enumerate(table.c.keys())}
            found[name, ROWS] = len(rows)
    return found


def as_sent(db):
    """Each statement as SQLite gets it. Compiling them all again for each column would take minutes."""
    sent, found = [], {}
    with db.engine.connect() as connection:
        event.listen(connection, "before_cursor_execute", lambda _c, _cursor, *call: sent.append(call[:2]))
        for name, statement in varied.STATEMENTS.items():
            connection.execute(text(statement) if isinstance(statement, str) else statement).close()
            found[name] = sent[-1]
    return found


def answers_of(db, statements):
    with db.engine.connect().execution_options(**EVEN_IF_LOST) as connection:
        return {name: Counter(map(tuple, connection.exec_driver_sql(*sent))) for name, sent in statements.items()}


def without(source, target, table, column, *, renamed):
    shutil.copyfile(source, target)
    with closing(sqlite3.connect(target, isolation_level=None)) as connection:
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=OFF")
        # A rename does for a column that SQLite will not drop, such as a key.
        for change in [f"DROP {column}"] * (not renamed) + [f"RENAME {column} TO {column}_2"]:
            try:
                connection.execute(f"ALTER TABLE {table} {change}")
                return target
            except sqlite3.OperationalError:
                continue
    pytest.fail(f"{table}.{column} cannot be taken away")


def differing(before, after):
    return {name for name in before if before[name] != after[name]}


def take_each_column_away(path, folder):
    """Return the pairs of a column and a statement whose answer changed, and those that the check calls breaking."""
    baseline = folder / "baseline.json"
    baseline.write_text(cli("schema", "--json", "--db", path).stdout)
    with hermes_orm.open(path, prices=PRICES) as db, db.engine.connect() as connection:
        shape, statements = store_of(db.engine).snapshot.shape, as_sent(db)
        facts, answers = facts_of(db), answers_of(db, statements)
        needs = needs_of(connection, read_statements(varied.STATEMENTS), shape, None)
    assert [use.label for use in needs if use.failure] == []

    changed, breaking, unlisted = set(), set(), []
    for number, (table, column) in enumerate(COLUMNS):
        if table not in shape.tables or column not in shape.tables[table].columns:
            continue
        altered = without(path, folder / "altered.db", table, column, renamed=number % 2)
        if column in IDENTIFYING.get(table, ()):
            with pytest.raises(ErrNotHermes):
                check_drift(altered, statements=["SELECT 1"])
            continue
        with hermes_orm.open(altered, prices=PRICES, verify=False) as db:
            moved = differing(facts, facts_of(db))
            unlisted += [f"{table}.{column} to {fact}" for fact in moved if (table, column) not in listed_for(*fact)]
            wrong = differing(answers, answers_of(db, statements))
            report, unaided = check_drift(db, baseline), check_drift(db)
            if wrong:  # One goes through the whole check. The others need not be prepared again.
                assert not check_drift(db, baseline, statements=[varied.STATEMENTS[min(wrong)]]).ok, (column, wrong)
        changed |= {(table, column, name) for name in wrong}
        breaking |= {(table, column, use.label) for use in needs if not reassess(report, [use], has_baseline=True).ok}
        if added(Base.metadata.tables[table].c[column]).version < shape.version:  # Then it needs no baseline.
            assert [u.label for u in needs if u.label in wrong and reassess(unaided, [u], has_baseline=False).ok] == []
    assert sorted(unlisted) == [], "Losing these columns changed these facts. Add them in facts/column_sources.py."
    return changed, breaking


@pytest.mark.slow
def test_a_lost_column_is_breaking_whenever_an_answer_changes_and_seldom_otherwise(build, tmp_path):
    changed, breaking = take_each_column_away(build(varied.ROWS, NEWEST_VERSION), tmp_path)
    assert sorted(changed - breaking) == []
    harmless = len(COLUMNS) * len(varied.STATEMENTS) - len(changed)
    untried = set(COLUMNS) - {(table, column) for table, column, _ in changed}
    assert untried == {(table, column) for table, columns in IDENTIFYING.items() for column in columns}
    assert len(breaking - changed) < harmless / 10
