"""Runs the Python client for test_clients.py. The other drivers do the same in their languages.

Each line in is a command, and each line out its result: `begin STATE MASK`, `step REWARD STATE MASK
PLAYED`, `end REWARD` or `close`, with `-` for none.
"""

import sys

import qloop

url, policy, deadline, queue_size = sys.argv[1:]
client = qloop.Client(policy, url, deadline=int(deadline) / 1000, queue_size=int(queue_size))
client.create(["a", "b", "c"])
assert not {"torch", "numpy"} & sys.modules.keys()
print("ready", flush=True)
for line in sys.stdin:
    command, *words = line.split()
    words = [None if word == "-" else word for word in words]
    try:
        if command == "begin":
            result = client.begin(words[0], words[1] and [flag == "1" for flag in words[1]])
        elif command == "step":
            mask, played = (
                words[2] and [flag == "1" for flag in words[2]],
                words[3] and int(words[3]),
            )
            result = client.step(float(words[0]), words[1], mask, played=played)
        elif command == "end":
            result = client.step(float(words[0]), terminated=True) or "over"
        else:
            result = f"{client.close(30)} {client.fallbacks}"
    except qloop.Refused as refusal:
        result = f"refused {refusal}"
    print(result, flush=True)
