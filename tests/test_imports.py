"""What importing does, each time in a fresh process."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import hermes_orm
from hermes_orm.cli import commands
from hermes_orm.queries.usage_totals import DIMENSIONS
from hermes_orm.schema.compare import SEVERITIES

from .support import run_python

_COMMAND = """
import atexit, sys
atexit.register(lambda: print("", *sys.modules))
from hermes_orm.cli import main
main(prog_name="hermes-orm")
"""


def run_command(*arguments):
    """What the command printed, and the modules that it loaded."""
    printed, _, modules = run_python("-c", _COMMAND, *arguments).rpartition("\n ")
    return printed, set(modules.split())


@pytest.mark.parametrize(("arguments", "shown"), [(["--help"], "origins"), (["report", "--help"], "cron_job")])
def test_help_loads_no_large_library(arguments, shown):
    printed, modules = run_command(*arguments)
    assert shown in printed
    assert "click" in modules
    assert not modules & {"sqlalchemy", "rich", "alembic"}


def test_completion_loads_no_large_library(monkeypatch):
    for name, value in {
        "_HERMES_ORM_COMPLETE": "bash_complete",
        "COMP_WORDS": "h export tu",
        "COMP_CWORD": "2",
    }.items():
        monkeypatch.setenv(name, value)
    printed, modules = run_command()
    assert printed == "plain,turns"
    assert not modules & {"sqlalchemy", "rich", "alembic"}


@pytest.mark.parametrize("command", [["report"], ["search", "tide"]])
@pytest.mark.slow
def test_a_command_on_one_file_loads_only_what_it_uses(small, command):
    _, modules = run_command(*command, "--json", "--db", small)
    assert "hermes_orm.queries" in modules
    assert not modules & {"rich", "hermes_orm.testing", "hermes_orm.every_profile", "hermes_orm.redaction"}
    assert not modules & {"hermes_orm.warehouse", "alembic", "sqlalchemy.dialects.postgresql"}


def test_the_flags_offer_the_names_that_the_library_has():
    assert set(DIMENSIONS) == set(commands.GROUPINGS)
    assert commands.SEVERITIES == SEVERITIES


@pytest.mark.slow
def test_a_bare_import_reaches_every_name():
    script = "import hermes_orm as h; print(h.errors.BadInput.__name__, h.queries.usage_by.__name__, *dir(h))"
    assert set(run_python("-c", script).split()) >= {"BadInput", "usage_by", *hermes_orm.__all__}
    assert not hasattr(hermes_orm, "no_such_name")


_WATCHING_HOOKS = """
import atexit, gc, importlib, logging, os, pkgutil, signal, sys, threading, warnings
import alembic.command, click, rich.console, sqlalchemy.orm, sqlalchemy.ext.asyncio, concurrent.futures.thread
from sqlalchemy import Engine, Pool, dialects, event, orm

def state():
    signals = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    settings = gc.get_threshold(), list(warnings.filters), list(logging.root.handlers), list(sys.path)
    return signals, settings, threading.active_count(), set(dialects.registry.impls) - {"sqlite"}, list(hooks)

def listen(target, *arguments, listen=event.api.listen, **options):
    if any(target is shared for shared in (Engine, Pool, orm.Session, orm.Mapper)):
        hooks.append(arguments)
    listen(target, *arguments, **options)

hooks = []
atexit.register = os.register_at_fork = lambda *arguments, **options: hooks.append((arguments, options))
event.listen = event.api.listen = listen
before = state()
import hermes_orm
for module in pkgutil.walk_packages(hermes_orm.__path__, "hermes_orm."):
    if "migrations_reference" not in module.name:
        importlib.import_module(module.name)
print(state() == before or (state(), before))
hermes_orm.open(sys.argv[1]).close()
print(state() == before)
"""


@pytest.mark.slow
def test_importing_changes_nothing_in_the_process(small):
    assert run_python("-c", _WATCHING_HOOKS, small).splitlines() == ["True", "False"]


@pytest.mark.parametrize("module", ["click", "sqlalchemy"])
@pytest.mark.slow
def test_ctrl_c_during_an_import_ends_without_a_traceback(module):
    script = f"""if True:
        import runpy, sys

        def interrupt(event, arguments):
            if event == "import" and arguments[0] == {module!r}:
                raise KeyboardInterrupt

        sys.addaudithook(interrupt)
        runpy.run_module("hermes_orm", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", script, "info", "--demo"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.strip()) == (1, "Aborted!")


def test_type_checkers_see_the_names_that_the_package_has():
    source = Path(hermes_orm.__file__).read_text("utf-8")
    assert sorted(re.findall(r"import (\w+) as \1$", source, re.MULTILINE)) == sorted([*hermes_orm.__all__, "open"])
