"""A process that forks while it has a snapshot open. Each test has a process of its own."""

import textwrap

import pytest

from .support import run_script

pytestmark = pytest.mark.posix

START = '''
from contextlib import contextmanager
from hermes_orm.facts import groups
from hermes_orm.snapshot import child, forks
from tests.engine.support import *
from tests.support import wait_until

signal.alarm(PATIENCE)  # Ends a parent that hangs.
RICHER = "UPDATE sessions SET input_tokens = input_tokens + 100 WHERE source = 'cron'"

def tokens():
    try:
        return scalar(db.engine, TOKENS)
    except hermes_orm.HermesError as error:
        return "closed" if "is closed" in str(error) else error

@contextmanager
def afterwards_in_a_child(read=tokens):
    """Fork, run the block in the parent, and then print what the child reads. A child that hangs prints nothing."""
    wait, go = os.pipe()
    if not (pid := os.fork()):
        signal.alarm(20)
        os.read(wait, 1)
        print(read(), flush=True)
        db.close()
        os._exit(0)
    yield
    os.write(go, b"!")
    os.waitpid(pid, 0)
'''


def run(code, path):
    return run_script(START + textwrap.dedent(code), path)


@pytest.mark.slow
def test_a_fork_during_a_filling_or_a_refresh_leaves_a_child_that_works(small, copies):
    code = """
        def until_a_fork(function):
            def held_up(*arguments):
                has_begun.set()
                is_forking.wait()
                return function(*arguments)
            return held_up

        db, has_begun, is_forking = hermes_orm.open(path), threading.Event(), threading.Event()
        os.register_at_fork(before=is_forking.set)
        groups.GROUPS["sessions"] = groups.Group(until_a_fork(groups.GROUPS["sessions"].fill))
        child.copy = until_a_fork(child.copy)
        for work in (tokens, db.refresh):
            change(path, RICHER)
            has_begun.clear(), is_forking.clear()
            threading.Thread(target=work).start()
            has_begun.wait()
            with afterwards_in_a_child(tokens if work is tokens else lambda: db.refresh() or tokens()):
                pass
    """
    assert (run(code, small), copies()) == (["2250", "2450"], [])


@pytest.mark.slow
def test_children_forked_among_busy_threads_work(small, copies):
    code = """
        def query():
            while not is_done:
                scalar(db.engine, busy)
                db.engine.dispose()

        busy = text("SELECT count(DISTINCT a.id || b.id || c.id) FROM messages a, messages b, messages c")
        db, is_done = hermes_orm.open(path), False
        for _ in range(4):
            threading.Thread(target=query).start()
        for _ in range(15):
            with afterwards_in_a_child():
                pass
        is_done = True
    """
    assert (run(code, small), copies()) == (["2250"] * 15, [])


def test_a_query_without_end_does_not_stop_a_fork(small):
    code = """
        def query():
            with suppress(hermes_orm.HermesError), db.engine.connect() as connection:
                connection.connection.create_function("stall", 0, lambda: running.set() or may_end.wait())
                connection.exec_driver_sql("SELECT stall()")

        from contextlib import suppress
        forks._PATIENCE_SECONDS = 0.05
        db, running, may_end = hermes_orm.open(path), threading.Event(), threading.Event()
        threading.Thread(target=query).start()
        running.wait()
        with afterwards_in_a_child():
            may_end.set()
    """
    assert run(code, small) == ["2250"]


@pytest.mark.slow
def test_a_child_whose_parent_has_closed_gets_the_error(small, copies):
    code = """
        for max_age in (None, 0):
            db = hermes_orm.open(path, max_age=max_age)
            tokens()
            with afterwards_in_a_child():
                db.close()
    """
    assert (run(code, small), copies()) == (["closed", "closed"], [])


@pytest.mark.slow
def test_a_child_and_its_parent_refresh_apart(small, copies):
    code = """
        db = hermes_orm.open(path)
        prices = db.bring([{"price": 7}])
        change(path, RICHER)
        with afterwards_in_a_child(lambda: (db.refresh(), tokens(), scalar(db.engine, prices.select()))[1:]):
            pass
        print(tokens(), flush=True)
        with afterwards_in_a_child():  # The snapshot that it shared is gone, so it takes one of its own.
            db.refresh()
        print(tokens())
    """
    assert (run(code, small), copies()) == (["(2350, 7)", "2250", "2350", "2350"], [])


@pytest.mark.slow
def test_a_child_forked_during_the_first_connection_works(small):
    code = """
        db, has_begun, is_forked = hermes_orm.open(path), threading.Event(), threading.Event()
        parent = os.getpid()

        def hold_up(*_):
            if os.getpid() == parent:
                has_begun.set()
                is_forked.wait()

        from sqlalchemy import event
        event.listen(db.engine, "connect", hold_up)
        threading.Thread(target=tokens).start()
        has_begun.wait()
        with afterwards_in_a_child():
            is_forked.set()
    """
    assert run(code, small) == ["2250"]


@pytest.mark.slow
def test_a_fork_waits_for_a_connection_that_the_garbage_collector_is_closing(small):
    code = """
        import gc
        from hermes_orm.engine.dialect import store_of

        class SlowToFree:
            def __call__(self):
                pass

            def __del__(self):  # SQLite lets go of its functions while it closes.
                is_closing.set()
                is_forking.wait()
                time.sleep(0.2)
                is_closing.clear()

        db, is_closing, is_forking = hermes_orm.open(path), threading.Event(), threading.Event()
        os.register_at_fork(before=is_forking.set)
        gc.disable()
        cycle = [store_of(db.engine).connect()]
        cycle[0].create_function("slow", 0, SlowToFree())
        cycle.append(cycle)
        del cycle
        threading.Thread(target=gc.collect).start()
        is_closing.wait()
        with afterwards_in_a_child(is_closing.is_set):
            pass
    """
    assert run(code, small) == ["False"]
