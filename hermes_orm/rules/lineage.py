"""The four relations that Hermes keeps in one column, ``parent_session_id``, and what follows from them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .cells import JsonObject

Key = bytes  # A session id as stored, which need not be valid UTF-8.

_MARKERS = (
    ("_delegate_from", "delegate"),
    ("_branched_from", "branch"),
    ("_reset_from", "reset"),
    ("_compressed_from", "compression"),
)
_RESET_REASONS = ("session_reset", "session_switch", "idle", "daily", "suspended", "resume_pending_expired")
_CRON_RUN = re.compile(rb"cron_(.+)_\d{8}_\d{6}")
# The names of a ``Lineage``'s fields, in their order, as columns of a snapshot's facts and of a warehouse.
PLACE = ("lineage_kind", "parent_id", "conversation_id", "task_root_id")
LINEAGE = (*PLACE, "owner_id", "cron_job", "depth", "project", "chat", "kanban_task", "is_shared")


class Link(NamedTuple):
    """What a session that has a parent or is one says about the link."""

    parent: Key | None
    source: str | None
    session_key: str | None
    started_at: float | None
    ended_at: float | None
    end_reason: str | None
    markers: JsonObject

    def forked_from(self, parent: Key) -> Link:
        """The link that Hermes would have stored for a branch of ``parent``."""
        return self._replace(parent=parent, markers={"_branched_from": parent.decode("utf-8", "replace")})


class Lineage(NamedTuple):
    kind: str
    parent: Key | None  # None too where the stored parent is gone, or closes a cycle.
    conversation: Key
    task_root: Key
    owner: bytes | None
    cron_job: bytes | None
    depth: int
    project: str | None = None
    chat: str | None = None
    kanban_task: str | None = None
    is_shared: bool | None = False

    def cells(self) -> dict[str, Any]:
        return dict(zip(LINEAGE, self, strict=True))


def alone(
    key: Key,
    *,
    owner: bytes | None = None,
    cron_job: bytes | None = None,
    project: str | None = None,
    chat: str | None = None,
    kanban_task: str | None = None,
    is_shared: bool | None = False,
) -> Lineage:
    """What a session says of itself, as if it had no parent."""
    job = run[1] if (run := _CRON_RUN.fullmatch(key)) else cron_job
    return Lineage("root", None, key, key, owner or None, job, 0, project, chat or None, kanban_task, is_shared)


def markers_of(config: JsonObject | None) -> JsonObject:
    return {marker: config[marker] for marker, _ in _MARKERS if config and marker in config}


def task_costs(own: Mapping[Key, float | None], lineages: Mapping[Key, Lineage]) -> dict[Key, float]:
    """Add to each session's cost those of the continuations and delegates below it. Parents must come first."""
    costs = {key: cost for key, cost in own.items() if cost is not None}
    for key, lineage in reversed(list(lineages.items())):
        if key in costs and lineage.parent is not None and lineage.kind in ("compression", "delegate"):
            costs[lineage.parent] = costs.get(lineage.parent, 0) + costs[key]
    return costs


def trace(
    own: Mapping[Key, Lineage], links: Mapping[Key, Link], same_opening: Callable[[Key, Key], bool]
) -> dict[Key, Lineage]:
    """Work out the lineage of every session in ``own``, which maps each to what it is ``alone``.

    Parents come before their children in the result. The work is linear, whatever the depth, and cycles end.
    """
    parents = {key: link.parent for key, link in links.items() if link.parent is not None and link.parent in links}
    _cut_cycles(parents, links)
    kinds = {key: _kind(key, links[key], parent, links[parent], same_opening) for key, parent in parents.items()}
    children: dict[Key, list[Key]] = {}
    for key, parent in parents.items():
        children.setdefault(parent, []).append(key)
    for parent, siblings in children.items():
        kinds.update(dict.fromkeys(_early_delegates(links[parent], siblings, links, kinds), "delegate"))

    found: dict[Key, Lineage] = {}
    queue = [key for key in own if key not in parents]
    for key in queue:
        if key not in parents:
            kind = _kind_without_parent(links[key]) if key in links else "root"
            found[key] = own[key] if kind == "root" else own[key]._replace(kind=kind)
        else:
            found[key] = descend(own[key]._replace(kind=kinds[key], parent=parents[key]), found[parents[key]])
        queue += children.get(key, ())
    return found


def descend(own: Lineage, above: Lineage) -> Lineage:
    """Add to what a session says of itself what it takes from its parent."""
    return own._replace(
        conversation=above.conversation if own.kind == "compression" else own.conversation,
        task_root=above.task_root if own.kind in ("compression", "delegate") else own.task_root,
        owner=own.owner or above.owner,
        cron_job=own.cron_job or above.cron_job,
        depth=above.depth + 1,
        project=own.project or above.project,
        chat=own.chat or above.chat,
        kanban_task=own.kanban_task or above.kanban_task,
        is_shared=True if above.is_shared and own.kind in ("compression", "branch") else own.is_shared,
    )


def _cut_cycles(parents: dict[Key, Key], links: Mapping[Key, Link]) -> None:
    """Make the earliest session of each cycle its top."""
    visited: dict[Key, Key] = {}
    for start in list(parents):
        path, key = [], start
        while key in parents and key not in visited:
            visited[key] = start
            path.append(key)
            key = parents[key]
        if key in parents and visited[key] == start and key in path:
            del parents[min(path[path.index(key) :], key=lambda member: (links[member].started_at or 0, member))]


def _marked_kind(link: Link, parent: Key) -> str | None:
    """A continuation inherits its parent's markers, so one counts only if it names this very parent."""
    name = parent.decode("utf-8", "replace")
    return next((kind for marker, kind in _MARKERS if link.markers.get(marker) == name), None)


def _kind_without_parent(link: Link) -> str:
    if link.parent is not None and (marked := _marked_kind(link, link.parent)) and marked != "compression":
        return marked
    # A migration stamped ordinary conversations with "__orphaned__" on a guess.
    return "root" if link.markers.get("_delegate_from") in (None, "__orphaned__") else "delegate"


def _kind(key: Key, link: Link, parent: Key, above: Link, same_opening: Callable[[Key, Key], bool]) -> str:
    if link.source == "tool":  # A program's. Unless a marker or a compaction says otherwise, its parent started it.
        is_continued = above.source == "tool" and above.end_reason == "compression" and _starts_after(link, above)
        return _marked_kind(link, parent) or ("compression" if is_continued else "delegate")
    if above.end_reason == "session_switch" and link.source == above.source and same_opening(key, parent):
        return "branch"  # Made in a gateway. A migration marks these as delegates.
    if marked := _marked_kind(link, parent):
        return marked
    if above.end_reason == "compression":
        return "delegate" if link.source == "subagent" != above.source else "compression"
    if above.end_reason == "branched" and _starts_after(link, above):
        return "branch"
    if link.session_key and link.session_key == above.session_key and above.end_reason in _RESET_REASONS:
        return "reset"
    return "delegate"


def _starts_after(link: Link, above: Link) -> bool:
    return link.started_at is not None and above.ended_at is not None and link.started_at >= above.ended_at


def _early_delegates(
    above: Link, siblings: Sequence[Key], links: Mapping[Key, Link], kinds: Mapping[Key, str]
) -> Iterator[Key]:
    """Before 0.17 a delegate has no marker, and looks like a continuation once its parent is compressed.

    It began before the parent ended. So can a true continuation, in a race, so the last to start always stays one.
    """
    candidates = sorted((links[key].started_at or 0, key) for key in siblings if kinds[key] == "compression")
    return (key for _, key in candidates[:-1] if not _starts_after(links[key], above))
