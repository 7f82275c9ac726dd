"""Each source's cost against its budget, from a data frame. Usage: python budgets.py [STATE_DB]"""

import sys

import pandas
from sqlalchemy import select

import hermes_orm
from hermes_orm import queries

frame = pandas.DataFrame({"source": ["slack", "telegram"], "usd": [10.0, 5.0]})  # Or pandas.read_excel(...).

with hermes_orm.open(*sys.argv[1:]) as db:
    budget = db.bring(frame)
    spent = queries.usage_by("source", since="2026-06-01", until="2026-07-01").subquery()
    left = (budget.c.usd - spent.c.cost_usd).label("left")
    report = select(budget, spent.c.cost_usd, left).outerjoin(spent, spent.c.source == budget.c.source)
    print(pandas.read_sql(report, db.engine).round(2).to_string(index=False))
