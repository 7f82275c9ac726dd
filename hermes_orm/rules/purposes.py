"""What a session was run for, where Hermes says so only in a path, a title or a prompt."""

from __future__ import annotations

import re

KANBAN = "kanban"  # The ``source`` of a kanban worker's session.
KANBAN_HINT = "work kanban task "  # Every worker's prompt contains this, so SQL can rule out other rows quickly.
IMPORT_HINT = '"imported_from"'  # The key of ``origin_json`` under which `hermes sessions import` names its file.

_IMPORTED_SOURCES = ("claude-code", "codex-cli")
# If the task's card has images, Hermes puts their descriptions before the prompt or their addresses after it.
_KANBAN_PROMPT = re.compile(rf"(?:\[.*\]\n\n)?{KANBAN_HINT}(t_\w+)(?:\n\n\[Image attached.*)?", re.DOTALL)
_KANBAN_CARD = re.compile(rf"^{KANBAN_HINT}(t_\w+)$", re.MULTILINE)
# Matches "Backup · Jun 02 06:00 #2": the job's name, the time of the run, and a number if the title was already taken.
# The month is in the host's language.
_RUN_TITLE = re.compile(r"(.+) · [^·]+ \d\d \d\d:\d\d(?: #\d+)?")


def project_of(repository_root: str | None, working_directory: str | None) -> str | None:
    """The folder by which Hermes itself groups sessions."""
    return (repository_root or "").strip() or (working_directory or "").strip() or None


def profile_in_key(session_key: str | None) -> str | None:
    """Return the profile named in a session key, which begins ``agent:<profile>:``.

    "main" gives None, because every profile that runs its own gateway writes it. A profile that is really named "main"
    is written as "main~".
    """
    prefix, named, *_ = f"{session_key or ''}:".split(":")
    if prefix != "agent" or named in ("", "main"):
        return None
    return "main" if named == "main~" else named


def kanban_task_of(prompt: str | None, source: str | None = None) -> str | None:
    """Return the task's id if this is the prompt that starts a kanban worker.

    The prompt is normally just "work kanban task <id>". The unified runtime puts the task's whole card before that
    line. We accept this longer form only if ``source`` shows that the session is a worker's.
    """
    if source == KANBAN and (named := _KANBAN_CARD.findall(prompt or "")):
        return str(named[-1])
    found = _KANBAN_PROMPT.fullmatch((prompt or "").strip())
    return found[1] if found else None


def is_imported(source: str | None, has_import_hint: object) -> bool:
    """Whether the session began as another agent's transcript."""
    return bool(has_import_hint) or source in _IMPORTED_SOURCES


def job_name_of(title: str | None, job: str) -> str | None:
    """Return the job's name from the title of one of its runs. None if the title has only the job's id."""
    found = _RUN_TITLE.fullmatch(title or "")
    return found[1] if found and found[1] not in (job, f"cron {job}") else None
