"""Price lists: the user's own, or the published one.

- ``loading`` turns the ``prices`` argument into a ``PriceList``, whose interface is in ``rates``.
- ``user_list`` looks up rates in the user's list. ``csv_file``, ``headers``, ``cell_values`` and ``dates`` parse it.
- ``published`` looks up rates in the package genai-prices. ``published_names`` finds a model's entry there.
- ``stored`` converts a list to and from the text that a warehouse keeps.

``facts.pricing`` applies the rates to usage.
"""

from .loading import Prices, load_prices
from .rates import PriceList, Rates

__all__ = ["PriceList", "Prices", "Rates", "load_prices"]
