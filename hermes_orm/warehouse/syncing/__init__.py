"""A sync: adds what has changed in one profile to a warehouse, in one transaction. ``run`` has its steps.

1. ``identifying`` finds the stored session, if any, for each of the file's.
2. ``reading``, ``listing`` and ``entries`` read the file's sessions, and those families whose key ``sending`` does not
   know. ``lineage`` gives back what pruning took.
3. ``families`` lays each family over its stored rows. ``recognising`` finds the messages that were seen, ``judging``
   says whether each session has gone on, and ``merging`` adds the new messages. Then ``updating`` adds the spend by
   ``rules.spend.ledger``, and ``closed_days`` dates it.
4. ``storing`` writes the rows that differ, without what was to be forgotten.
"""
