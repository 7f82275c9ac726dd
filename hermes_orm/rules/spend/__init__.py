"""What a session spent, in tokens and dollars, and when it spent it.

- ``counters``: what Hermes' stored counters and costs mean. A ``Spend`` is one row of usage.
- ``codex``: corrects the input tokens that some releases stored too high.
- ``replies``: finds the model's replies, each of which stands for one call.
- ``shares``: divides a row of usage among those calls. Each part is a *share*, and has a time.
- ``gains``: subtracts and adds a session's rows of usage.
- ``ledger``: works out what a sync must add to the spend that a warehouse already has.
- ``closed_days``: dates that addition, without moving the shares that the warehouse has stored.
"""
