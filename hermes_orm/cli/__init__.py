"""The ``hermes-orm`` command: a thin layer over the library.

``commands`` and ``options`` declare what can be typed. ``running`` imports the module that does a command's work, and
``chosen`` opens the databases for it. Those modules are ``report``, ``search_and_show``, ``inspecting``, ``writing``,
``schema``, ``syncing`` and ``forget``. They print with ``output`` and ``tables``.
"""

from __future__ import annotations

import gc
import logging
import signal
import sys
import threading
from functools import partial
from io import TextIOWrapper
from typing import Any

import click

from . import commands
from .error_messages import Failure, describe, is_expected, without_passwords
from .output import note, one_line

# A request to end, a closed terminal, and a closed console on Windows.
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"Warning: {one_line(record.getMessage(), limit=2000)}")


def _stop(number: int, _frame: object) -> None:
    from ..snapshot.folder import remove_copies

    for ending in _ENDING_SIGNALS:  # A closing terminal can send two, and the second must not cut the removal short.
        signal.signal(ending, signal.SIG_IGN)
    remove_copies()
    sys.exit(128 + number)


class _Group(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        # On Windows, click would replace "tele*" with the names of files, and "$$" in a password with "$".
        return super().main(*arguments, **{"windows_expand_args": False, **options})

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (BrokenPipeError, click.exceptions.Exit):  # --help ends by raising Exit.
            raise
        except click.UsageError as error:  # Its message can quote an argument, such as a URL with a password.
            raise click.UsageError(without_passwords(error.format_message()), error.ctx) from None
        except Exception as error:
            if is_expected(error):
                raise Failure(describe(error)) from error
            raise


@click.group(
    cls=_Group,
    commands=[found for found in vars(commands).values() if isinstance(found, click.Command)],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="hermes-agent-orm")
@click.pass_context
def main(context: click.Context) -> None:
    """Query Hermes Agent's history on a snapshot of its state.db. Start with: hermes-orm report --demo"""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("hermes_orm"), _Warnings(logging.WARNING)
    log.addHandler(handler)
    context.call_on_close(lambda: log.removeHandler(handler))
    # Collect garbage less often. Each full collection scans all of SQLAlchemy's objects, and a report would trigger
    # several.
    context.call_on_close(partial(gc.set_threshold, *gc.get_threshold()))
    gc.set_threshold(50_000)
    if threading.current_thread() is threading.main_thread():
        for ending in _ENDING_SIGNALS:
            if signal.getsignal(ending) != signal.SIG_IGN:  # Under nohup, the command is meant to go on.
                context.call_on_close(partial(signal.signal, ending, signal.signal(ending, _stop)))
