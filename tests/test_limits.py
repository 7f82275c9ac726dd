"""Files at the limits work, and files past them get a clear answer, under a cap on memory."""

import subprocess
import sys

import pytest
from sqlalchemy import select

from hermes_orm import HermesSession, Message, queries

from . import extremes
from .support import ROOT, column, message, rows, session

pytestmark = pytest.mark.slow

EVERYTHING = """
import sys, hermes_orm
from sqlalchemy import inspect, select
from hermes_orm import queries as q
from hermes_orm.cli import main
from tests.extremes import commands

path, folder = sys.argv[1:]
for arguments in commands(folder):
    assert not main([*arguments, "--db", path], standalone_mode=False)
with hermes_orm.open(path) as db, db.orm() as orm:
    for statement in (q.context("chat"), q.message_counts(), q.tool_stats(), q.usage_by("day", "owner_id")):
        orm.execute(statement).all()
    for mapper in hermes_orm.Base.registry.mappers:
        for name in set(mapper.all_orm_descriptors.keys()) - set(mapper.relationships.keys()):
            orm.execute(select(getattr(mapper.class_, name))).all()
"""


def capped(megabytes, *arguments):
    def cap():
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (megabytes * 10**6,) * 2)

    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, cwd=ROOT, preexec_fn=cap, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, timeout=600
    )


@pytest.mark.posix
@pytest.mark.parametrize(("name", "megabytes"), [("huge", 1000), ("deep", 300), ("chain", 300)])
def test_no_query_or_command_crashes_or_hangs(build, tmp_path, name, megabytes):
    done = capped(megabytes, "-c", EVERYTHING, build(extremes.SCRIPTS[name]()), tmp_path)
    assert done.returncode == 0, done.stderr.decode()


def test_a_chain_of_10000_is_one_conversation_with_each_message_once(opened):
    ((key, title, *_, messages, tokens, _, _, _),) = rows(opened(extremes.chain()), queries.conversations())
    assert (key, title, messages, tokens) == ("chat", "9999", 20_000, 10_000)


@pytest.mark.parametrize(("depth", "readable"), [(200, True), (201, False), (10_000, False)])
def test_json_past_the_limit_is_a_stray(opened, depth, readable):
    db = opened(session("a", model_config='{"a":' * depth + "1" + "}" * depth) + message("a", "user", "Still here"))
    assert [bool(config) for config in column(db, select(HermesSession.config))] == [readable]
    assert db.strays() == [("sessions", "a", "model_config is JSON nested more than 200 deep")] * (not readable)
    assert column(db, select(Message.text)) == ["Still here"]


@pytest.mark.posix
def test_a_cell_past_the_limit_is_refused_without_being_loaded(build):
    path = build(session("a") + message("a", "tool") + "UPDATE messages SET content = zeroblob(256000001)")
    done = capped(200, "-m", "hermes_orm", "query", "--db", path, "SELECT content FROM messages")
    assert (done.returncode, b"larger than the limit of 256 MB" in done.stderr) == (2, True), done.stderr
    assert capped(200, "-m", "hermes_orm", "query", "--db", path, "SELECT role FROM messages").returncode == 0
    path.unlink()
