"""Search text is text; match speaks FTS5."""

import pytest

from hermes_orm import HermesError, queries

from ..support import JUNE_1, column, fixture_sql, message, session

TEXTS = [
    'She said "it\'s done"',
    "100% sure",
    "snake_case",
    "snakeXcase 1000 sure",
    "rm -rf",
    "this AND that",
    "请检查数据库迁移",
    "Straße ÉCOLE Привет",
    '\0json:[{"type": "text", "text": "inside \\u00e9"}]',
]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\"it's", [1]),
        ("%", [2]),
        ("e_c", [3]),
        ("-RF", [5]),
        ("and", [6]),
        ("THAT this", [6]),
        ("数据库", [7]),
        ("STRASSE école ПРИВЕТ", [8]),
        ("e\u0301cole", [8]),
        ("INSIDE É", [9]),
        ("sure", [4, 2]),
        ("type", []),
        ("sure done", []),
        ("\udcff", []),
    ],
)
def test_search_finds_what_it_says(opened, text, expected):
    db = opened(session("a") + "".join(message("a", "user", t, timestamp=JUNE_1 + n) for n, t in enumerate(TEXTS)))
    assert column(db, queries.search(text)) == expected


def test_an_empty_search_is_refused():
    with pytest.raises(HermesError, match="empty"):
        queries.search("  ")


def test_match_puts_the_best_first_and_leaves_out_undone_rows(opened):
    rows = message("a", "user", "one tide among many other words") + message("a", "user", "tide tide")
    db = opened(fixture_sql("search_index") + session("a") + rows + message("a", "user", "tide", active=0))
    assert column(db, db.match("tid* NOT sea")) == [2, 1]


@pytest.mark.parametrize("query", ['"open', "a AND", "tide-table", "", "(", "*"])
def test_a_malformed_match_is_a_clear_error(db, query):
    with pytest.raises(HermesError, match="not a valid full-text query"):
        db.match(query)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("DROP TABLE messages_fts; DROP TRIGGER messages_fts_insert", "has no search index"),
        ("DROP TRIGGER messages_fts_insert", "stale"),
        (
            "CREATE TABLE state_meta (key, value); INSERT INTO state_meta VALUES ('fts_rebuild_high_water', '9')",
            "rebuilt",
        ),
        (
            "PRAGMA writable_schema=ON;"
            "UPDATE sqlite_master SET sql = replace(sql, '(content)', '(content, tokenize=cjk)')"
            " WHERE name = 'messages_fts'",
            "no such tokenizer: cjk",
        ),
    ],
)
def test_match_names_what_is_wrong_with_the_index_and_the_rest_works(opened, damage, cause):
    db = opened(fixture_sql("search_index") + fixture_sql("small") + damage)
    with pytest.raises(HermesError, match=cause):
        db.match("tide")
    assert (column(db, queries.search("tide")), db.strays(), db.missing("SELECT id FROM messages")) == ([1], [], [])
