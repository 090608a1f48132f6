"""Runs the Python client for the tests. The other drivers do the same in their languages.

    driver URL POLICY [deadline=MS queue_size=N local=1 cache_dir=DIR shipped=FILE tokens=FILE
                       state_size=N fields=JSON kind=KIND actions=A,B skill=X create=0]

Unless `create=0`, it creates the policy by default with the actions a, b and c. It then prints
`ready`. Its key is a function that reads the file `tokens`. Warnings go to stderr. A line in is a
command, and each line out its result, or `refused WHY`. `-` is none, and a mask is written as 010.
A state is JSON with no spaces if it starts with { or [, and otherwise text.

    begin STATE MASK, step REWARD STATE MASK PLAYED, end REWARD: the action, or `over`
    frames COUNT PLAYERS HOW: the mean milliseconds that a frame's calls took
    calls COUNT STATE: the median microseconds that a `step` took, in a new episode
    skill X: sets the client's
    version: that of the local copy, or `-`
    close: the transitions lost, waiting up to 30 s, and the fallbacks
    leave: the same, with `close`'s default wait
    quit: the program ends with no `close`
    cases FILE: a JSON list with [Q-values, probabilities], or the cause of a refusal, for each case

In `frames`, each player steps once in a frame, in a new episode that it does not end, and a frame
lasts 1/60 s. The rewards count up from 1, over all players and commands. The state is the frame's
number modulo 10 or, with `state_size`, that many of it. HOW is `now`, `together` (all wait at once)
or `quiet` (as `now`, with players that do not report).
"""

import itertools
import json
import sys
import time
from pathlib import Path
from statistics import median

import qloop
from qloop.clients.python.qloop_client.local import LocalCopy, Query

url, policy, *settings = sys.argv[1:]
options = dict(setting.split("=", 1) for setting in settings)
size, rewards = json.loads(options.get("state_size", "null")), itertools.count(1)
client = qloop.Client(
    policy,
    url,
    key=Path(options["tokens"]).read_text if "tokens" in options else None,
    deadline=int(options["deadline"]) / 1000,
    queue_size=int(options.get("queue_size", 0)) or None,
    local="local" in options,
    cache_dir=options.get("cache_dir"),
    shipped=options.get("shipped"),
    skill=json.loads(options.get("skill", "null")),
)


def start():
    if "create" not in options:
        actions = options.get("actions", "a,b,c").split(",")
        fields = json.loads(options.get("fields", "null"))
        client.create(actions, state_size=size, fields=fields, kind=options.get("kind"))
    assert "torch" not in sys.modules
    return "ready"


def frames(count, players, how):
    def state(frame):
        return [frame % 10] * size if size else frame % 10

    crowd, spent = [client.player(report=how != "quiet") for _ in range(players)], 0
    for player in crowd:
        player.begin_now(state(0))
    for frame in range(1, count + 1):
        began = time.perf_counter()
        if how == "together":
            client.step_all(
                {one: {"reward": next(rewards), "state": state(frame)} for one in crowd}
            )
        else:
            for player in crowd:
                player.step_now(next(rewards), state(frame))
        spent += (took := time.perf_counter() - began)
        time.sleep(max(0, 1 / 60 - took))
    return 1000 * spent / count


def calls(count, state):
    client.begin(state)
    took = []
    for _ in range(count):
        began = time.perf_counter()
        client.step(0, state)
        took.append(time.perf_counter() - began)
    return 1e6 * median(took)


def cases(file):
    found = []
    for policy in json.loads(Path(file).read_text()):
        copy = None
        for document in policy["downloads"]:
            copy = LocalCopy(document, copy)
        for case in policy["cases"]:
            query, version = Query(*map(case.get, Query._fields)), case["version"]
            try:
                found.append([copy.q_values(query.state, version), copy.chances(query, version)])
            except qloop.Refused as refusal:
                found.append(str(refusal))
    return json.dumps(found)


def state(text):
    return json.loads(text) if text[0] in "{[" else text


def mask(text):
    return text and [flag == "1" for flag in text]


def obey(command, *words):
    match command:
        case "begin":
            return client.begin(state(words[0]), mask(words[1]))
        case "step":
            played = words[3] and int(words[3])
            return client.step(float(words[0]), state(words[1]), mask(words[2]), played=played)
        case "end":
            return client.step(float(words[0]), terminated=True) or "over"
        case "frames":
            return frames(int(words[0]), int(words[1]), words[2])
        case "calls":
            return calls(int(words[0]), state(words[1]))
        case "skill":
            client.skill = words[0] and float(words[0])
            return "set"
        case "version":
            return client.version or "-"
        case "cases":
            return cases(words[0])
        case "quit":
            sys.exit()
    return f"{client.close(30 if command == 'close' else None)} {client.fallbacks}"


def say(action, *words):
    try:
        print(action(*words), flush=True)
    except qloop.Refused as refusal:
        print("refused", refusal, flush=True)


say(start)
for line in sys.stdin:
    say(obey, *[None if word == "-" else word for word in line.split()])
