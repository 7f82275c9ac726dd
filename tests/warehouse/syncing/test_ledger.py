"""The cases in the tables of ``rules.spend.ledger`` and ``rules.spend.closed_days``, on plain values."""

import pytest

from hermes_orm.rules.spend import gains, ledger
from hermes_orm.rules.spend.closed_days import Gained, continued_shares
from hermes_orm.rules.spend.counters import Spend
from hermes_orm.rules.spend.ledger import Checkpoint, Evidence
from hermes_orm.rules.spend.shares import Share, Timeline


def counters(tokens, calls=0):
    return [calls, tokens, 0, 0, 0, 0]


def spent(tokens, calls=0):
    return [Spend("m", "", "", counters(tokens, calls), None, "unknown", from_counters=True)]


def point(tokens, until, started=1.0, calls=0, **more):
    """In these files, each message has its time for an id."""
    return Checkpoint(started, until, spent(tokens, calls), until_id=until or None, **more)


def counted(own, others, now, shared, *, went_on=True, deleted=(), replies=(10, 20, 30)):
    evidence = Evidence(went_on, int(went_on), False, shared, replies, deleted.__contains__, order=replies)
    return gains.tokens_in(ledger.counted_already(own, others, now, evidence))


@pytest.mark.parametrize(
    ("now", "shared", "went_on", "expected"),
    [
        pytest.param(point(200, 50, started=40.0), [], True, 0, id="a-new-start"),
        pytest.param(point(1000, 10), [10], False, 1000, id="an-earlier-file"),
        pytest.param(point(2000, 50), [10, 20, 30], True, 1700, id="goes-on-from-the-last"),
        pytest.param(point(200, 50), [], True, 0, id="has-begun-again"),
        pytest.param(point(1500, 50), [10, 20], True, 1350, id="fell-unseen"),
    ],
)
def test_what_an_origins_own_checkpoints_have_counted(now, shared, went_on, expected):
    assert counted([point(1000, 10), point(1700, 30)], [], now, shared, went_on=went_on) == expected


def test_a_backup_that_a_sync_has_seen_is_counted_although_it_passes_the_old_counters():
    own = [point(1000, 10), point(1700, 30), point(1000, 10, is_older=True)]
    assert counted(own, [], point(1900, 50), [10]) == 1000


@pytest.mark.parametrize(
    ("now", "shared", "how", "expected"),
    [
        pytest.param(point(1800, 0), [], {"went_on": False}, 1600, id="has-no-messages"),
        pytest.param(point(1200, 50), [10], {}, 1000, id="forks-at-a-checkpoint"),
        pytest.param(point(1900, 50), [10, 20], {"deleted": [30]}, 1600, id="deleted-the-last-message"),
        pytest.param(point(1250, 20), [10, 20], {"went_on": False}, 1250, id="is-only-behind"),
        pytest.param(point(1450, 50), [10, 20], {}, 1300, id="forks-between-two"),
        pytest.param(point(1200, 50), [10, 20], {}, 1100, id="is-below-that-estimate"),
    ],
)
def test_what_another_origins_checkpoints_have_counted(now, shared, how, expected):
    assert counted([], [point(1000, 10), point(1600, 30)], now, shared, **how) == expected


def test_a_file_that_replaced_the_origins_own_goes_on_from_where_it_was_synced():
    assert counted([point(1700, 30)], [point(1200, 20)], point(1900, 50), [10, 20]) == 1200


def test_a_file_that_replaced_the_origins_own_is_recognised_although_it_has_deleted_the_same_ids():
    own, others = [point(1700, 20, calls=2)], [point(1200, 30, calls=3)]
    assert counted(own, others, point(1900, 50, calls=4), [30], deleted=[10, 20]) == 1200


def test_a_replaced_file_is_recognised_by_a_later_message_at_lower_counters_although_it_counts_no_calls():
    assert counted([point(1700, 20)], [point(1200, 30)], point(1900, 50), [10, 30], deleted=[20]) == 1200


def test_a_seen_backup_that_went_on_under_another_origin_does_not_go_on_from_before_its_restore():
    own = [point(1000, 10), point(1700, 20), point(1000, 10, is_older=True)]
    assert counted(own, [point(1200, 30)], point(1900, 50), [10, 30]) == 1200


def test_an_emptied_file_does_not_go_on_from_the_file_that_its_origin_had_before():
    own, others = [point(1700, 30), point(1200, 20, is_older=True, beyond=500)], [point(1700, 30)]
    assert counted(own, others, point(1900, 50), [], deleted=[10, 20, 30]) == 1200


def test_an_emptied_file_goes_on_from_another_origins_checkpoint_if_its_own_last_saw_another_start():
    own = [point(1000, 10), point(400, 20, started=15.0, beyond=1000)]
    assert counted(own, [point(1600, 30, beyond=400)], point(1900, 50), [], deleted=[10, 20, 30]) == 1600


def test_an_estimate_leaves_out_the_replies_that_a_restore_took_back():
    others = [point(1000, 10, calls=1), point(1600, 40, calls=3)]
    assert counted([], others, point(1450, 50, calls=3), [10, 30], replies=(10, 20, 30, 40)) == 1300


def test_an_estimate_leaves_out_the_replies_that_another_origin_saw_before_the_session_was_made_anew():
    own, others = [point(600, 30, started=15.0)], [point(1000, 10)]
    assert counted(own, others, point(500, 50, started=15.0), [20]) == 300


def test_an_estimate_leaves_out_the_replies_from_before_the_session_was_emptied():
    own, others = [point(1000, 0, calls=1)], [point(1600, 30, calls=3)]
    assert counted(own, others, point(1450, 50, calls=3), [20]) == 1300


def test_messages_keep_their_order_when_the_clock_is_set_back():
    others = [point(1000, 30), point(1600, 20)]
    assert counted([], others, point(1450, 15), [30, 10], replies=(30, 10, 20)) == 1300


@pytest.mark.parametrize(("total", "now", "expected"), [(1000, 1700, 1700), (1700, 1300, 2000), (1000, 900, 900)])
def test_the_file_replaces_a_total_that_it_accounts_for_and_otherwise_adds_its_gain(total, now, expected):
    assert gains.tokens_in(ledger.add_up(spent(total), spent(1000), spent(now), is_whole=True)) == expected


@pytest.mark.parametrize(
    ("now", "gained", "expected"),
    [
        pytest.param(600, Gained(after=2, otherwise_at=3), {1: 100, 2: 300, 3: 200}, id="has-gained"),
        pytest.param(600, None, {1: 150, 2: 450}, id="raised-by-a-rule"),
        pytest.param(200, None, {1: 50, 2: 150}, id="lowered-by-a-rule"),
    ],
)
def test_stored_shares_keep_their_days(now, gained, expected):
    earlier = {gains.route_of(spent(0)[0]): [Share(1, counters(100), None), Share(2, counters(300), None)]}
    (shares,) = continued_shares(spent(now), Timeline(), earlier, gained)
    assert {share.time: share.total_tokens for share in shares} == expected
