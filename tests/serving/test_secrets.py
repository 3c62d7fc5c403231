"""The secret that a deployment has by default, through outages, copies and losses of its store."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest

import satcore as sc
from satcore.serving import Recommender, _lifecycle
from support import needs_posix
from support_serving import ARMS, WINDOW, assert_exact, forged, sync_twice, traffic


def start(store, clock, **options):
    return Recommender(
        sc.SatThompson(ARMS, 0.5), window=WINDOW, store=store, clock=clock, **options
    )


def test_every_worker_accepts_a_ticket_and_nobody_can_forge_one(store, clock, ledger):
    first, second = start(store, clock), start(store, clock)
    ticket = traffic(first, ledger, clock, clicked_on=second)[1].ticket
    assert first.reward(forged(ticket)) == second.reward(forged(ticket)) == "invalid"
    assert_exact(ledger, clock, first, second)


def test_the_forgery_of_these_tests_works_for_whoever_knows_the_secret(sqlite, clock):
    recommender = start(sqlite, clock, secret="leaked")
    ticket = recommender.decide().ticket
    assert forged(ticket, secret=b"leaked") == ticket


@pytest.mark.usefixtures("own_memory")
def test_a_ticket_of_another_deployment_is_invalid(sqlite, clock, tmp_path):
    workers = [start(sqlite, clock), start(sqlite, clock, name="other")]
    workers += [start(f"sqlite:///{tmp_path}/other.db", clock), start(None, clock)]
    workers += [start(None, clock, secret="same") for _ in "ab"]
    for issuer in workers:
        ticket = issuer.decide().ticket
        answers = [each.reward(ticket) for each in workers]
        assert answers == ["accepted" if each is issuer else "invalid" for each in workers]


@pytest.mark.usefixtures("own_memory")
def test_workers_without_a_store_name_that_as_the_cause(clock, caplog):
    before_restart = start(None, clock).decide().ticket
    clock.time += 1
    first, second = start(None, clock), start(None, clock)
    assert {first.reward(before_restart) for _ in range(50)} == {"invalid"}
    first.sync()
    assert (first.status().state, caplog.text) == ("exploring", "")
    assert {first.reward(second.decide().ticket) for _ in range(50)} == {"invalid"}
    first.sync()
    assert "give them all the same store" in caplog.text
    with pytest.raises(ValueError, match="give them all the same store"):
        first.status()


@needs_posix
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_a_forks_memory_is_its_own(clock):
    recommender = start(None, clock)
    ticket = recommender.decide().ticket
    if (child := os.fork()) == 0:
        os._exit(recommender.reward(ticket) != "invalid")
    assert (os.waitpid(child, 0)[1], recommender.reward(ticket)) == (0, "accepted")


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)], ids=str)
@pytest.mark.parametrize("is_new", [False, True])
def test_workers_that_start_in_an_outage_lose_nothing(outage, clock, ledger, order, is_new):
    workers = [start(outage.url, clock) for _ in range(3)]
    if not is_new:
        workers[0].sync()
    foreign = start(outage.url + "-other", clock).decide().ticket
    with outage():
        for issuer in workers:
            for taker in workers:
                decision = ledger.decided(issuer.decide())
                answer = taker.reward(decision.ticket)
                assert answer == ("accepted" if taker is issuer else "pending")
                ledger.rewarded(decision.ticket, clock.time, 1)
                ignored = ledger.decided(issuer.decide()).ticket
                assert "accepted" not in map(taker.reward, (forged(ignored), foreign))
    clock.time += 2 * WINDOW  # the clicks came in time, though they are checked only now
    sync_twice(*(workers[i] for i in order))
    assert_exact(ledger, clock, *workers)
    assert {(w.health().queued_rewards, w.health().lost_rewards) for w in workers} == {(0, 0)}


def test_a_provisional_ticket_is_marked_for_its_own_name_only(outage, clock):
    loaded, other = start(outage.url, clock), start(outage.url, clock, name="other")
    sync_twice(loaded, other)
    with outage():
        ticket = start(outage.url, clock).decide().ticket
    altered = ticket[:20] + ("A" if ticket[20] != "A" else "B") + ticket[21:]
    assert (loaded.reward(altered), other.reward(ticket)) == ("invalid", "invalid")
    assert (loaded.reward(ticket), loaded.health().queued_rewards) == ("pending", 1)
    clock.time += 4 * 86_400  # its worker has died, and never left its secret
    loaded.sync()
    assert (loaded.health().queued_rewards, loaded.totals().sums.sum()) == (0, 0)


@pytest.mark.parametrize("newcomer_first", [False, True])
def test_queued_decisions_still_count_after_the_store_is_lost(
    sqlite, clock, ledger, newcomer_first
):
    old, new = start(sqlite, clock), start(sqlite, clock)
    decision = ledger.decided(old.decide())
    Path(sqlite.removeprefix("sqlite:///")).unlink()
    sync_twice(*((new, old) if newcomer_first else (old, new)))
    assert new.reward(decision.ticket) == ledger.rewarded(decision.ticket, clock.time, 1)
    assert_exact(ledger, clock, old, new)


def test_the_secret_moves_with_a_copy_and_no_command_shows_it(sqlite, clock, satcore, tmp_path):
    with start(sqlite, clock) as recommender:
        ticket = recommender.decide().ticket
    secret, copied = recommender._syncer.ledger.head.secret, f"sqlite:///{tmp_path}/copy.db"
    shown = satcore("copy", sqlite, copied), satcore("status", copied, "--json")
    assert start(copied, clock).reward(ticket) == "accepted"
    assert len(secret) == 64
    assert secret not in repr([shown, recommender._syncer.ledger.head])


@needs_posix
def test_a_new_store_and_its_copy_are_private(sqlite, clock, satcore, tmp_path):
    start(sqlite, clock).close()
    satcore("copy", sqlite, f"sqlite:///{tmp_path}/copy.db")
    assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.iterdir()] == [0o600] * 2


@pytest.mark.parametrize("is_rewarded", [True, False])
def test_no_context_stays_readable_in_the_file(is_rewarded, sqlite, clock, satcore, tmp_path):
    def serve():
        contexts = np.random.default_rng(int(clock.time)).normal(size=(300, 4))
        for context in contexts:
            decision = recommender.decide(context=context)
        if is_rewarded:
            recommender.reward(decision.ticket)
        recommender.sync()
        return lambda: sum(each.tobytes() in path.read_bytes() for each in contexts)

    policy, path = sc.ContextualSatThompson(ARMS, 0.05, features=4), tmp_path / "clicks.db"
    recommender = Recommender(policy, window=WINDOW, store=sqlite, clock=clock)
    readable = serve()
    assert readable() > 250
    clock.time += 0 if is_rewarded else 3 * 86_400  # the retention, for a first load
    for _ in range(2):
        clock.time += WINDOW
        recommender.sync()
    assert readable() == 0
    readable = serve()
    assert satcore("delete", sqlite, "--yes")[0] == readable() == 0


def test_pending_rewards_count_if_the_store_is_back_by_the_exit(outage, clock):
    issuer = start(outage.url, clock)
    ticket = issuer.decide().ticket
    with outage():
        taker = start(outage.url, clock)
        assert taker.reward(ticket) == "pending"
    _lifecycle._sync_at_exit()
    clock.time += WINDOW
    assert start(outage.url, clock).totals().sums.sum() == 1
