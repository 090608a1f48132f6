"""What self-play learns with default settings, against players that it never trained with."""

import time
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

import click

from qloop.cli.reports import results_text
from qloop.models.exploration import greedy
from qloop.models.files import load_policy, save_policy
from qloop.models.policy import Policy
from qloop.models.skill import skill_chances
from qloop.training.evaluation import Evaluator
from qloop.training.plan import plan_for
from qloop.training.self_play.loop import SelfPlayTraining
from qloop.training.self_play.one_side import GameEnvironment, Player, greedy_player
from qloop.training.self_play.results import Results, against

TIC_TAC_TOE, CONNECT_FOUR = "classic/tictactoe_v3", "classic/connect_four_v3"
_LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
_WAYS = [(0, 1), (1, 0), (1, 1), (1, -1)]

# The cells of the side to move, and those of the other.
Marks = frozenset[int]


def _has_line(marks: Marks) -> bool:
    return any(marks.issuperset(line) for line in _LINES)


def _free(own: Marks, other: Marks) -> list[int]:
    return [cell for cell in range(9) if cell not in own | other]


@cache
def minimax(own: Marks, other: Marks) -> int:
    """The result of perfect play, for the side to move."""
    if _has_line(other):
        return -1
    return max((-minimax(other, own | {cell}) for cell in _free(own, other)), default=0)


def perfect(observation: Any, mask: Any, random: Random) -> int:
    """Any of tic-tac-toe's best moves."""
    own, other = (frozenset(observation[..., n].ravel().nonzero()[0].tolist()) for n in (0, 1))
    best = minimax(own, other)
    return random.choice([c for c in _free(own, other) if -minimax(other, own | {c}) == best])


def ways_to_lose(policy: Policy) -> int:
    """How many games of tic-tac-toe it loses, of all that an opponent could play on any side."""

    def moving(own: Marks, other: Marks) -> int:
        if _has_line(other) or not (free := _free(own, other)):
            return int(_has_line(other))
        cells = [[int(cell in own), int(cell in other)] for cell in range(9)]
        state = policy.description.states.read([cells[:3], cells[3:6], cells[6:]])
        move = greedy(policy.values.q_values([state])[0], [cell in free for cell in range(9)])
        return waiting(own | {move}, other)

    def waiting(own: Marks, other: Marks) -> int:
        return 0 if _has_line(own) else sum(moving(own, other | {c}) for c in _free(own, other))

    return moving(frozenset(), frozenset()) + waiting(frozenset(), frozenset())


def win_or_block(observation: Any, mask: Any, random: Random) -> int:
    """In Connect Four: wins if it can, else stops a win, else plays at random."""
    legal = [column for column in range(7) if mask[column]]
    rows = (5 - observation.sum(axis=(0, 2))).tolist()
    for side in (0, 1):
        discs = {
            (row, column) for row, column in zip(*observation[..., side].nonzero(), strict=True)
        }
        if urgent := [column for column in legal if _makes_four(discs, rows[column], column)]:
            return random.choice(urgent)
    return random.choice(legal)


def _makes_four(discs: set[tuple[int, int]], row: int, column: int) -> bool:
    def run(down: int, across: int) -> int:
        return (
            next(n for n in range(1, 8) if (row + n * down, column + n * across) not in discs) - 1
        )

    return any(run(down, across) + run(-down, -across) >= 3 for down, across in _WAYS)


# The game, the kind of policy, its opponent, and the random moves that open each game.
CONTESTS = {
    "tic-tac-toe": (TIC_TAC_TOE, "table", perfect, 0),
    "tic-tac-toe-network": (TIC_TAC_TOE, "dqn", perfect, 0),
    "connect-four": (CONNECT_FOUR, "dqn", win_or_block, 4),
}
SKILLS = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1)


def trained(game: str, kind: str, seed: int, **settings: Any) -> tuple[Policy, float]:
    """With the processor time that it took."""
    began = time.process_time()
    training = SelfPlayTraining(plan_for(game, kind, {"seed": seed, **settings}))
    training.run(lambda _: None, lambda: False)
    return training.outcome().policy, time.process_time() - began


def played(policy: Policy, game: str, opponent: Player, opening: int, games: int) -> Results:
    environment = against(GameEnvironment(game), opponent, opening)
    return Results.of(Evaluator(environment).returns(policy, range(games)))


def at_skill(policy: Policy, skill: float) -> Player:
    """As the service plays it."""
    if skill == 1:
        return greedy_player(policy)

    def choose(observation: Any, mask: Any, random: Random) -> int:
        q_values = policy.values.q_values([policy.description.states.read(observation)])[0]
        return random.choices(range(len(mask)), skill_chances(q_values, mask, skill))[0]

    return choose


def score_of(player: Player, game: str, opponent: Player, opening: int, games: int) -> float:
    env, random, results = against(GameEnvironment(game), opponent, opening).make(), Random(0), []
    for seed in range(games):
        (observation, info), result, over = env.reset(seed=seed), 0, False
        while not over:
            action = player(observation, info["action_mask"], random)
            observation, result, over, _, info = env.step(action)
        results.append(result)
    return Results.of(results).score


@click.command()
@click.argument("name", type=click.Choice(list(CONTESTS)))
@click.option("--seed", "seeds", type=int, multiple=True, default=(1, 2, 3), show_default=True)
@click.option("--games", default=2000, show_default=True, help="For each figure.")
@click.option("--keep", type=Path, help="A folder for the policies; those in it are used again.")
@click.option("--skill", is_flag=True, help="Also give the score at each skill.")
def main(name: str, seeds: tuple[int, ...], games: int, keep: Path | None, skill: bool) -> None:
    """The defaults were tuned on seed 0."""
    game, kind, opponent, opening = CONTESTS[name]
    for seed in seeds:
        file = keep and keep / f"{name}-{seed}.{'json' if kind == 'table' else 'safetensors'}"
        if file and file.exists():
            policy, took = load_policy(file), "trained before"
        else:
            policy, seconds = trained(game, kind, seed)
            took = f"{seconds:.0f} s"
            if file:
                save_policy(policy, file)
        results = played(policy, game, opponent, opening, games)
        print(f"seed {seed}, {took}: against {opponent.__name__}, {results_text(results)}")
        if game == TIC_TAC_TOE:
            print(f"  games that any opponent could win: {ways_to_lose(policy)}")
        for level in SKILLS if skill else ():
            score = score_of(at_skill(policy, level), game, opponent, opening, games)
            print(f"  skill {level}: {score:.1%}", flush=True)


if __name__ == "__main__":
    main()
