"""Finds the user rows that only join the texts of several earlier requests. Such a row is not a new message."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice, tee

from ..rows import Row, Segment, comparable

_SEPARATOR = "\n\n"
# A row that is this close in time to its neighbour was written in a batch with it.
_AT_ONCE_SECONDS = 0.1


def find_joined_by_compaction(user_rows: Sequence[Row]) -> None:
    """Find the rows in which micro-compaction joined several requests. Such a row has the time of the first request.

    Micro-compaction is an option with which Hermes compacts a little after every turn.
    """
    indexes: dict[object, int] = {}
    for index, row in enumerate(user_rows):
        start = indexes.setdefault(row.time, index)
        if start < index and _SEPARATOR in row.wrapped_text and user_rows[start].comparable_text != row.comparable_text:
            row.joined_requests = _requests_joined_in(row, islice(user_rows, start, index), skipping=True)


def _requests_joined_in(row: Row, candidates: Iterable[Row], *, skipping: bool) -> Sequence[Row]:
    """Return the candidates whose texts, joined by blank lines, make up the row's whole text. Otherwise return none.

    The text must begin with the first candidate. With ``skipping``, later candidates that do not fit are passed over.
    """
    bare, wrapped = tee(candidates)
    return _split_into_requests(row.comparable_text, bare, skipping) or _split_into_requests(
        comparable(row.wrapped_text), wrapped, skipping
    )


def _split_into_requests(joined: str, candidates: Iterable[Row], skipping: bool) -> Sequence[Row]:
    requests: list[Row] = []
    text, position = joined + _SEPARATOR, 0
    for candidate in candidates:
        found = next(
            (variant for variant in candidate.comparable_variants if text.startswith(variant + _SEPARATOR, position)),
            None,
        )
        if found and not candidate.joined_requests:
            requests.append(candidate)
            position += len(found + _SEPARATOR)
            if position == len(text):
                return requests if len(requests) > 1 else ()
        elif not (requests and skipping):
            break
    return ()


def find_joined_unanswered(family: Sequence[Segment]) -> None:
    """Find the rows that join consecutive requests that had no reply between them.

    Hermes joins such requests before it sends them to the model, and it can then store the joined text as a new row.
    """
    # A run is a list of consecutive requests. This maps the first line of a request to its run and its index there.
    runs: dict[str, tuple[list[Row], int]] = {}
    for segment in family:
        run: list[Row] = []
        for index, row in enumerate(segment.rows):
            if not row.is_request:
                run = []
                continue
            if (
                runs
                and _SEPARATOR in row.wrapped_text
                and not row.joined_requests
                and (lines := _first_lines(row) & runs.keys())
            ):
                earlier, start = runs[min(lines)]
                neighbours = segment.rows[max(index - 1, 0) : index] + segment.rows[index + 1 : index + 2]
                # A person could have typed the same text again. So we also require that the row directly follows the
                # run, holds a summary, or was written in a batch.
                if (
                    earlier is run
                    or row.has_summary
                    or any(row.seconds_after(n) < _AT_ONCE_SECONDS for n in neighbours)
                ):
                    row.joined_requests = _requests_joined_in(row, islice(earlier, start, None), skipping=False)
            if not row.joined_requests and not (run and row.copy_of is run[-1]):
                if run:
                    runs.update(dict.fromkeys(_first_lines(run[-1]), (run, len(run) - 1)))
                run.append(row)


def _first_lines(row: Row) -> set[str]:
    return {variant.partition("\n")[0] for variant in row.comparable_variants}
