"""The dialects that SQLAlchemy finds for ``hermes://`` and ``hermes+aiosqlite://``. They open what the URL names."""

from __future__ import annotations

from typing import Any

from sqlalchemy import URL
from sqlalchemy.util import asbool

from ..engine.async_dialect import AsyncHermesDialect
from ..engine.dialect import HermesDialect
from ..engine.store import Store
from ..errors import BadInput
from .arguments import options_of, subject_of

_URL_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("profile", "snapshot_dir", "prices"), str),
    **dict.fromkeys(("timeout", "max_age"), float),
    **dict.fromkeys(("verify", "pad", "reprice", "cache", "archive"), asbool),
    "origins": list,
}
_URL_FORMS = (
    "Use hermes://, hermes://?profile=NAME, hermes://?archive=true, hermes:///relative/state.db or "
    "hermes:////absolute/state.db."
)


class UrlDialect(HermesDialect):
    supports_statement_cache = True

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        if not hasattr(self, "store"):
            given = _parse_options(url)
            chosen = {name: given.pop(name) for name in ("profile", "archive", "origins") if name in given}
            max_age, options = given.pop("max_age", None), options_of(**given)
            self.store = Store(subject_of(url.database or None, **chosen), options, max_age)
        return super().create_connect_args(url)


class AsyncUrlDialect(UrlDialect, AsyncHermesDialect):
    supports_statement_cache = True


def _parse_options(url: URL) -> dict[str, Any]:
    if url.host or url.username or url.password:
        raise BadInput(f"A hermes:// URL has no host or user. {_URL_FORMS}")
    if "warehouse" in url.query:
        raise BadInput(
            "A hermes:// URL cannot name a warehouse, since tools print URLs, and with them the password. "
            "Give the tool the engine from hermes_orm.create_readonly_engine(warehouse=...)."
        )
    options: dict[str, Any] = {}
    for name, value in url.query.items():
        if name == "origins":
            options[name] = [origin for given in url.normalized_query[name] for origin in given.split(",")]
            continue
        if name not in _URL_OPTIONS:
            raise BadInput(f"A hermes:// URL has no option {name!r}. It takes {', '.join(_URL_OPTIONS)}.")
        try:
            options[name] = _URL_OPTIONS[name](value if isinstance(value, str) else value[-1])
        except ValueError:
            wanted = "a number of seconds" if _URL_OPTIONS[name] is float else "true or false"
            raise BadInput(f"{value!r} is not a valid value for {name}. Give {wanted}.") from None
    return options
