"""The job or task that a session ran for, under the unified runtime, where its id is only a hash.

The gateway notes each input that it admits in ``session_admissions``, and keeps a session's launch policy in
``state_meta``. A client chooses its own request ids, so one counts only with the right principal or source.
"""

from __future__ import annotations

from typing import NamedTuple

from .cells import json_object, json_value

ADMISSIONS, META = "session_admissions", "state_meta"
# The tables that the rules read and that have no model, each with the columns without which it is passed over.
FURTHER_TABLES = {ADMISSIONS: ("request_id", "principal_id", "target_session_id"), META: ("key", "value")}

SCHEDULER = "cron-owner"  # The principal of every run of a job.
POLICY_KEY = "gateway.local_policy.v1:"  # Followed by the session's id.
CRON_REQUEST, KANBAN_REQUEST = "cron:", "kanban:"


class CronJob(NamedTuple):
    id: str
    name: str | None = None


def job_in_request(request_id: str | None, principal: str | None) -> CronJob | None:
    """A request id is ``cron:<job>:<execution>``. With further colons, only the policy says where the job ends."""
    match (request_id or "").split(":"):
        case ["cron", job, execution] if principal == SCHEDULER and job and execution:
            return CronJob(job)
    return None


def job_in_policy(cell: object) -> CronJob | None:
    """The job as the scheduler had it when the run began."""
    match json_object(cell):
        case {"principal_id": principal, "policy": {"request_json": request}} if principal == SCHEDULER:
            match json_object(request):
                case {"cron_job": {"id": str(job)} as found} if job:
                    name = found.get("name")
                    return CronJob(job, name if isinstance(name, str) and name not in ("", job) else None)
    return None


def task_in_request(request_id: str | None) -> str | None:
    """A worker's request id is ``kanban:["<board>","<task>",<attempt>]``."""
    prefix, _, attempt = (request_id or "").partition(":")
    match prefix, json_value(attempt):
        case "kanban", [_, str(task), _]:
            return task or None
    return None
