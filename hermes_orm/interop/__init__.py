"""Moves data in and out: ``HermesDB.bring`` joins outside data to Hermes', and ``export`` writes files.

- Shared: ``row_stream`` is the stream of rows that everything passes, ``spool`` finds the types of its columns, and
  ``values`` turns values into text.
- In: start at ``bring``. ``inputs`` reads the source, and ``brought_columns`` and ``decimals`` give it SQL types.
  ``scratch`` keeps the rows for SQLite, and ``sent_rows`` for PostgreSQL.
- Out: start at ``formats``, which chooses among ``text_files``, ``parquet`` and ``xlsx``. ``atomic`` replaces the file.
- Conversations: ``transcripts`` builds them, and ``markdown`` writes them for reading, escaped by ``markdown_text``.
"""
