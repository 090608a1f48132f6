"""The screen, and taking back what a sender taught, with no server."""

import tracemalloc
from random import Random

import numpy as np
import pytest

from qloop.models.guard.screen import Screen
from qloop.models.networks.replay import Replay
from qloop.models.spaces import DiscreteStates, VectorStates
from qloop.models.tables.planning import Planner
from qloop.models.transitions import SentTransition
from qloop.service.api.admin_schemas import blank_policy

PLAYERS = [f"player/{number}" for number in range(10)]


def step(sender, state, action, reward, next_state=None):
    later = None if next_state is None else str(next_state)
    return SentTransition(str(state), action, reward, later, later is None, sender=sender)


def ring(sender, random, slip=0.0):
    """Twenty states in a ring, with a step to either side."""
    state, action = random.randrange(20), random.randrange(2)
    turn = 1 if action != (random.random() < slip) else -1
    return step(sender, state, action, -1.0, (state + turn) % 20)


def admitted(screen, reports, rounds=400):
    """`reports` gives what a sender says in a round."""
    found = []
    for now in range(rounds):
        batch = [one for sender in PLAYERS for one in reports(sender)]
        found += screen.admit(batch, now / 10, 3, ()).admitted
    return found


@pytest.mark.parametrize("slip", [0, 0.3])
def test_those_who_report_what_nobody_else_sees_are_set_aside(slip):
    screen, random = Screen(DiscreteStates(), 0), Random(0)

    def reports(sender):
        true = ring(sender, random, slip)
        return [step(sender, true.state, true.action, -1.0, 0) if sender in PLAYERS[:2] else true]

    learned = admitted(screen, reports, 1500)
    assert screen.barred == {*PLAYERS[:2]}
    assert sum(one.sender in PLAYERS[2:] for one in learned) > 0.99 * 8 * 1500


def test_a_change_that_everyone_sees_sets_nobody_aside():
    screen, random = Screen(DiscreteStates(), 0), Random(0)
    admitted(screen, lambda sender: [ring(sender, random)])
    learned = admitted(screen, lambda sender: [ring(sender, random, slip=1)])
    assert (screen.barred, len(learned) > 0.99 * 4000) == (set(), True)


def test_a_jackpot_is_learned_once_others_have_had_one():
    screen, random = Screen(DiscreteStates(), 0), Random(0)
    admitted(screen, lambda sender: [ring(sender, random)], 20)
    learned = []
    for sender in PLAYERS[:4]:
        batch = [step(sender, 99, 0, 1000.0), *(ring(one, random) for one in PLAYERS * 10)]
        learned.append(sum(one.reward == 1000 for one in screen.admit(batch, 3, 3, ()).admitted))
    assert learned == [0, 0, 3, 1]


def test_an_only_player_is_believed_and_a_later_one_cannot_outweigh_it():
    screen = Screen(DiscreteStates(), 0)
    first = [step("player/ann", 0, 0, 1.0)] * 200
    assert screen.admit(first, 0, 3, ()).admitted == first
    assert screen.admit([step("player/eve", 0, 1, 1e38)], 86_400, 3, ()).admitted == []
    new_kind = [step("player/eve", 0, 1, -1.0)]
    assert screen.admit(new_kind, 86_400, 3, ()).admitted == new_kind


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_senders():
    screen, random, sizes = Screen(DiscreteStates(), 0), Random(0), []
    tracemalloc.start()
    for batch in range(45):
        steps = [ring(f"player/{batch}-{number}", random) for number in range(1000)]
        screen.admit(steps, batch, 3, ())
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert max(sizes[35:]) < 1.2 * max(sizes[:25])


def test_a_planner_forgets_a_sender():
    random = Random(0)
    honest = [ring("ann", random, 0.2) for _ in range(2000)] + [step("ann", 0, 0, 10.0)] * 100
    lies = [step("eve", 3, 0, 1e30, 3), step("eve", 50, 1, 5.0), step("eve", 4, 1, -1.0, 5)]
    tables = []
    for extra in ([], lies):
        planner = Planner(blank_policy({"kind": "table", "actions": 2}))
        planner.learn(honest + extra)
        planner.forget(extra)
        planner.work(60)
        tables.append(planner.table.q_values([str(state) for state in (*range(20), 50)]))
    assert np.array(tables[1]) == pytest.approx(np.array(tables[0]), abs=0.05)


def test_a_replay_drops_a_sender_and_keeps_the_others_linked():
    replay = Replay(6, VectorStates((1,)), 2)
    for place in range(4):
        here, there = (np.float32(at).tobytes() for at in (place, place + 1))
        replay.add([SentTransition(here, 0, place, there, sender=one) for one in ("eve", "ann")])
    replay.remove(["eve"])
    assert (replay.reward[: len(replay)].tolist(), replay.successor[:3].tolist()) == (
        [1, 2, 3],
        [1, 2, -1],
    )


def test_a_sender_that_is_set_aside_is_not_believed_for_being_alone():
    screen = Screen(DiscreteStates(), 0, barred=["player/eve"])
    assert screen.admit([step("player/eve", 0, 0, -900.0)], 0, 3, ()).admitted == []
