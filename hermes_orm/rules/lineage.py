"""How sessions are related, and what a session inherits from its ancestors.

Hermes uses one column, ``parent_session_id``, for four relations. The child can be a continuation ("compression"), a
subagent ("delegate"), a "branch", or a fresh start in the same chat ("reset"). ``trace_lineages`` tells them apart.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .cells import JsonObject

Key = bytes  # A session's id. It is bytes because a stored id need not be valid UTF-8.

# Each marker is a key of the child's ``model_config``, and its value is the parent's id.
_MARKERS = (
    ("_delegate_from", "delegate"),
    ("_branched_from", "branch"),
    ("_reset_from", "reset"),
    ("_compressed_from", "compression"),
)
_RESET_REASONS = ("session_reset", "session_switch", "idle", "daily", "suspended", "resume_pending_expired")
_CRON_RUN = re.compile(rb"cron_(.+)_\d{8}_\d{6}")
# The column names under which the fields of a ``Lineage`` are stored, in the same order. ``TREE_COLUMNS`` has the
# first four, which give the session's position in its tree.
TREE_COLUMNS = ("lineage_kind", "parent_id", "conversation_id", "task_root_id")
LINEAGE_COLUMNS = (*TREE_COLUMNS, "owner_id", "cron_job", "depth", "project", "chat", "kanban_task", "is_shared")


class Link(NamedTuple):
    """The columns of a parent or child session that help to tell how the two are related."""

    parent: Key | None
    source: str | None
    session_key: str | None
    started_at: float | None
    ended_at: float | None
    end_reason: str | None
    markers: JsonObject

    def forked_from(self, parent: Key) -> Link:
        """Return this link as it would be if Hermes had recorded the session as a branch of ``parent``."""
        return self._replace(parent=parent, markers={"_branched_from": parent.decode("utf-8", "replace")})


class Lineage(NamedTuple):
    """A session's position in its tree, and the facts that it can inherit from its ancestors."""

    kind: str  # "root", "compression", "delegate", "branch" or "reset".
    parent: Key | None  # Also None if the stored parent was deleted, or if the link was cut to break a cycle.
    conversation: Key  # The first session of its conversation.
    task_root: Key  # The topmost session that is reached by following continuations and delegates upwards.
    owner: bytes | None
    cron_job: bytes | None
    depth: int
    project: str | None = None
    chat: str | None = None
    kanban_task: str | None = None
    is_shared: bool | None = False

    def cells(self) -> dict[str, Any]:
        return dict(zip(LINEAGE_COLUMNS, self, strict=True))


def own_lineage(
    key: Key,
    *,
    owner: bytes | None = None,
    cron_job: bytes | None = None,
    project: str | None = None,
    chat: str | None = None,
    kanban_task: str | None = None,
    is_shared: bool | None = False,
) -> Lineage:
    """Return the lineage that a session would have if it had no parent."""
    job = run[1] if (run := _CRON_RUN.fullmatch(key)) else cron_job
    return Lineage("root", None, key, key, owner or None, job, 0, project, chat or None, kanban_task, is_shared)


def markers_of(config: JsonObject | None) -> JsonObject:
    return {marker: config[marker] for marker, _ in _MARKERS if config and marker in config}


def trace_lineages(
    own: Mapping[Key, Lineage], links: Mapping[Key, Link], same_opening: Callable[[Key, Key], bool]
) -> dict[Key, Lineage]:
    """Work out the lineage of every session. In the result, parents come before their children.

    - ``own`` has the result of ``own_lineage`` for every session.
    - ``links`` has every session that has a parent or is one.
    - ``same_opening(child, parent)`` says whether two sessions begin with the same two messages.

    The time is linear in the number of sessions, however deep the tree is and even if it has cycles.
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
            found[key] = inherit_lineage(own[key]._replace(kind=kinds[key], parent=parents[key]), found[parents[key]])
        queue += children.get(key, ())
    return found


def inherit_lineage(own: Lineage, parent_lineage: Lineage) -> Lineage:
    """Complete a session's own lineage with what it inherits from its parent."""
    return own._replace(
        conversation=parent_lineage.conversation if own.kind == "compression" else own.conversation,
        task_root=parent_lineage.task_root if own.kind in ("compression", "delegate") else own.task_root,
        owner=own.owner or parent_lineage.owner,
        cron_job=own.cron_job or parent_lineage.cron_job,
        depth=parent_lineage.depth + 1,
        project=own.project or parent_lineage.project,
        chat=own.chat or parent_lineage.chat,
        kanban_task=own.kanban_task or parent_lineage.kanban_task,
        is_shared=True if parent_lineage.is_shared and own.kind in ("compression", "branch") else own.is_shared,
    )


def _cut_cycles(parents: dict[Key, Key], links: Mapping[Key, Link]) -> None:
    """Break each cycle in ``parents`` by removing the link from the cycle's earliest session to its parent."""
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
    """Return the kind that the session's marker states, if any.

    A continuation inherits its parent's markers, so a marker counts only if it names the session's direct parent.
    """
    name = parent.decode("utf-8", "replace")
    return next((kind for marker, kind in _MARKERS if link.markers.get(marker) == name), None)


def _kind_without_parent(link: Link) -> str:
    """The kind of a session whose parent is missing: a root, unless a marker shows that it was something else."""
    if link.parent is not None and (marked := _marked_kind(link, link.parent)) and marked != "compression":
        return marked
    # We ignore the value "__orphaned__". Hermes' upgrade to schema 16 wrote it on a guess, also on ordinary chats.
    return "root" if link.markers.get("_delegate_from") in (None, "__orphaned__") else "delegate"


def _kind(key: Key, link: Link, parent: Key, parent_link: Link, same_opening: Callable[[Key, Key], bool]) -> str:
    """Decide how a session relates to its parent. docs/counting.md lists these cases under Lineage."""
    # A program ran this session. It is a delegate unless it has a marker or continues another such session.
    if link.source == "tool":
        is_continued = (
            parent_link.source == "tool"
            and parent_link.end_reason == "compression"
            and _starts_after(link, parent_link)
        )
        return _marked_kind(link, parent) or ("compression" if is_continued else "delegate")
    if parent_link.end_reason == "session_switch" and link.source == parent_link.source and same_opening(key, parent):
        # A gateway made this branch. We test for it before the markers, because Hermes' upgrade to schema 16 wrongly
        # marks such branches as delegates.
        return "branch"
    if marked := _marked_kind(link, parent):
        return marked
    if parent_link.end_reason == "compression":
        return "delegate" if link.source == "subagent" != parent_link.source else "compression"
    if parent_link.end_reason == "branched" and _starts_after(link, parent_link):
        return "branch"
    if link.session_key and link.session_key == parent_link.session_key and parent_link.end_reason in _RESET_REASONS:
        return "reset"
    return "delegate"


def _starts_after(link: Link, parent_link: Link) -> bool:
    """Whether the child began at or after its parent's end."""
    return link.started_at is not None and parent_link.ended_at is not None and link.started_at >= parent_link.ended_at


def _early_delegates(
    parent_link: Link, siblings: Sequence[Key], links: Mapping[Key, Link], kinds: Mapping[Key, str]
) -> Iterator[Key]:
    """Find the children that look like continuations but are really delegates.

    Before 0.17 a delegate has no marker, so it looks like a continuation once its parent has ended in a compaction. The
    difference is that a delegate began before the parent ended. A race in Hermes can make the real continuation begin
    early too, so the child that began last is always kept as a continuation.
    """
    candidates = sorted((links[key].started_at or 0, key) for key in siblings if kinds[key] == "compression")
    return (key for _, key in candidates[:-1] if not _starts_after(links[key], parent_link))
