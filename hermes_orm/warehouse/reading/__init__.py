"""Opens a warehouse for the usual models: a SQLite file as a snapshot, and PostgreSQL inside the server.

    file              copies a SQLite warehouse, and applies the reader's origins and prices to the copy
    server            reads PostgreSQL in read-only transactions, and applies them to each statement
    rewriting         adds the WITH clause through which ``server`` does that
    server_compiler   makes a statement give the same answer on PostgreSQL as on a file

Both ``file`` and ``server`` use these:

    chosen_origins    checks the argument ``origins``, and reads which columns those origins' Hermes had
    narrowing         gives the SQL that selects those origins' rows
    repricing         gives the SQL that applies the reader's price list
    gaps              raises or warns if a statement asks for a column that the warehouse has not kept
"""
