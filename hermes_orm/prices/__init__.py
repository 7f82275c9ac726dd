"""Price lists: the user's own, or the published one."""

from .argument import Prices, load_prices
from .rates import PriceList, Rates

__all__ = ["PriceList", "Prices", "Rates", "load_prices"]
