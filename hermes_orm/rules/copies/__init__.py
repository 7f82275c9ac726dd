"""Finds the rows that repeat an earlier message. Hermes writes such copies when it compacts, branches or rewrites.

Each rule sets ``Row.copy_of`` or ``Row.joined_requests``. Equal text alone never makes a copy, because people do say
"yes" twice.

- ``exact``: the copy has its original's uid or time, or a header that says that it is restated.
- ``joined``: one row holds the text of several earlier requests.
- ``stored_twice``: two parts of Hermes each stored the same request.
- ``alignment``, ``resent`` and ``rewrites``: the copy has a new time and no uid in common with its original, so only
  the order and content of the rows show it. All three use ``matching``.
"""
