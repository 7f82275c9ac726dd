"""One month's cost by team: of every profile on this machine or, given a warehouse's URL, of a whole fleet.

The CSV file has the columns user_id and team, and one row for each user.

Usage: python chargeback.py members.csv 2026-06 Europe/Berlin [URL]
"""

import csv
import sys
from datetime import date, timedelta

import hermes_orm
from hermes_orm import HermesSession, queries

members_file, month, zone, *url = sys.argv[1:]
first = date.fromisoformat(f"{month}-01")
after = (first + timedelta(days=31)).replace(day=1)

# Only this line differs between a laptop and a fleet.
db = hermes_orm.open(warehouse=url[0]) if url else hermes_orm.open(profile="*")

with db, db.orm() as orm, open(members_file, newline="", encoding="utf-8-sig") as file:
    members = db.bring(csv.DictReader(file))
    # A subagent's owner is the user who started it. The outer join keeps the spend of those who are in no team.
    by_team = queries.usage_by(members.c.team, since=first, until=after, tz=zone).outerjoin(
        members, members.c.user_id == HermesSession.owner_id
    )
    for row in orm.execute(by_team):
        unpriced = f" and {row.unpriced_tokens:,} tokens without a price" if row.unpriced_tokens else ""
        print(f"{row.team or '(no team)':<20} {row.total_tokens:>14,} tokens  ${row.cost_usd or 0:,.2f}{unpriced}")
