"""Runs Hermes' rules over one snapshot, and writes the results to the tables of ``models.fact_tables``.

A *fact* is something that no single row shows, such as whether a message is a copy. Facts hold ids, names of tools and
skills, flags, numbers and times, and no conversation text. A *family* is a set of sessions that compaction and
branching link. Only rows of one family can repeat each other, so the rules for messages take one family at a time.

The tables come in *groups*. A group is filled when a statement first names one of its tables:

- ``sessions``: lineage, priced usage and totals, from the rows of ``sessions`` and ``session_model_usage``.
- ``messages``: copies, authors, undone rows, calls and turns, from one pass over the messages.
- ``shares``, ``exact_shares``, ``turn_spend``: usage split by quarter of an hour, by reply and by turn.
- ``results``: calls and turns again, with their failures. Filling it reads the text of every tool's result.

Start reading at ``groups``, which has ``session_facts``, ``message_facts``, ``share_facts`` or ``results`` fill each
group. ``families`` applies the rules, and ``workers`` spreads that work over processes. ``questions`` finds the
families that a narrow statement needs, and ``cache`` keeps facts for later processes. ``views`` and ``functions``
define the views and functions that SQL can name.
"""
