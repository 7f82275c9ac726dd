"""One month's cost by team, over every host of a warehouse.

The table `members` is your own, in the warehouse's PostgreSQL database. It has one row for each user id.

Usage: python chargeback.py URL 2026-06 Europe/Berlin
"""

import sys
from datetime import date, timedelta

from sqlalchemy import Text, column, table

from hermes_orm import warehouse
from hermes_orm.warehouse import WarehouseSession, queries

url, month, zone = sys.argv[1:]
first = date.fromisoformat(f"{month}-01")
after = (first + timedelta(days=31)).replace(day=1)

members = table("members", column("user_id", Text), column("team", Text))
# A subagent's owner is the user who started it. The outer join keeps the spend of those who are in no team.
by_team = queries.usage_by(members.c.team, since=first, until=after, tz=zone).outerjoin(
    members, members.c.user_id == WarehouseSession.owner_id
)

with warehouse.open(url) as fleet, fleet.orm() as orm:
    for row in orm.execute(by_team):
        unpriced = f" and {row.unpriced_tokens:,} tokens without a price" if row.unpriced_tokens else ""
        print(f"{row.team or '(no team)':<20} {row.total_tokens:>14,} tokens  ${row.cost_usd or 0:,.2f}{unpriced}")
