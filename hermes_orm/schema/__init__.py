"""The schema of a Hermes file: reading it, completing it in a snapshot, and comparing it for the drift check.

"The five tables" are those of Hermes that have a model, in ``Base.metadata``.

- To open a snapshot: ``identify`` checks that the file is Hermes', ``pad`` adds the tables and columns that an older
  file lacks, and ``indexes`` rebuilds the indexes.
- To check for drift: ``shape`` reads the schema, ``baseline`` saves it as JSON, and ``compare`` lists the changes.
  ``relevance`` reassesses those by what the user's statements read, and adds the columns of ``retired``.
"""
