"""Finds the scheduled job or kanban task that a session ran for, under the unified runtime.

There a session's id is only a hash, so we read two other tables. ``session_admissions`` has a row (an *admission*) for
each input that the gateway accepted, with a request id and the identity of the sender (the *principal*). ``state_meta``
has the settings that the session was started with (its *policy*).

Any client can choose any request id, so we trust one only if the principal or the session's source agrees with it.
"""

from __future__ import annotations

from typing import NamedTuple

from .cells import json_object, json_value

ADMISSIONS, META = "session_admissions", "state_meta"
# The tables that the rules read but that have no model, with their required columns. A table that lacks one of those
# columns is ignored.
TABLES_WITHOUT_MODELS = {ADMISSIONS: ("request_id", "principal_id", "target_session_id"), META: ("key", "value")}

SCHEDULER = "cron-owner"  # The principal of every run of a job.
POLICY_KEY = "gateway.local_policy.v1:"  # Followed by the session's id.
CRON_REQUEST, KANBAN_REQUEST = "cron:", "kanban:"


class CronJob(NamedTuple):
    id: str
    name: str | None = None


def job_in_request(request_id: str | None, principal: str | None) -> CronJob | None:
    """Read the job from a request id of the form ``cron:<job>:<execution>``.

    An id with more colons is ambiguous and gives None. ``job_in_policy`` can still find the job.
    """
    match (request_id or "").split(":"):
        case ["cron", job, execution] if principal == SCHEDULER and job and execution:
            return CronJob(job)
    return None


def job_in_policy(cell: object) -> CronJob | None:
    """Read the job's id and name, as they were when the run began, from a session's policy."""
    match json_object(cell):
        case {"principal_id": principal, "policy": {"request_json": request}} if principal == SCHEDULER:
            match json_object(request):
                case {"cron_job": {"id": str(job)} as found} if job:
                    name = found.get("name")
                    return CronJob(job, name if isinstance(name, str) and name not in ("", job) else None)
    return None


def task_in_request(request_id: str | None) -> str | None:
    """Read the task from a kanban worker's request id, which is ``kanban:["<board>","<task>",<attempt>]``."""
    prefix, _, attempt = (request_id or "").partition(":")
    match prefix, json_value(attempt):
        case "kanban", [_, str(task), _]:
            return task or None
    return None
