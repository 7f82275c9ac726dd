"""What a warehouse remembers for each origin: whether it keeps text, whether it redacts, and its price list.

A sync that leaves a choice out gets the remembered one, so an omission never deletes text, exposes a secret or drops
a cost.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import Connection, exists, select

from ..errors import BadInput
from ..facts.pricing import Pricing
from ..models import stored_tables as tables
from ..prices import PriceList
from ..prices.stored import from_text, to_text

# An upgrade stores this in ``price_list`` if an earlier release priced the origin with a list, but did not save it.
LIST_NOT_KEPT = "not kept"


@dataclass(frozen=True)
class RequestedChoices:
    """The options that the caller gave to one sync. None means that the remembered choice applies."""

    content: bool | None = None
    redact: bool | None = None
    prices: PriceList | Literal[False] | None = None
    reprice: bool | None = None


@dataclass(frozen=True)
class Choices:
    """The options that apply to one sync: the requested ones, with the remembered ones filling the gaps."""

    content: bool
    redact: bool
    pricing: Pricing | None
    # True if this sync turns ``redact`` on for an existing origin, whose stored text may still hold secrets.
    begins_redacting: bool = False
    ends_content: bool = False  # True if this sync turns ``content`` off.
    lacks_text_by_omission: bool = False  # The origin is new and left ``content`` out, while another has it.

    @property
    def cells(self) -> dict[str, Any]:
        """What to store in the origin's row."""
        return {
            "content": self.content,
            "redact": self.redact,
            "price_list": to_text(self.pricing.prices) if self.pricing else None,
            "reprice": bool(self.pricing and self.pricing.reprice),
        }

    @property
    def key(self) -> list[object]:
        """Plain values that differ whenever the same file would be stored differently."""
        return [self.content, self.redact, self.pricing.digest if self.pricing else None]


def choose(connection: Connection, origin: str, asked: RequestedChoices) -> Choices:
    """Combine the requested choices with those that the origin remembers.

    Call this with the origin locked, and store the result's ``cells`` in the same transaction. Otherwise it could
    overwrite the choices of a concurrent sync.
    """
    c = tables.origins.c
    stored = connection.execute(select(c.content, c.redact, c.price_list, c.reprice).where(c.origin == origin)).first()
    if stored is None:
        # A new origin sends no text. It redacts on a server, or in a file where another origin already redacts.
        is_server = connection.dialect.name != "sqlite"
        content, redact = False, is_server or connection.scalar(select(exists().where(c.redact)))
        price_list, reprice = None, False
    else:
        content, redact, price_list, reprice = stored
    return Choices(
        content=_asked_or_stored(asked.content, content),
        redact=_asked_or_stored(asked.redact, redact),
        pricing=_pricing(origin, asked, price_list, reprice=_asked_or_stored(asked.reprice, reprice)),
        begins_redacting=bool(stored is not None and asked.redact and not redact),
        lacks_text_by_omission=bool(
            stored is None and asked.content is None and connection.scalar(select(exists().where(c.content)))
        ),
        ends_content=bool(content and asked.content is False),
    )


def remembered(connection: Connection, origin: str) -> Choices:
    """Return an origin's stored choices. A sync needs those of the other origins that sent the same session."""
    c = tables.origins.c
    stored = connection.execute(select(c.content, c.redact, c.price_list, c.reprice).where(c.origin == origin)).one()
    has_list = stored.price_list not in (None, LIST_NOT_KEPT)
    return Choices(
        stored.content, stored.redact, Pricing(from_text(stored.price_list), stored.reprice) if has_list else None
    )


def _asked_or_stored(asked: bool | None, stored: object) -> bool:
    return bool(stored if asked is None else asked)


def _pricing(origin: str, asked: RequestedChoices, stored: str | None, *, reprice: bool) -> Pricing | None:
    if asked.prices is False or (asked.prices is None and stored is None):
        if asked.reprice:
            raise BadInput('reprice needs prices. Give the path of a CSV file, or "published".')
        return None
    if asked.prices is not None:
        return Pricing(asked.prices, reprice)
    if stored is None or stored == LIST_NOT_KEPT:
        raise BadInput(
            f"The costs of {origin!r} come from a price list, which an earlier release did not store. Sync once with "
            "--prices and that list, or with --no-prices for Hermes' own costs (in Python, prices=LIST or False)."
        )
    return Pricing(from_text(stored), reprice)
