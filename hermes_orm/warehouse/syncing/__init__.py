"""A sync: adds what has changed in one profile to a warehouse, in one transaction. ``run`` has its steps.

1. ``identifying`` finds the stored session, if any, for each session in the file.
2. ``snapshot_reader`` reads the file: ``listing`` reads all its sessions, and ``entries`` reads the messages of the
   families that ``sending`` finds changed. ``kept_lineage`` restores the parents and owners that pruning removed.
3. ``family_update`` merges each family into its stored rows. ``recognising`` finds the messages that are stored
   already, ``judging`` decides whether each session is ahead of the stored one or behind it, and ``merging`` adds the
   new messages. Then ``updating`` adds the spend by ``rules.spend.ledger``, and dates it by
   ``rules.spend.closed_days``. ``spend_rows`` turns that spend into rows.
4. ``storing`` writes the rows that differ, leaving out whatever a user has asked to forget. ``prompts`` and
   ``delegations`` write their own tables.

A *mirror* is a sync that also deletes what the file no longer has. ``mirroring`` works out beforehand what that is.

A *family* is a session with its continuations and branches: all the sessions among which a message can repeat.
An *entry* is a message with the calls that it made and the turn that it began.
An *opening* is a copy of a parent's message with which a branch begins. Other copies are not stored.
A session's *outline* is its id and its lineage, which a sync holds for every session, changed or not.
Throughout, ``found`` is what the file has, and ``stored`` what the warehouse has.
"""
