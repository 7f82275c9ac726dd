"""Tokens for each day and model, as a data frame. Usage: python into_pandas.py [STATE_DB]"""

import sys

import pandas

import hermes_orm
from hermes_orm import queries

engine = hermes_orm.create_readonly_engine(*sys.argv[1:])  # In a notebook, keep it: its copy goes when it does.
usage = pandas.read_sql(queries.usage_by("day", "model"), engine)
print(usage.pivot_table(index="day", columns="model", values="total_tokens", aggfunc="sum", fill_value=0))
