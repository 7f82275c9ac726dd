"""What Hermes' cost columns mean."""

from __future__ import annotations

# Counters and costs beyond these come from damage, and would swamp or overflow every sum.
MAX_COUNTER = 10**15
MAX_COST = 10**9


def cost_basis(actual: float, estimated: float, status: object, billing_mode: object) -> str:
    """Say which figure is the cost. A stored 0 can mean free, not billed yet, or not priced.

    ``status`` describes only the latest call, so it decides only when both sums are 0.
    """
    if actual > 0:
        return "actual"
    if estimated > 0:
        return "estimated"
    if status in ("included", "actual", "estimated"):
        return str(status)
    return "included" if billing_mode == "subscription_included" else "unknown"
