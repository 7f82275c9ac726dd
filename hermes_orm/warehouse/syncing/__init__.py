"""A sync: adds what has changed in one profile to a warehouse, in one transaction. ``run`` has its steps.

1. ``identifying`` finds the stored session, if any, for each of the file's.
2. ``snapshot_reader`` reads the file: ``listing`` has all its sessions, and ``entries`` the messages of those families
   that ``sending`` finds changed. ``kept_lineage`` gives back the parents and owners that pruning took.
3. ``family_update`` lays each family over its stored rows. ``recognising`` finds the messages that are stored already,
   ``judging`` says whether each session has gone on, and ``merging`` adds the new messages. Then ``updating`` adds the
   spend by ``rules.spend.ledger``, and dates it by ``rules.spend.closed_days``.
4. ``storing`` writes the rows that differ, without what was to be forgotten.

A *family* is a session with its continuations and branches: all the sessions among which a message can repeat.
An *entry* is a message with the calls that it made and the turn that it began.
A session's *outline* is its id and its lineage, which a sync holds for every session, changed or not.
Throughout, ``found`` is what the file has, and ``stored`` what the warehouse has.
"""
