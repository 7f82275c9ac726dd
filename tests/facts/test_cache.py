"""The cache of facts saves work, and never changes an answer."""

import os
import random
import shutil
import sqlite3
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import create_engine, select

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Turn, queries
from hermes_orm.facts import cache, families, workers

from ..support import DAY, JUNE_1, calls, cli, column, message, rows, run_python, session, usage
from ..talk import COMPACTED, RETIRED, at, batch, talk

TURN = "u:plums call:c result:c a:ripe"
FAILED, PASSED = '{"exit_code": 1}', '{"exit_code": 0}'
HISTORY = "".join(
    [
        session("a", user_id="owner-7", display_name="Orchard", end_reason="compression", input_tokens=90),
        talk("a", TURN, 0, **COMPACTED) + batch("a", f"summary {TURN}", 99) + talk("a", "u:no a:yes", 200, **RETIRED),
        session("b", parent_session_id="a", started_at=JUNE_1 + 300),
        batch("b", f"summary {TURN}", 300) + talk("b", "u:pears a:green", 400),
        session("c", source="telegram") + usage("c", "m", input_tokens=10) + at(0, "user", "figs", "c"),
        at(5, "assistant", "", "c", tool_calls=calls(("x", "terminal"))),
        # Only their text shows whether the second of these two results repeats the first.
        at(9, "tool", FAILED, "c", tool_call_id="x") * 2,
        at(20, "assistant", "bruised", "c"),
    ]
)
QUESTIONS = (
    select(Message.id, Message.author, Message.is_copy, Message.is_undone).order_by(Message.id),
    queries.history().with_only_columns(Message.id),
    queries.history("b").with_only_columns(Message.id),
    select(ToolCall.__table__).order_by(ToolCall.message_id, ToolCall.position),
    select(Turn.__table__).order_by(Turn.message_id),
    select(HermesSession.last_active, HermesSession.compaction_count).order_by(HermesSession.id),
    select(Message.sender, Message.text).order_by(Message.id),
    queries.conversations(),
    queries.usage_by("hour"),
)


@pytest.fixture
def folder(monkeypatch):
    """The folder of the entries. Even the smallest file uses it."""
    monkeypatch.setattr(cache, "LEAST_MESSAGES", 0)
    return Path(os.environ["HERMES_ORM_CACHE"], "facts")


@pytest.fixture
def path(build):
    return build(HISTORY, version=33)


@pytest.fixture
def worked_on(monkeypatch):
    """The first session of each family to which the rules were applied."""
    found, real = [], families.records_of
    monkeypatch.setattr(families, "records_of", lambda family, read: found.append(family[0].key) or real(family, read))
    return found


def answers(path, **options):
    with hermes_orm.open(path, **options) as db:
        return [rows(db, question) for question in QUESTIONS]


def entries(folder):
    return sorted(folder.glob("*.facts"))


def edit(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def test_only_a_family_that_changed_is_worked_out_again(path, folder, worked_on):
    with hermes_orm.open(path) as db:
        assert rows(db, queries.tool_stats()) == [("ls", 1, 0, 0, 1), ("terminal", 1, 1, 0, 1)]
        assert worked_on == [None, b"a", b"c"]
        edit(path, "UPDATE messages SET content = 'peels' WHERE content = 'pears'")
        db.refresh()
        assert rows(db, queries.tool_stats()) == [("ls", 1, 0, 0, 1), ("terminal", 1, 1, 0, 1)]
    assert worked_on == [None, b"a", b"c", None, b"a"]


@pytest.mark.slow
def test_its_size_follows_the_files_however_often_that_changes(path, folder):
    answers(path)
    size = sum(file.stat().st_size for file in folder.iterdir())
    for number in range(3):
        edit(path, f"UPDATE messages SET content = 'pears {number}' WHERE content LIKE 'pears%'")
        answers(path)
    assert [file.stat().st_size for file in folder.iterdir()] == [size]


def test_a_sync_leaves_nothing_in_it(path, folder):
    cli("sync", "--db", path)
    assert not folder.exists()


def test_the_text_of_a_result_that_a_rule_compared_is_checked(path, folder):
    copies = select(Message.is_copy).where(Message.session_id == "c", Message.role == "tool").order_by(Message.id)
    for expected in ([False, True], [False, False]):
        with hermes_orm.open(path) as db:
            assert column(db, copies) == expected
        edit(path, f"UPDATE messages SET content = '{PASSED}' WHERE id = (SELECT max(id) - 1 FROM messages)")


def test_a_time_without_an_offset_follows_the_local_zone(build, folder, local_zone):
    path = build(session("a") + message("a", "user", "plums", timestamp="2026-06-01 12:00"))
    for zone, hour in (("UTC", 12), ("Asia/Tokyo", 3)):
        local_zone(zone)
        with hermes_orm.open(path) as db:
            assert column(db, select(Turn.started))[0].hour == hour


@pytest.mark.slow
def test_other_rules_use_no_entry_of_these(path, folder, worked_on, tmp_path):
    package = shutil.copytree(Path(hermes_orm.__file__).parent, tmp_path / "release" / "hermes_orm")
    show = "from hermes_orm.facts.digests import RULES_DIGEST; print(RULES_DIGEST)"
    assert run_python("-c", show, cwd=package.parent).strip() == families.RULES_DIGEST
    with (package / "rules" / "turns.py").open("a") as rule:
        rule.write("CORRECTED = True\n")
    answers(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(families, "RULES_DIGEST", run_python("-c", show, cwd=package.parent).strip())
        answers(path)
    assert worked_on == [None, b"a", b"c"] * 2


def other_value(rng, value, neighbours):
    """Another row's value, a value of the same length, or nothing."""
    if rng.random() < 0.5:
        return rng.choice([*neighbours, None, 1])
    if isinstance(value, str) and value:
        place = rng.randrange(len(value))
        return value[:place] + rng.choice("01cx") + value[place + 1 :]
    return value + rng.choice([-1, 1, 0.001]) if isinstance(value, int | float) else rng.choice([0, 1, "hidden"])


def change_at_random(rng, database):
    table = rng.choice(["messages"] * 5 + ["sessions", "session_model_usage"])
    found = database.execute(f"SELECT rowid AS chosen, * FROM {table}").fetchall()
    ids = [key for (key,) in database.execute("SELECT id FROM sessions")]
    if not found:
        return
    row, action = rng.choice(found), rng.choice(["edit"] * 6 + ["add", "delete", "re-parent"])
    names = [name for name in row.keys()[1:] if (table, name) != ("messages", "id")]
    if action == "edit":
        name = rng.choice([name for name in names if row[name] is not None] * 4 + names)
        value = other_value(rng, row[name], [other[name] for other in found])
        database.execute(f"UPDATE OR IGNORE {table} SET {name} = ? WHERE rowid = ?", (value, row["chosen"]))
    elif action == "add":
        cells = [rng.choice([*ids, "d"]) if name in ("id", "session_id") else row[name] for name in names]
        database.execute(
            f"INSERT OR IGNORE INTO {table} ({','.join(names)}) VALUES ({','.join('?' * len(names))})", cells
        )
    elif action == "delete":
        database.execute(f"DELETE FROM {table} WHERE rowid = ?", (row["chosen"],))
    elif ids:
        database.execute("UPDATE sessions SET parent_session_id = ? WHERE id = ?", rng.choices([*ids, None], k=2))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_after_any_change_the_answers_are_those_without_a_cache(path, folder, seed):
    rng, backups, seen = random.Random(seed), [path.read_bytes()], []
    for _ in range(12):
        seen.append(answers(path))
        assert seen[-1] == answers(path, cache=False)
        if rng.random() < 0.2:
            path.write_bytes(rng.choice(backups))
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            change_at_random(rng, database)
        backups.append(path.read_bytes())
    assert len(set(map(repr, seen))) > 2  # The changes do reach the answers.


TROUBLES = {
    "damaged": lambda files: [file.write_bytes(file.read_bytes().replace(b"terminal", b"terminus")) for file in files],
    "truncated": lambda files: [os.truncate(file, file.stat().st_size - 3) for file in files],
    "emptied": lambda files: [file.write_bytes(b"") for file in files],
    "foreign": lambda files: [file.write_text("Another program's notes. " * 9) for file in files],
    "removed": lambda files: shutil.rmtree(files[0].parent.parent),
    "folders-for-entries": lambda files: [file.unlink() or file.mkdir() for file in files],
    "a-file-for-the-folder": lambda files: shutil.rmtree(files[0].parent) or files[0].parent.touch(),
}


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.slow
def test_trouble_with_the_cache_changes_no_answer(path, folder, worked_on, trouble):
    expected = answers(path)
    TROUBLES[trouble](entries(folder))
    assert answers(path) == expected
    assert worked_on == [None, b"a", b"c"] * 2


@pytest.mark.slow
def test_the_cache_may_vanish_during_the_work(path, folder, monkeypatch):
    expected, real = answers(path, cache=False), families.records_of
    monkeypatch.setattr(families, "records_of", lambda *given: shutil.rmtree(folder, True) or real(*given))
    assert answers(path) == expected


ASK = """
import sys
import hermes_orm
from hermes_orm.facts import cache
cache.LEAST_MESSAGES = 0
with hermes_orm.open(sys.argv[1]) as db, db.orm() as orm:
    print(orm.execute(hermes_orm.queries.tool_stats()).all())
"""
TOOL_STATS = "[('ls', 1, 0, 0, 1), ('terminal', 1, 1, 0, 1)]\n"


@pytest.mark.slow
def test_processes_share_the_cache(path, folder, worked_on):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: run_python("-c", ASK, path), range(4))) == [TOOL_STATS] * 4
    answers(path)
    assert worked_on == [None]


@pytest.mark.skipif(sys.platform != "linux", reason="needs setpriv")
@pytest.mark.slow
def test_a_cache_that_cannot_be_written_is_passed_over(path, folder):
    folder.mkdir(0o500, parents=True)
    if os.geteuid() == 0:  # Root may write anywhere, unless it gives up that right.
        found = run_python("--bounding-set=-dac_override", sys.executable, "-c", ASK, path, python="setpriv")
    else:
        found = run_python("-c", ASK, path)
    assert (found, entries(folder)) == (TOOL_STATS, [])


@pytest.mark.posix
def test_the_folder_of_another_user_is_not_used(path, folder, monkeypatch):
    monkeypatch.setattr(cache, "os", type("Another", (), vars(os) | {"geteuid": lambda: os.geteuid() + 1}))
    answers(path)
    assert entries(folder) == []


@pytest.mark.slow
def test_child_processes_write_and_read_the_same_entries(path, folder, worked_on, monkeypatch):
    expected = answers(path, cache=False)
    with monkeypatch.context() as patch:
        patch.setattr(workers, "processes_for", lambda _: 2)
        assert [answers(path), answers(path)] == [expected] * 2
    assert answers(path) == expected
    assert worked_on == [None, b"a", b"c", None]  # All of them only at the first opening.


def test_it_holds_no_words_and_no_person(path, folder):
    answers(path)
    held = b"".join(file.read_bytes() for file in entries(folder))
    assert b"terminal" in held
    assert [
        word for word in (b"plums", b"ripe", b"exit_code", b"came before", b"owner-7", b"Orchard") if word in held
    ] == []


@pytest.mark.posix
def test_by_default_it_is_a_private_folder_among_the_users_caches(path, folder, monkeypatch):
    monkeypatch.delenv("HERMES_ORM_CACHE")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    answers(path)
    (made,) = Path.home().rglob("facts")
    assert made.parent in (Path.home() / ".cache/hermes-orm", Path.home() / "Library/Caches/hermes-orm")
    assert [stat.S_IMODE(place.stat().st_mode) for place in (made.parent, made)] == [0o700, 0o700]


@pytest.mark.slow
def test_entries_go_after_30_days_without_use(path, build, folder):
    def let_pass(days):
        for file in folder.iterdir():
            os.utime(file, (time.time(), file.stat().st_mtime - days * DAY))

    answers(path)
    in_use = entries(folder)
    answers(build(session("z") + talk("z", TURN, 0)))
    (folder / "notes.txt").touch()
    let_pass(29)
    answers(path)
    assert len(entries(folder)) == len(in_use) + 1
    let_pass(2)
    answers(path)
    assert (entries(folder), (folder / "notes.txt").exists()) == (in_use, True)


def test_even_a_sync_removes_the_first_releases_files_and_abandoned_drafts(path, folder):
    folder.mkdir(parents=True)
    abandoned, being_written = f"{'a' * 40}.facts-x1", f"{'a' * 40}.facts-x2"
    for name in ("0f" * 20, "swept", "notes.txt", abandoned, being_written):
        (folder / name).touch()
    os.utime(folder / abandoned, (time.time(), time.time() - 2 * 3600))
    cli("sync", "--db", path)
    assert sorted(file.name for file in folder.iterdir()) == [being_written, "notes.txt"]


def test_a_small_file_has_no_cache(path):
    answers(path)
    assert not Path(os.environ["HERMES_ORM_CACHE"]).exists()


@pytest.mark.slow
def test_it_can_be_turned_off(path, folder):
    answers(path, cache=False)
    with create_engine(f"hermes:///{path}?cache=false").connect() as connection:
        connection.execute(queries.tool_stats()).all()
    with hermes_orm.open(path.parent, profile="*", cache=False) as db:
        rows(db, queries.tool_stats())
    for command in ("report", "sync"):
        cli(command, "--db", path, "--no-cache")
    assert not folder.parent.exists()
    cli("report", "--db", path)
    assert entries(folder)
