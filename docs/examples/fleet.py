"""Sends every profile of this host to a warehouse, or to a folder of Parquet files. Run it from a timer on each host.

Usage: python fleet.py HOST URL_OR_FOLDER
"""

import sys
from pathlib import Path

from sqlalchemy import literal, select

import hermes_orm
from hermes_orm import HermesSession, Usage, warehouse

host, target = sys.argv[1:]
failed = False

for profile, path in hermes_orm.find_profiles().items():
    origin = f"{host}/{profile}"
    try:
        with hermes_orm.open(path) as db:
            if "://" in target:
                print(origin, warehouse.sync(db, target, origin=origin))
            else:
                about = (literal(origin).label("origin"), HermesSession.started, HermesSession.owner_id)
                usage = select(Usage, *about).outerjoin(Usage.session)
                print(origin, hermes_orm.export(db, usage, Path(target, f"{host}.{profile}.parquet")), "rows")
    except (hermes_orm.HermesError, OSError) as error:  # One bad profile should not hold back the others.
        print(origin, error, file=sys.stderr)
        failed = True

sys.exit(failed)
