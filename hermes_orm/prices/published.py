"""The dated rates that the package genai-prices ships."""

from __future__ import annotations

from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from ..errors import MissingExtra
from ..rules.unix_times import to_datetime
from .published_names import find_model
from .rates import Rates

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice

# The list cannot say that a seller has no peak hours on weekends. It notes from when that holds in a comment.
_WEEKENDS_OFF_PEAK_SINCE = {"deepseek": date(2026, 8, 23)}
_SATURDAY = 5
# What an entry can charge for every call, besides the four kinds of tokens that we price.
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")


class _Handover(NamedTuple):
    """A seller's name that passed from model to model, for a list that has only the first one's rates for it."""

    listed_until: datetime
    successor: str
    successor_since: datetime


# DeepSeek's price page gives the first time. The names then meant V3.1 and V3.2, whose rates at DeepSeek the list
# lacks before 0.4.2, and from 24 April 2026 V4 Flash, which reached its listed rate for cached tokens on the 26th.
_TO_FLASH = _Handover(datetime(2025, 9, 5, 16, tzinfo=UTC), "deepseek-v4-flash", datetime(2026, 4, 27, tzinfo=UTC))
_HANDOVERS = {("deepseek", "deepseek-chat"): _TO_FLASH, ("deepseek", "deepseek-reasoner"): _TO_FLASH}


class _Period(NamedTuple):
    """Rates, and the list's condition for them: a first day, a daily window, or None for always."""

    condition: Any
    rates: Rates | None

    def holds(self, moment: datetime) -> bool:
        return self.condition is None or bool(self.condition.active(moment))


class _Era(NamedTuple):
    """The usual rates from some day on, and the peak hours that the list names right after them."""

    usual: _Period
    peaks: list[_Period]


class _Schedule:
    """One model's rates over time."""

    def __init__(self, seller: str, entry: ModelInfo) -> None:
        free = entry.id.endswith(":free")
        if isinstance(entry.prices, list):
            periods = [_Period(item.constraint, _rates_of(item.prices, free)) for item in entry.prices]
        else:
            periods = [_Period(None, _rates_of(entry.prices, free))]
        self._eras = _eras_of(periods)
        self._weekends_since = _WEEKENDS_OFF_PEAK_SINCE.get(seller, date.max)
        self.handover = _HANDOVERS.get((seller, entry.id)) if len(self._eras) == 1 else None
        self.varies = len({period.rates for era in self._eras for period in (era.usual, *era.peaks)}) > 1

    def rates(self, time: float | None) -> Rates | None:
        if not self.varies:
            return self._eras[0].usual.rates
        if (moment := to_datetime(time)) is None:
            return None
        place = max((place for place, era in enumerate(self._eras) if era.usual.holds(moment)), default=0)
        era, *later = self._eras[place:]
        if moment.weekday() >= _SATURDAY and moment.date() >= self._weekends_since:
            return era.usual.rates
        if own := [peak for peak in era.peaks if peak.holds(moment)]:
            return own[-1].rates
        # The list keeps one set of peak rates. Its oldest rates are from before there were any; the others' are lost.
        is_lost = place > 0 and any(peak.holds(moment) for other in later for peak in other.peaks)
        return None if is_lost else era.usual.rates


def _eras_of(periods: list[_Period]) -> list[_Era]:
    eras: list[_Era] = []
    for period in periods:
        if not hasattr(period.condition, "start_time"):
            eras.append(_Era(period, []))
        elif eras:
            eras[-1].peaks.append(period)
        else:
            eras.append(_Era(_Period(None, None), [period]))
    return eras or [_Era(_Period(None, None), [])]


class PublishedPrices:
    def __init__(self) -> None:
        try:
            from genai_prices import __version__

            # The package's current snapshot may be one that the program has downloaded. This is the shipped one.
            from genai_prices.data import providers
        except ImportError as error:
            raise MissingExtra("The published price list", "prices") from error
        self.digest = f"genai-prices {__version__}"
        self._providers = {provider.id: provider for provider in providers}
        self._schedules: dict[tuple[str, str], _Schedule | None] = {}

    def rates(self, model: str, provider: str, time: float | None) -> Rates | None:
        schedule = self._schedule(model, provider)
        if schedule and (handover := schedule.handover):
            if time is None or handover.listed_until.timestamp() <= time < handover.successor_since.timestamp():
                return None
            if time >= handover.successor_since.timestamp():
                schedule = self._schedule(handover.successor, provider)
        return schedule.rates(time) if schedule else None

    def goes_by_time(self, model: str, provider: str) -> bool:
        schedule = self._schedule(model, provider)
        return schedule is not None and (schedule.varies or schedule.handover is not None)

    def _schedule(self, model: str, provider: str) -> _Schedule | None:
        if (model, provider) not in self._schedules:
            found = find_model(self._providers, model, provider)
            self._schedules[model, provider] = _Schedule(*found) if found else None
        return self._schedules[model, provider]


def _rates_of(price: ModelPrice, free: bool) -> Rates | None:
    plain = _base_tier(price.input_mtok)
    if plain is None:  # An entry without rates for tokens can also be billed in another way.
        return Rates(0.0, 0.0, 0.0, 0.0) if free else None
    if any(getattr(price, charge, None) for charge in _OTHER_CHARGES):
        return None
    read, write = _base_tier(price.cache_read_mtok), _base_tier(price.cache_write_mtok)
    # In this list cached tokens are part of the input, so without a rate of their own they cost the same.
    return Rates(
        plain, _base_tier(price.output_mtok), plain if read is None else read, plain if write is None else write
    )


def _base_tier(rate: Any) -> float | None:
    """Higher tiers go by the size of one request, which a session's sum does not tell."""
    return None if rate is None else float(getattr(rate, "base", rate))
