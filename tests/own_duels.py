"""Tiny games for several players, as a user would write them. Tests pass `env.name=CLASS`."""

from gymnasium.spaces import Box, Discrete
from pettingzoo import AECEnv, ParallelEnv


class Countdown(AECEnv):
    """Take 1 or 2 from a pile: whoever takes the last wins. Leaving a multiple of 3 is best."""

    def __init__(self, pile=7, sides=2, again=False):
        self.pile, self.again = pile, again
        self.possible_agents = list("abc"[:sides])

    def observation_space(self, agent):
        return Discrete(self.pile + 1)

    def action_space(self, agent):
        return Discrete(2, start=1)

    def reset(self, seed=None, options=None):
        self.left, self.agents, self.agent_selection = self.pile, self.possible_agents[:], "a"
        self.rewards, self._cumulative_rewards = (dict.fromkeys(self.agents, 0) for _ in "12")
        self.terminations, self.truncations = (dict.fromkeys(self.agents, False) for _ in "12")
        self.infos = {agent: {"action_mask": [1, self.left > 1]} for agent in self.agents}

    def observe(self, agent):
        return self.left

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover]:
            self._was_dead_step(action)
            return
        assert 1 <= action <= self.left, "an illegal action was played"
        self.left -= action
        self.infos = {agent: {"action_mask": [1, self.left > 1]} for agent in self.agents}
        if not self.left:
            self._cumulative_rewards = {agent: 1 if agent == mover else -1 for agent in self.agents}
            self.terminations = dict.fromkeys(self.agents, True)
        if not (self.again and action == 2):
            self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]


class Lopsided(Countdown):
    def action_space(self, agent):
        return Discrete(2 + (agent == "b"), start=1)


class Secret(Countdown):
    """Each side also holds a card that the other cannot see."""

    def observation_space(self, agent):
        return Box(0, self.pile, (2,))

    def reset(self, seed=None, options=None):
        super().reset()
        self.cards = {"a": (seed or 0) % 2, "b": (seed or 0) // 2 % 2}

    def observe(self, agent):
        return [self.left, self.cards[agent]]


class Draw(ParallelEnv):
    """Both see a signal and answer at once. Whoever alone repeats it takes a point."""

    def __init__(self, rounds=4):
        self.rounds, self.possible_agents = rounds, ["left", "right"]

    def observation_space(self, agent):
        return Discrete(3)

    def action_space(self, agent):
        return Discrete(3)

    def reset(self, seed=None, options=None):
        self.round, self.agents = 0, self.possible_agents[:]
        return dict.fromkeys(self.agents, 0), {agent: {} for agent in self.agents}

    def step(self, actions):
        lead = (actions["left"] == self.round % 3) - (actions["right"] == self.round % 3)
        self.round += 1
        sides, over = self.agents, self.round == self.rounds
        self.agents = [] if over else sides
        seen, ended, cut, infos = (
            dict.fromkeys(sides, one) for one in (self.round % 3, over, False, {})
        )
        return seen, {"left": lead, "right": -lead}, ended, cut, infos


def env(name="Countdown", **options):
    return globals()[name](**options)
