"""d3rlpy's discrete CQL or BC on a log, with qloop's network size, batch size and updates.

python d3rlpy_offline.py cql|bc LOG OUT SEED prints the processor seconds that learning took.
Its own defaults suit Atari: in so few updates its target network would never move.
"""

import json
import sys
import time
from pathlib import Path

import d3rlpy
import numpy as np

method, log, out, seed = sys.argv[1:]
d3rlpy.seed(int(seed))
began = time.process_time()
lines = list(map(json.loads, Path(log).read_text().splitlines()))
state, action, reward, terminated, truncated = (
    np.array([line[name] for line in lines], np.float32)
    for name in ("state", "action", "reward", "terminated", "truncated")
)
dataset = d3rlpy.dataset.MDPDataset(
    state, action.astype(int), reward, terminated, truncated * (1 - terminated)
)
shared = {
    "encoder_factory": d3rlpy.models.VectorEncoderFactory([64, 64]),
    "observation_scaler": d3rlpy.preprocessing.StandardObservationScaler(),
    "batch_size": 256,
    "learning_rate": 1e-3,
}
if method == "cql":
    scaler = d3rlpy.preprocessing.MultiplyRewardScaler(
        1 / float(np.median(abs(reward[reward != 0])))
    )
    config = d3rlpy.algos.DiscreteCQLConfig(
        target_update_interval=50, reward_scaler=scaler, **shared
    )
else:
    config = d3rlpy.algos.DiscreteBCConfig(**shared)
steps, algorithm = 6000 if method == "cql" else 3000, config.create("cpu:0")
algorithm.fit(
    dataset, steps, steps, logger_adapter=d3rlpy.logging.NoopAdapterFactory(), show_progress=False
)
seconds = time.process_time() - began
algorithm.save_policy(out)
print(seconds)
