"""The order in which /docs shows the routes, with examples that work when run in that order."""

from typing import Any, NamedTuple

POLICY, SENDER = "docs-example", "tester"

INTRODUCTION = f"""\
Your game tells qloop what it sees and how things went, and qloop says what to do next. A *policy*
is one opponent that learns. It is given a *state*, answers with an *action*, and is told the
*reward*.

A game needs only the first two groups: create a policy, and call `/step` in a loop.

To try a route, open it and press **Execute**. Run from top to bottom, the examples make a policy
named `{POLICY}`, which walks along a corridor, and delete it again. You can watch it on
[the dashboard](../). If the service has keys, press **Authorize** first, and give an admin key.
"""


class Group(NamedTuple):
    title: str
    about: str
    # By the name of each view: its examples of a body, by their titles.
    operations: dict[str, dict[str, Any]]


_WIN = {"state": 4, "action": "right", "reward": 1, "terminated": True}
_STRETCH = {"episode": "e2", "states": [2, 3, 4], "actions": [1, 1], "rewards": [0, 0]}

# Within a group, the page puts together the routes that have one path, and it orders paths by
# where they first come in any group.
GROUPS = [
    Group(
        "Create a policy",
        "Once, with an admin key.",
        {
            "create": {"A table": {"kind": "table", "actions": ["left", "right"]}},
            "describe": {},
            "list_policies": {},
        },
    ),
    Group(
        "Play and learn",
        "What a game calls.",
        {
            "step": {
                "Begin an episode": {"state": 3, "episode": "e1"},
                "Report a step": {
                    "state": 3,
                    "action": "right",
                    "reward": 0,
                    "next_state": 4,
                    "episode": "e1",
                },
                "End the episode": _WIN | {"episode": "e1"},
            },
            "transitions": {
                "One": _WIN,
                "Many": {"transitions": [_WIN, _WIN | {"state": 1, "action": "left", "reward": 0}]},
            },
            "act": {
                "Its best": {"state": 4},
                "An easy opponent": {"state": 4, "skill": 0.3},
                "Only legal actions": {"state": 4, "mask": [True, False]},
            },
            "q": {"One state": {"state": 4}, "Many states": {"states": [3, 4]}},
            "play": {
                "One frame": {
                    "batches": [{"id": "b1", "episodes": [_STRETCH]}],
                    "queries": [{"state": 4, "episode": "e2", "previous": 1}],
                }
            },
            "local": {},
        },
    ),
    Group(
        "Look inside",
        "How it is doing, and who taught it what.",
        {"log": {}, "activity": {}, "table": {}, "list_senders": {}, "verdicts": {}},
    ),
    Group(
        "Change and undo",
        "Settings, senders and versions.",
        {
            "configure": {
                "A setting": {"learning": {"gamma": 0.9}},
                "A new action": {"add_actions": ["wait"]},
            },
            "trust": {"A tester": {"sender": SENDER}},
            "rebuild": {"A tester": {"without": SENDER}},
            "add_version": {},
            "list_versions": {},
            "export_file": {},
            "roll_back": {"To blank": {"version": 1}},
        },
    ),
    Group("Run the service", "Health and metrics.", {"alive": {}, "ready": {}, "metrics": {}}),
    Group(
        "Only when they apply",
        "A token needs a service with keys, accepting needs a change of rewards that is held "
        "back, and the stream needs a WebSocket. Otherwise each is refused, and says why.",
        {
            "mint_token": {"For an hour": {"player": "ann", "policies": [POLICY]}},
            "accept_rewards": {},
            "stream": {},
        },
    ),
    Group("Clean up", "This cannot be undone.", {"delete": {}}),
]
