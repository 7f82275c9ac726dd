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

# The day from which a provider has no peak hours on weekends. genai-prices cannot express weekdays in its data, and
# mentions this date only in a comment.
_WEEKENDS_OFF_PEAK_SINCE = {"deepseek": date(2026, 8, 23)}
_SATURDAY = 5
# Charges that we cannot work out from the four token counts. A model that has one of them stays unpriced.
_OTHER_CHARGES = ("requests_kcount", "output_reasoning_mtok", "output_citation_mtok")


class _ReusedName(NamedTuple):
    """A model name that its provider later reused for other models, while the list kept the first model's rates.

    The listed rates apply before ``listed_until``, and the rates of the model ``successor`` from ``successor_since``.
    In between, the rates are unknown.
    """

    listed_until: datetime
    successor: str
    successor_since: datetime


# DeepSeek's price page ends the listed rates on 5 September 2025. Its two names then meant V3.1 and V3.2, whose rates
# genai-prices lacks before version 0.4.2. From 24 April 2026 they meant V4 Flash, whose rate for cached tokens reached
# the listed one on 26 April.
_TO_FLASH = _ReusedName(datetime(2025, 9, 5, 16, tzinfo=UTC), "deepseek-v4-flash", datetime(2026, 4, 27, tzinfo=UTC))
_REUSED_NAMES = {("deepseek", "deepseek-chat"): _TO_FLASH, ("deepseek", "deepseek-reasoner"): _TO_FLASH}


class _ConditionalRates(NamedTuple):
    """Rates, and the list's condition for them: a first day, some hours of each day, or None for always."""

    condition: Any
    rates: Rates | None

    def apply_at(self, moment: datetime) -> bool:
        return self.condition is None or bool(self.condition.active(moment))


class _RatePeriod(NamedTuple):
    """The rates between two price changes: the usual rates, and any rates for peak hours."""

    usual: _ConditionalRates
    peaks: list[_ConditionalRates]


class _Schedule:
    """One model's rates over time."""

    def __init__(self, provider_id: str, entry: ModelInfo) -> None:
        free = entry.id.endswith(":free")
        if isinstance(entry.prices, list):
            entries = [_ConditionalRates(item.constraint, _rates_of(item.prices, free)) for item in entry.prices]
        else:
            entries = [_ConditionalRates(None, _rates_of(entry.prices, free))]
        self._periods = _rate_periods(entries)
        self._weekends_since = _WEEKENDS_OFF_PEAK_SINCE.get(provider_id, date.max)
        # If the list itself has dated rates for the name, they are used instead of _REUSED_NAMES.
        self.reused_name = _REUSED_NAMES.get((provider_id, entry.id)) if len(self._periods) == 1 else None
        self.varies = len({item.rates for period in self._periods for item in (period.usual, *period.peaks)}) > 1

    def rates(self, time: float | None) -> Rates | None:
        if not self.varies:
            return self._periods[0].usual.rates
        if (moment := to_datetime(time)) is None:
            return None
        index = max((index for index, period in enumerate(self._periods) if period.usual.apply_at(moment)), default=0)
        period, *later = self._periods[index:]
        if moment.weekday() >= _SATURDAY and moment.date() >= self._weekends_since:
            return period.usual.rates
        if current_peaks := [peak for peak in period.peaks if peak.apply_at(moment)]:
            return current_peaks[-1].rates
        # The list keeps only the latest peak rates. So in an earlier period, the rate of a peak hour is unknown. The
        # first period is the exception, because it is from before the provider had peak hours.
        is_peak_rate_unknown = index > 0 and any(peak.apply_at(moment) for other in later for peak in other.peaks)
        return None if is_peak_rate_unknown else period.usual.rates


def _rate_periods(entries: list[_ConditionalRates]) -> list[_RatePeriod]:
    """Group a model's entries into periods. An entry for peak hours belongs to the dated entry before it."""
    periods: list[_RatePeriod] = []
    for item in entries:
        if not hasattr(item.condition, "start_time"):
            periods.append(_RatePeriod(item, []))
        elif periods:
            periods[-1].peaks.append(item)
        else:
            periods.append(_RatePeriod(_ConditionalRates(None, None), [item]))
    return periods or [_RatePeriod(_ConditionalRates(None, None), [])]


class PublishedPrices:
    def __init__(self) -> None:
        try:
            from genai_prices import __version__

            # Use the data that the package ships. Its "current snapshot" could be one that the user's program has
            # downloaded.
            from genai_prices.data import providers
        except ImportError as error:
            raise MissingExtra("The published price list", "prices") from error
        self.digest = f"genai-prices {__version__}"
        self._providers = {provider.id: provider for provider in providers}
        self._schedules: dict[tuple[str, str], _Schedule | None] = {}

    def rates(self, model: str, provider: str, time: float | None) -> Rates | None:
        schedule = self._schedule(model, provider)
        if schedule and (reused_name := schedule.reused_name):
            if time is None or reused_name.listed_until.timestamp() <= time < reused_name.successor_since.timestamp():
                return None
            if time >= reused_name.successor_since.timestamp():
                schedule = self._schedule(reused_name.successor, provider)
        return schedule.rates(time) if schedule else None

    def depends_on_time(self, model: str, provider: str) -> bool:
        schedule = self._schedule(model, provider)
        return schedule is not None and (schedule.varies or schedule.reused_name is not None)

    def _schedule(self, model: str, provider: str) -> _Schedule | None:
        if (model, provider) not in self._schedules:
            found = find_model(self._providers, model, provider)
            self._schedules[model, provider] = _Schedule(*found) if found else None
        return self._schedules[model, provider]


def _rates_of(price: ModelPrice, free: bool) -> Rates | None:
    input_rate = _base_tier(price.input_mtok)
    # A model without token rates may be billed in another way, so it is free only if its name says so.
    if input_rate is None:
        return Rates(0.0, 0.0, 0.0, 0.0) if free else None
    if any(getattr(price, charge, None) for charge in _OTHER_CHARGES):
        return None
    read, write = _base_tier(price.cache_read_mtok), _base_tier(price.cache_write_mtok)
    # genai-prices counts cached tokens as input, so they cost the input rate unless they have a rate of their own.
    return Rates(
        input_rate,
        _base_tier(price.output_mtok),
        input_rate if read is None else read,
        input_rate if write is None else write,
    )


def _base_tier(rate: Any) -> float | None:
    """Return a rate's lowest tier. Higher tiers depend on the size of one request, and Hermes stores only sums."""
    return None if rate is None else float(getattr(rate, "base", rate))
