"""One Session over two databases, with a query for each. Usage: python two_engines.py URL [STATE_DB]"""

import sys

from sqlalchemy import create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

import hermes_orm
from hermes_orm import queries


class Crm(DeclarativeBase):
    pass


class Customer(Crm):
    __tablename__ = "customers"

    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


crm = create_engine(sys.argv[1])
hermes = hermes_orm.create_readonly_engine(*sys.argv[2:])

with Session(binds={Crm: crm, hermes_orm.Base: hermes}) as orm:
    for row in orm.execute(queries.usage_by("owner_id")).all():
        if (row.owner_id or "").isdecimal() and (customer := orm.get(Customer, int(row.owner_id))):
            print(f"{customer.name:16} {row.total_tokens:12,} tokens")

crm.dispose()
