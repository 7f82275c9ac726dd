"""What a warehouse keeps of people's words, and how it removes them.

``columns`` declares which columns hold text or personal data, and ``policy`` decides how much text a sync stores.
``redacting`` takes secrets out of stored text, and ``removing`` deletes the text of a forgotten origin.

``forgetting`` is the ``forget`` function. ``requests`` records what it was asked to forget, and ``censor`` applies that
record to rows, both in ``forget`` and in every later sync.
"""
