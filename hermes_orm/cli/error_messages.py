"""How the command tells of an error: one line on standard error, and exit status 2."""

from __future__ import annotations

import re

import click

from ..errors import HermesError
from .output import one_line

_WHERE_TO_FIND_NAMES = "`hermes-orm schema` lists the tables; `hermes-orm query --help` lists the views."
_PASSWORD = re.compile(r"(://[^:/\s]*:).*(?=@)|(password=)[^&\s]*")


class Failure(click.ClickException):
    exit_code = 2


def is_expected(error: Exception) -> bool:
    """Whether the user can act on this error. Any other error is a bug of ours, and keeps its traceback."""
    from sqlalchemy.exc import DBAPIError

    return isinstance(error, HermesError | OSError | DBAPIError)


def describe(error: Exception) -> str:
    from sqlalchemy.exc import DBAPIError

    if isinstance(error, DBAPIError):
        text = f"The database refused the statement: {str(error.orig).rstrip('.')}. {_WHERE_TO_FIND_NAMES}"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else error.strerror
    else:
        text = str(error)
    return one_line(without_passwords(text), limit=2000)


def without_passwords(text: str) -> str:
    return _PASSWORD.sub(r"\1\2***", text)
