"""Reads the tables of Hermes that the rules need and that have no model. A file can lack any of them."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection

from ..rules.admissions import (
    ADMISSIONS,
    CRON_REQUEST,
    KANBAN_REQUEST,
    META,
    POLICY_KEY,
    TABLES_WITHOUT_MODELS,
    CronJob,
    job_in_policy,
    job_in_request,
    task_in_request,
)
from ..rules.lineage import Key

_REQUESTS = f"""
    SELECT CAST(target_session_id AS BLOB), CAST(request_id AS TEXT), principal_id FROM {ADMISSIONS} NOT INDEXED
    WHERE instr(request_id, ?) = 1
"""
_POLICY = f"SELECT CAST(value AS BLOB) FROM {META} WHERE key = '{POLICY_KEY}' || CAST(? AS TEXT)"


def columns_of(connection: sqlite3.Connection, table: str) -> set[str]:
    """The columns of a table; none if it is absent."""
    return {name for (name,) in connection.execute("SELECT lower(name) FROM pragma_table_info(?)", (table,))}


def _is_usable(connection: sqlite3.Connection, table: str) -> bool:
    return columns_of(connection, table).issuperset(TABLES_WITHOUT_MODELS[table])


def cron_jobs(connection: sqlite3.Connection, of_scheduler: Collection[Key]) -> dict[Key, CronJob]:
    """Return the cron job of each run, by the run's first session.

    ``of_scheduler`` are the sessions whose user is the scheduler.
    """
    requests = _requests(connection, CRON_REQUEST)
    jobs = {key: job for key, request, principal in requests if (job := job_in_request(request, principal))}
    for key in {*of_scheduler, *(key for key, _, _ in requests)} if _is_usable(connection, META) else ():
        for (policy,) in connection.execute(_POLICY, (key,)):
            if job := job_in_policy(policy):
                jobs[key] = job
    return jobs


def kanban_requests(connection: sqlite3.Connection) -> dict[Key, str]:
    """Return the kanban task that each session's request names. The caller ignores sessions that are not workers."""
    requests = _requests(connection, KANBAN_REQUEST)
    return {key: task for key, request, _ in requests if (task := task_in_request(request))}


def _requests(connection: sqlite3.Connection, prefix: str) -> list[tuple[Key, str, str | None]]:
    return connection.execute(_REQUESTS, (prefix,)).fetchall() if _is_usable(connection, ADMISSIONS) else []
