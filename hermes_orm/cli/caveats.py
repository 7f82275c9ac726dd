"""The notes that go with a report, as text and as JSON."""

from __future__ import annotations

from collections.abc import Sequence

from ..queries.calendar import UNITS
from ..queries.report_figures import Figures, Grouping
from ..rules.spend.counters import MAX_USD_PER_TOKEN
from .output import counted, dollars


def caveats(figures: Figures, by: Sequence[Grouping], failed: Sequence[str]) -> list[str]:
    """Return the notes that tell a reader where the report's figures are incomplete or only estimates."""
    total, found = figures.total, []
    if failed:
        found.append(f"Incomplete: these profiles could not be read: {', '.join(failed)}.")
    if drifted := [profile.name for profile in figures.profiles if profile.data_quality.has_lost_columns]:
        found.append(f"Unreliable: columns are gone from {', '.join(drifted)}: see `hermes-orm drift`.")
    if strays := sum(profile.data_quality.unreadable_rows for profile in figures.profiles):
        found.append(f"Unreadable cells in {counted(strays, 'row')} are left out: see `hermes-orm info`.")
    if too_dear := sum(profile.data_quality.too_dear_sessions for profile in figures.profiles):
        found.append(
            f"Doubtful: Hermes priced {counted(too_dear, 'session')} at over ${MAX_USD_PER_TOKEN} a token, which no "
            "model costs. Those tokens count as unpriced: see `hermes-orm info`, and price them with --prices."
        )
    if unknown := figures.rows_of_unknown_kinds:
        found.append(
            f"Hermes wrote {counted(unknown, 'row')} of kinds that this release does not know: see `hermes-orm info`."
        )
    if threads := figures.shared_threads:
        found.append(f"Includes {counted(threads, 'shared thread')}, whose spend is all stored as the first sender's.")
    if figures.listed_cost_usd is not None:
        found.append(f"{dollars(figures.listed_cost_usd)} of the cost comes from a price list.")
    if figures.blank_rates:
        found.append(f"The price list leaves blank a rate that is needed for: {', '.join(figures.blank_rates)}.")
    found += _gaps_in_cost(figures)
    if total.total_tokens and (figures.period.is_bounded or any(name in UNITS for names in by for name in names)):
        found.append("The split by day is an estimate: a session's usage is shared among its replies.")
    return found


def _gaps_in_cost(figures: Figures) -> list[str]:
    """Return a note for each thing that the cost leaves out, or else one that says that every token has a price."""
    total, found = figures.total, []
    if total.unpriced_tokens:
        share = total.unpriced_tokens / total.total_tokens
        found.append(f"{total.unpriced_tokens:,} tokens ({share:.1%}) have no price, and are in no cost.")
    if partly := figures.partly_priced_sessions:
        found.append(f"The cost of {counted(partly, 'session')} leaves out calls for which Hermes had no price.")
    if silent := figures.sessions_without_usage:
        found.append(f"{counted(silent, 'session')} {'has' if silent == 1 else 'have'} replies and no recorded usage.")
    return found or (["0 tokens have no price."] if total.total_tokens else [])
