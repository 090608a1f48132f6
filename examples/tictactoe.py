"""Tic-tac-toe by self-play, through a running service: `python tictactoe.py [URL]`.

The board just after your move is not your next state: it is your opponent's. So each side has an
episode of its own, which steps only when that side is to move again, and both are told how the
game ended.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import qloop

LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]
TURN, MIRROR = (6, 3, 0, 7, 4, 1, 8, 5, 2), (2, 1, 0, 5, 4, 3, 8, 7, 6)
VIEWS = [tuple(range(9)), MIRROR]
for _ in range(6):
    VIEWS.append(tuple(VIEWS[-2][cell] for cell in TURN))
GAMES, AT_ONCE = 6000, 30


def view(board: str) -> tuple[str, tuple[int, ...]]:
    """One state for all 8 turns and mirrorings of a board, and the cell behind each of its own."""
    return min(("".join(board[cell] for cell in cells), cells) for cells in VIEWS)


def has_won(board: str, side: str) -> bool:
    return any(all(board[cell] == side for cell in line) for line in LINES)


def play(client: qloop.Client) -> None:
    board, players = "." * 9, {"X": client.player(), "O": client.player()}
    for turn, side in enumerate("XOXOXOXOX"):
        state, cells = view(board)
        mask = [mark == "." for mark in state]
        action = (
            players[side].begin(state, mask) if turn < 2 else players[side].step(0, state, mask)
        )
        cell = cells[action]
        board = board[:cell] + side + board[cell + 1 :]
        if has_won(board, side):
            break
    for side, other in ("XO", "OX"):
        # A loss costs more than a win earns, so that no trap is worth the risk of one.
        reward = 1 if has_won(board, side) else -10 if has_won(board, other) else 0
        players[side].step(reward, terminated=True)


def main(url: str = "http://127.0.0.1:8000") -> None:
    with qloop.Client("tictactoe", url) as client, ThreadPoolExecutor(AT_ONCE) as tables:
        # Optimistic first values make it try every move.
        learning = {"alpha": 0.3, "initial_value": 1, "epsilon_steps": 25_000, "epsilon_floor": 0.1}
        client.create(9, learning=learning)
        list(tables.map(play, [client] * GAMES))
    print(f"Played {GAMES:,} games. Ask for a move at {url}/v1/policies/tictactoe/act")


if __name__ == "__main__":
    main(*sys.argv[1:])
