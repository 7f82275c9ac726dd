"""Cost for each customer in a PostgreSQL table. Usage: python cost_by_customer.py URL [STATE_DB]"""

import sys

from sqlalchemy import create_engine, func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

import hermes_orm
from hermes_orm import HermesSession, Usage


class Crm(DeclarativeBase):
    pass


class Customer(Crm):
    __tablename__ = "customers"

    id: Mapped[int] = mapped_column(primary_key=True)  # Hermes has it as text, in user_id.
    name: Mapped[str]


crm = create_engine(sys.argv[1])  # postgresql+psycopg://user@host/database

with hermes_orm.open(*sys.argv[2:]) as db, db.orm() as orm:
    customer = db.bring(Customer, bind=crm)
    costs = (
        select(customer.name, func.sum(Usage.total_tokens), func.sum(Usage.cost_usd))
        .join_from(Usage, Usage.session)
        .outerjoin(customer, customer.id == HermesSession.owner_id)  # Outer, so that the rows add up to the total.
        .group_by(customer.id)
        .order_by(customer.name.nulls_first())
    )
    for name, tokens, cost in orm.execute(costs):
        print(f"{name or '(no customer)':16} {tokens:12,} tokens  {'no price' if cost is None else f'${cost:.2f}'}")

crm.dispose()
