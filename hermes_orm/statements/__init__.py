"""Works with SQL without running it: splits and edits SQL text, and finds the columns that a statement reads.

- ``sql_tokens`` is the package's SQL tokenizer. ``sql_text`` uses it to split a script into statements.
- ``literals`` quotes values and names for SQL that we write as text.
- ``dry_run`` has SQLite prepare a statement on empty tables, and returns the ``ColumnsRead`` of ``columns_read``.
  ``on_a_server`` helps it with statements for PostgreSQL.
- ``needs`` finds the columns that each of the user's statements needs, for the drift check.
"""
