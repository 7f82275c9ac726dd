"""What the rows of Hermes' ``state.db`` mean, as plain functions over plain values.

Nothing here opens a database or imports SQLAlchemy, and no stored value, however odd, makes a rule raise.
docs/counting.md states the rules for users. docs/format.md describes the behaviour of Hermes that makes them necessary.

Start reading at ``records.records_of``, which runs all the rules for messages.

Map:

- Single values: ``cells`` (text and JSON), ``unix_times``, ``content`` (text and summaries), ``calls`` (tool calls).
- Single rows: ``rows`` parses a row of ``messages``. It uses ``marks`` for the columns, and ``unwrapping``,
  ``templates`` and ``threads`` for the text of a user row.
- The rows of a family: ``messages`` runs ``authors``, ``copies/`` and the rule for undo, in order. ``turns`` and
  ``compactions`` build on the result, and ``records`` returns all of it.
- Sessions: ``lineage`` and ``editor_forks`` relate them. ``surfaces``, ``purposes`` and ``admissions`` say where each
  began and what it ran for. ``sameness`` recognises one session in two files.
- Tokens and cost: ``spend/``.

Glossary:

- context: the messages that Hermes sends to the model with each call.
- compaction: Hermes shortens the context. It keeps the first messages (the *head*) and the last (the *tail*), and
  replaces the rest with a *summary*. It stores all three as new rows. Hermes also calls this compression.
- continuation: a child session in which a conversation goes on after a compaction.
- conversation: a session and its continuations.
- branch: a child session that begins with its parent's messages, and is a new conversation.
- delegate: the session of a subagent.
- family: the sessions that continuations and branches link. Each is a *segment* of the family.
- row, message, copy: Hermes can store one message in several rows. The message is counted at one row, normally the
  first, and the others are copies. A copy is always in the same family as its original.
- request: a user row that asks the model for something. A person or Hermes can have written it.
- turn: a request and the messages up to the next request.
- reply, result: an assistant row that the model wrote, and a ``tool`` row with a tool's output.
- batch, write: rows that Hermes stored in one go, so that their times are almost equal.
- steer: a request that a person sends while the model is still working.
- notice, nudge, delivery: user rows that Hermes writes. See ``templates.UserRowKind``.
- mark: a column value with which Hermes flags a row, such as ``display_kind``.
- marker: a key in a session's ``model_config`` that says how the session relates to its parent.
- wrapper: text that Hermes puts around what a person typed, such as a note on an attachment.
- kanban worker: a session that Hermes starts to work on one task from its task board.
- gateway: the Hermes process that serves chat platforms such as Slack.
- main loop, side task: the model calls that answer requests, and the others, such as those for a title or a summary.
- Codex runtime: a mode in which OpenAI's Codex runs the turn instead of Hermes' own loop.
- unified runtime: Hermes from schema 32, where every session goes through the gateway.
- schema 26, 0.19: a version of the database's schema, and a release of Hermes.
"""
