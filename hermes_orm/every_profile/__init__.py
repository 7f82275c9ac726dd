"""Several live profiles as one snapshot, for ``profile="*"``.

Each ``profile`` has a snapshot of its own. ``identities`` finds the sessions that several of them hold, and gives each
session its id. ``merging`` makes one session of clones that differ. ``snapshot`` has the tables of ``layout``, and
fills each by ``copying`` the profiles' rows when a statement first needs it. Text is never copied.
"""
