"""Tokens and cost for each source. Usage: python spend_by_source.py [STATE_DB]"""

import sys

from sqlalchemy import func, select

import hermes_orm
from hermes_orm import HermesSession, Usage

spend = (
    select(HermesSession.source, func.sum(Usage.total_tokens), func.sum(Usage.cost_usd))
    .join(HermesSession.usage)
    .group_by(HermesSession.source)
    .order_by(HermesSession.source)
)

with hermes_orm.open(*sys.argv[1:]) as db, db.orm() as orm:
    for source, tokens, cost in orm.execute(spend):
        print(f"{source:10} {tokens:12,} tokens  {'no price' if cost is None else f'${cost:.2f}'}")
