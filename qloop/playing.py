"""Playing a gymnasium environment against a served policy, as a game would."""

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

import orjson
from gymnasium.spaces import Discrete
from websockets.sync.client import ClientConnection

from .models.errors import Invalid
from .models.spaces import Actions
from .remote import Remote
from .training.environments import Environment, Game
from .training.spaces import actions_of

Message = dict[str, Any]


@dataclass
class _Player:
    game: Game
    episode: str
    message: Message
    over: bool = False


def play(
    remote: Remote, environment: Environment, seeds: Sequence[int], learn: bool, players: int
) -> Iterator[float]:
    """Yields each episode's return. With `learn`, the policy explores and is told what happened."""
    idle = [Game(environment.make(), lambda state: state) for _ in range(min(players, len(seeds)))]
    waiting, run = list(reversed(seeds)), secrets.token_hex(4)
    playing: list[_Player] = []
    op, sent = "step" if learn else "act", 0
    with remote.socket() as socket:
        while waiting or playing:
            while waiting and idle:
                game, episode = idle.pop(), f"{run}-{len(seeds) - len(waiting)}"
                game.reset(waiting.pop())
                playing.append(_Player(game, episode, _query(op, game, episode)))
            replies = _exchange(socket, [player.message for player in playing])
            for player, reply in zip(playing.copy(), replies, strict=True):
                if not player.over:
                    sent += 1
                    _move(player, reply, f"{run}-{sent:010}" if learn else None)
                    if learn or not player.over:
                        continue
                playing.remove(player)
                idle.append(player.game)
                yield player.game.score
    if learn:
        remote.call("POST", "/transitions", [])  # replies once the learner has caught up


def served_actions(remote: Remote, environment: Environment) -> Actions:
    """For a key that may only play. With one action legal, the reply has that action's name."""
    game = Game(environment.make(), lambda state: state)
    own = actions_of(game.env)
    if own.names is None:
        return own
    game.reset(0)
    masks = [[other == one for other in range(own.count)] for one in range(own.count)]
    query = _encode({"states": [game.state] * own.count, "masks": masks})
    names = remote.call("POST", "/act", query)["action_names"]
    return Actions.of(names if all(names) else own.count)


def _action_count(game: Game) -> int:
    return int(cast("Discrete[Any]", game.env.action_space).n)


def _query(op: str, game: Game, episode: str) -> Message:
    """An episode that will not be reported has no name, and so takes no part in a trial."""
    return {
        "op": op,
        "state": game.state,
        "mask": game.mask,
        "known_actions": _action_count(game),
        "episode": episode if op == "step" else None,
    }


def _move(player: _Player, reply: Message, step_id: str | None) -> None:
    game = player.game
    # Copied, since some environments change their observation in place.
    state = orjson.Fragment(_encode(game.state))
    reward, terminated, truncated = game.step(reply["action"])
    player.over = terminated or truncated
    if step_id is None:
        player.message = _query("act", game, player.episode)
        return
    player.message = {
        "op": "step",
        "state": state,
        "action": reply["action"],
        "reward": reward,
        "next_state": game.state,
        "terminated": terminated,
        "truncated": truncated,
        "next_mask": game.mask,
        "known_actions": _action_count(game),
        "episode": player.episode,
        "probability": reply["probability"],
        "version": reply["version"],
        "id": step_id,
    }


def _exchange(socket: ClientConnection, messages: list[Message]) -> list[Message]:
    """Sends all the messages before it reads a reply, and again any that the service put off."""
    for message in messages:
        socket.send(_encode(message), text=True)
    replies = [orjson.loads(socket.recv(decode=False)) for _ in messages]
    for index, message in enumerate(messages):
        while replies[index].get("status") == 429:
            time.sleep(1)
            socket.send(_encode(message), text=True)
            replies[index] = orjson.loads(socket.recv(decode=False))
        if "status" in replies[index]:
            raise Invalid(f"the service refused a step: {replies[index]['detail']}")
    return replies


def _encode(value: Any) -> bytes:
    return orjson.dumps(value, default=lambda array: array.tolist())
