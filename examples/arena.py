"""Thirty hunters learn to catch you: `python arena.py [URL] [--seconds N] [--cache FOLDER]`.

They act from a local copy, so the game keeps its 60 frames a second with the service slow or away.
It opens a window if pygame is installed, and you flee with the mouse. Otherwise a bot stands in.
"""

import argparse
import math
import random
import time
from dataclasses import dataclass

import qloop

MOVES = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}
HUNTERS, SPEED, REACH, PATIENCE = 30, 0.015, 0.05, 120
FRAME_SECONDS, SIDE = 1 / 60, 600


@dataclass
class Hunter:
    player: qloop.Player
    x: float = 0.0
    y: float = 0.0
    frames: int = 0
    action: int | None = None

    def act(self, prey: tuple[float, float]) -> bool | None:
        """At the end of a hunt, whether it caught its prey."""
        if self.action is None:
            self.x, self.y, self.frames = random.random(), random.random(), 0
            self.action = self.player.begin_now(self.sees(prey))
        before, (right, down) = math.hypot(*self.sees(prey)), list(MOVES.values())[self.action]
        self.x, self.y = (
            min(max(at, 0), 1) for at in (self.x + SPEED * right, self.y + SPEED * down)
        )
        self.frames += 1
        caught = (distance := math.hypot(*self.sees(prey))) < REACH
        reward = 10 * (before - distance) + caught
        tired = self.frames == PATIENCE
        self.action = self.player.step_now(
            reward, self.sees(prey), terminated=caught, truncated=tired
        )
        return caught if self.action is None else None

    def sees(self, prey: tuple[float, float]) -> list[float]:
        return [prey[0] - self.x, prey[1] - self.y]


class Bot:
    def prey(self, frame: int) -> tuple[float, float] | None:
        return 0.5 + 0.3 * math.cos(frame / 100), 0.5 + 0.3 * math.sin(frame / 100)

    def draw(self, hunters: list[Hunter]) -> None:
        pass


class Window:
    def __init__(self) -> None:
        import pygame

        self.pygame, self.screen = pygame, pygame.display.set_mode((SIDE, SIDE))

    def prey(self, frame: int) -> tuple[float, float] | None:
        """None once the window is closed."""
        x, y = self.pygame.mouse.get_pos()
        return None if self.pygame.event.get(self.pygame.QUIT) else (x / SIDE, y / SIDE)

    def draw(self, hunters: list[Hunter]) -> None:
        self.pygame.event.clear()
        self.screen.fill("black")
        for hunter in hunters:
            self.pygame.draw.circle(self.screen, "tomato", (hunter.x * SIDE, hunter.y * SIDE), 6)
        self.pygame.display.flip()


def play(client: qloop.Client, view: Bot | Window, frames: int) -> None:
    hunters, hunts = [Hunter(client.player()) for _ in range(HUNTERS)], []
    due = time.monotonic()
    for frame in range(1, frames + 1):
        if (prey := view.prey(frame)) is None:
            return
        hunts += [caught for hunter in hunters if (caught := hunter.act(prey)) is not None]
        view.draw(hunters)
        if frame % PATIENCE == 0:
            print(
                f"{frame * HUNTERS} steps: {sum(hunts)} of {len(hunts)} hunts succeed", flush=True
            )
            hunts = []
        due = max(due + FRAME_SECONDS, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?", default="http://127.0.0.1:8000")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--cache", default="arena-cache")
    options = parser.parse_args()
    try:
        view: Bot | Window = Window()
    except ImportError:
        view = Bot()
    with qloop.Client("arena", options.url, local=True, cache_dir=options.cache) as client:
        client.create(list(MOVES), state_size=2, learning={"download": True, "gamma": 0.9})
        play(client, view, round(options.seconds / FRAME_SECONDS))


if __name__ == "__main__":
    main()
