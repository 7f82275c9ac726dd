"""Makes a consistent private copy of a SQLite file that is being written, and removes it. See docs/internals.md.

Start reading at ``taking``. It makes a ``folder``, has a ``child`` process run the ``copier``, and passes the copy to
``verify``. The copier notices changes with a ``token``, and learns which pages changed from ``tail`` or
``journal_tail``. A ``stamp`` later shows whether the copy is still up to date.

``jobs``, and all that it imports, runs in a child process that has only the standard library. So those modules import
each other and nothing else of ours.
"""
