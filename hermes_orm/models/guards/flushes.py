"""Refuses ORM writes before a flush begins, which leaves the session usable.

A flush that fails halfway makes a session demand a rollback. The only earlier hook is the session's ``before_flush``
event. To leave the program's other sessions alone, we add that listener to a session only when one of our objects is
added, changed or deleted in it.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sqlalchemy import event, inspect
from sqlalchemy.orm import InstanceState, Mapper, Session

from ...errors import ErrReadOnly
from ..stores import is_warehouse


class GuardedMapper(Mapper[Any]):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        event.listen(self, "mapper_configured", _watch_changes)

    def cascade_iterator(self, type_: str, state: InstanceState[Any], *args: Any, **options: Any) -> Iterator[Any]:
        """``Session.add`` and ``Session.delete`` fire no event on a model, but both pass through here."""
        if type_ in ("save-update", "delete"):
            _watch(state)
        return super().cascade_iterator(type_, state, *args, **options)


def _watch_changes(mapper: Mapper[Any], _class: type) -> None:
    for attribute in mapper.attrs:
        for change in ("set", "append", "remove"):
            event.listen(attribute.class_attribute, change, _watch, raw=True)


def _watch(state: InstanceState[Any], *_change: object) -> None:
    if state.session is not None and not event.contains(state.session, "before_flush", _refuse):
        event.listen(state.session, "before_flush", _refuse)


def _refuse(session: Session, *_flush: object) -> None:
    def is_read_only(instance: object) -> bool:
        mapper = inspect(type(instance))
        if not isinstance(mapper, GuardedMapper):
            return False
        dialect = session.get_bind(mapper).dialect
        return hasattr(dialect, "store") or is_warehouse(dialect)

    new, deleted = list(filter(is_read_only, session.new)), list(filter(is_read_only, session.deleted))
    changed = [instance for instance in filter(is_read_only, session.dirty) if session.is_modified(instance)]
    if not (new or deleted or changed):
        return
    # Forget the changes, or the next query would try to flush them again.
    for instance in deleted:
        session.add(instance)
    for instance in changed:
        session.expire(instance)
    for instance in new:
        session.expunge(instance)
    raise ErrReadOnly
