"""The Alembic history, the models and Hermes' real files agree on what each version has."""

import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from sqlalchemy import create_engine

import hermes_orm
from hermes_orm import Base, HermesError, check_drift, testing
from hermes_orm.models.base import NEWEST_VERSION, added

from ..support import ROOT, cli_json, run_python, schema_sql, session

INI = ROOT / "migrations_reference" / "alembic.ini"
COLUMNS = {(table.name, column.name): added(column) for table in Base.metadata.tables.values() for column in table.c}
SCRIPTS = list(ScriptDirectory.from_config(Config(INI)).walk_revisions())


def config(path):
    return Config(INI, attributes={"database": path})


def shape(path):
    return cli_json("schema", "--db", path)


def test_there_is_one_head_and_one_revision_for_each_version_that_added_a_column():
    assert [script.revision for script in SCRIPTS if script.is_head] == [str(NEWEST_VERSION)]
    assert {int(script.revision) for script in SCRIPTS} == {when.version for when in COLUMNS.values()}


def test_revisions_stand_alone_and_the_unconfirmed_say_so():
    for script in SCRIPTS:
        assert "hermes_orm" not in Path(script.path).read_text()
        assert ("Approximate" in script.longdoc) == (int(script.revision) > 25)


@pytest.mark.slow
def test_each_step_up_and_down_has_the_columns_that_the_models_give_that_version(tmp_path):
    path, shapes = tmp_path / "reference.db", {}
    versions = sorted(int(script.revision) for script in SCRIPTS)
    for version in versions:
        command.upgrade(config(path), str(version))
        shapes[version] = shape(path)
        found = {(name, column) for name, table in shapes[version]["tables"].items() for column in table["columns"]}
        assert found == {key for key, when in COLUMNS.items() if when.version <= version}
        assert {change.severity for change in check_drift(path).changes} <= {"older"}
        assert shapes[version]["schema_version"] == version
    assert check_drift(path).changes == []
    command.check(config(path))
    for version in reversed(versions[:-1]):
        command.downgrade(config(path), str(version))
        assert shape(path) == shapes[version]
    command.downgrade(config(path), "base")
    assert not hermes_orm.probe(path)
    command.upgrade(config(path), "head")
    assert shape(path) == shapes[NEWEST_VERSION]


def test_real_files_have_no_drift_and_the_shape_of_their_revision(corpus, tmp_path):
    report = check_drift(corpus.path)
    assert {change.severity for change in report.changes} == {"older"}
    if len(corpus.expected["played"]["writers"]) == 1:
        real, built = shape(corpus.path), shape(testing.empty_database(tmp_path / "built.db", report.version))
        for (table, name), when in COLUMNS.items():
            between_numbers = when.version == report.version != when.required_from or when.lazy_until
            if between_numbers and name not in real["tables"].get(table, {"columns": ()})["columns"]:
                built["tables"].get(table, {"columns": {}})["columns"].pop(name, None)
        assert real == built


@pytest.mark.slow
def test_the_alembic_command_builds_a_version(tmp_path):
    run_python("-m", "alembic", "-c", INI, "-x", "db=v22.db", "upgrade", "22", cwd=tmp_path, python=sys.executable)
    assert shape(tmp_path / "v22.db")["schema_version"] == 22


@pytest.mark.parametrize("state", ["closed", "open", "text", "ours-until-hermes-opened-it"])
def test_it_refuses_a_database_that_it_did_not_create(tmp_path, state):
    path = tmp_path / "state.db"
    if state == "text":
        path.write_text("Not a database, " * 20)
    elif state in ("closed", "open"):
        close = testing.fixture(path, schema_sql(22) + session("precious"))
    else:
        with closing(sqlite3.connect(testing.empty_database(path, 22))) as hermes:
            hermes.execute("CREATE VIRTUAL TABLE messages_fts USING fts5(content)")
    if state == "closed":
        close()
    before = {file: (os.stat(file).st_mtime_ns, os.stat(file).st_size) for file in tmp_path.iterdir()}
    for action in (command.upgrade, command.stamp):
        with pytest.raises(CommandError, match="left untouched"):
            action(config(path), "head")
    assert {file: (os.stat(file).st_mtime_ns, os.stat(file).st_size) for file in tmp_path.iterdir()} == before
    if state == "open":
        close()


def test_it_refuses_a_foreign_connection_and_offline_scripts(small):
    engine = create_engine(f"sqlite:///{small}")
    with engine.connect() as connection, pytest.raises(CommandError, match="left untouched"):
        command.upgrade(Config(INI, attributes={"connection": connection}), "head")
    engine.dispose()
    with pytest.raises(CommandError, match="--sql"):
        command.upgrade(Config(INI), "head", sql=True)


def test_an_empty_database_can_have_a_version_that_changed_no_column(tmp_path):
    with hermes_orm.open(testing.empty_database(tmp_path / "100%" / "state.db", 24)) as db:
        assert (db.version, db.units(), "system_prompts" in db.reflected.tables) == (24, 0, False)
    with pytest.raises(HermesError, match="no schema version 0"):
        testing.empty_database(tmp_path / "other.db", 0)
