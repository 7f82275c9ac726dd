"""Sends every profile of this host to a warehouse, or to a folder of Parquet files. Run it from a timer on each host.

Usage: python fleet.py HOST URL_OR_FOLDER
"""

import sys
from pathlib import Path

from sqlalchemy import literal

import hermes_orm
from hermes_orm import HermesSession, Usage, queries, warehouse

host, target = sys.argv[1:]
failed = False

of_session = Usage.session_id, HermesSession.started, "owner_id", "source", "cron_job"
of_usage = "model", "provider", "task", Usage.cost_basis, Usage.from_counters
spend = queries.usage_by("hour", "day", *of_session, *of_usage, tz="UTC")

for profile, path in hermes_orm.find_profiles().items():
    origin = f"{host}/{profile}"
    try:
        with hermes_orm.open(path) as db:
            if "://" in target:
                print(origin, warehouse.sync(db, target, origin=origin))
            else:
                usage = spend.add_columns(literal(origin).label("origin"))
                print(origin, hermes_orm.export(db, usage, Path(target, f"{host}.{profile}.parquet")), "rows")
    except (hermes_orm.HermesError, OSError) as error:  # One bad profile should not hold back the others.
        print(origin, error, file=sys.stderr)
        failed = True

sys.exit(failed)
