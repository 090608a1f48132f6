"""Other people's logs are read right, or refused with the option that settles it."""

import csv
import io
import json
from pathlib import Path
from random import Random

import pytest

from qloop.models.errors import Invalid
from qloop.models.files import load_policy
from qloop.models.files.logs.reader import read_log
from qloop.training.logged import description_for, transitions_in

from ..commands import run

pytestmark = pytest.mark.usefixtures("own_folder")

ROWS = "\n0,0,0,1,False,False\n1,1,1,0,True,False\n"
BATCH = {"type": "SampleBatch", "eps_id": [7, 7], "obs": [0, 1], "actions": [0, 1]}
BATCH |= {"rewards": [0, 1], "prev_rewards": [0, 0], "new_obs": [1, 0], "dones": [False, True]}


def train(text, *options, out="t.json"):
    Path("log").write_text(text)
    return run("train", "--from", "log", "--out", out, *options)


def read(text, *columns):
    Path("log").write_text(text)
    log = read_log(Path("log"), columns)
    return [
        (one.state, one.action, one.reward, None if one.terminated else one.next_state)
        for one in transitions_in(log, description_for(log, "table", None), None)
    ]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("observations,actions,rewards,next_observations,terminations,truncations" + ROWS, ""),
        ("obs,actions,rewards,new_obs,dones,lucky" + ROWS, ""),
        ("s,a,r,s2,fin,cut" + ROWS, "--column terminated=fin"),
        ("board,a,r,board_new,done," + ROWS.replace(",False\n", ",\n"), ""),
        ("state,a,r,then,done\n0,0,0,1,False\n1,1,1,2,True", ""),
        (json.dumps(BATCH), ""),
        ("obs,action,reward,done\n0,0,0,0\n1,1,1,1\n0,0,0,0\n", ""),
    ],
)
def test_the_win_is_worth_one(text, options):
    result = train(text, *options.split())
    assert "in state 0, action 0 earns 0 and leads to 1" in result.output
    rows = load_policy(Path("t.json")).values.rows
    assert (rows["0"][0], rows["1"][1]) == pytest.approx((0.99, 1))


@pytest.mark.parametrize(
    ("text", "options", "says"),
    [
        ("s,a,r,s2,fin,cut" + ROWS, "", "--column terminated=fin"),
        ("s,a,r,s2,fin\n0,0,0,1,FALSCH\n1,1,1,0,WAHR", "", "--column ignore=fin"),
        ("s,a,r,s2,fin,cut" + ROWS, "--column done=fni", "unknown column 'fni'"),
        ("s,a,r,s2,fin,cut" + ROWS, "--column ignore=z*", "unknown column 'z*'"),
        ("s,a,r,s2,fin,cut" + ROWS, "--column dome=fin", "did you mean 'done'"),
        ("s,a,r,s2,fin,cut" + ROWS, "--column done=fin,cut", "takes one column"),
        ("s,a,r,s2,done,TimeLimit.truncated" + ROWS, "", "truncated=TimeLimit.truncated"),
        ("s,a,points,s2,done,cut" + ROWS, "", "--column reward=NAME, out of points, or"),
        ("x,y,a,r,next_x,next_y\n0,0,0,0,1,1", "", "--column state=x,y"),
        ("s1,a,r,s2,done\n0,0,0,1,0\n1,1,1,0,1", "", "--column next_state=s2"),
        ("game,s,a,r,done\n1,0,0,0,0\n2,5,0,0,0\n1,1,0,0,1\n2,6,0,0,1", "", "episode=game"),
        ("ep,t,s,a,r,done\n1,2,0,0,0,0\n1,1,5,0,0,0\n1,3,1,0,0,1", "", "out of order"),
        ("s,a,r,done,cut\n0,0,0,0,1\n1,0,0,1,0", "", "--column truncated=cut"),
        ('# My game\n{"s":0,"a":"up","r":1,"done":true}', "", "remove the text before"),
        ("s,a,r,done\n0,up,0,1\n0,,0,1", "", "line 3: action: this field is required"),
        (json.dumps(BATCH | {"obs": "BCJNGGhAlAAAAAAAAAA="}), "", "output_compress_columns"),
        (json.dumps(BATCH | {"obs": [0, 1, 0]}), "", "'obs' must be a list of 2"),
    ],
)
def test_a_doubt_is_refused_with_what_settles_it(text, options, says):
    result = train(text, *options.split())
    assert (result.exit_code, says in result.stderr) == (1, True), result.output


def test_a_true_or_false_column_can_be_left_out():
    assert read("s,a,r,s2,lucky\n0,0,1,1,True", "ignore=lucky") == [("0", 0, 1, "1")]


def test_an_ending_that_first_appears_late_is_noticed():
    lines = [{"s": 0, "a": 0, "r": 0, "s2": 0, "fin": 0, "info": {}}] * 2500
    with pytest.raises(Invalid, match="terminated=fin"):
        read("\n".join(map(json.dumps, [*lines, lines[0] | {"fin": 1}])))


def test_the_next_state_goes_with_the_chosen_state():
    text = "state,next_state,cell,a,r,done\n1.5,2.5,0,0,0,0\n2.5,3.5,1,0,1,1"
    assert read(text, "state=cell")[0] == ("0", 0, 0, "1")


@pytest.mark.parametrize("cell", ["[[[6,1,6],[2,2,5]]]", "[[[6. 1. 6.]\n  [2. 2. 5.]]]"])
def test_a_network_reads_nested_lists(cell):
    train(f's,a,r,s2,done\n"{cell}",0,1,"{cell}",0', "--steps", 1, out="n.pt")
    policy = load_policy(Path("n.pt"))
    assert policy.description.states.shape == (1, 2, 3)
    assert policy.values.states.stack([policy.probes])[0].tolist() == [6, 1, 6, 2, 2, 5]


def test_masks_need_the_games_order_of_named_actions():
    text = 's,a,r,s2,done,next_mask\n0,up,0,1,0,"[1,0]"\n1,up,1,,1,\n1,down,9,,1,\n'
    order = ["--set", "actions=['up', 'down']"]
    assert '--set "actions=' in train(text).stderr
    train("s,a,r,done\n5,up,0,1\n5,down,0,1", out="sorted.json")
    assert "forbids 'up'" in train(text, "--init", "sorted.json").stderr
    for options, up in ((order, 0), ([*order, "--init", "sorted.json"], 1)):
        train(text, *options)
        assert load_policy(Path("t.json")).values.rows["0"][up] == pytest.approx(0.99, abs=0.01)


USUAL = {
    "state": ["state", "obs", "Observations", "S"],
    "action": ["action", "actions", "a"],
    "reward": ["Reward", "rews", "r"],
    "terminated": ["terminated", "terminals", "dones", "is_terminal"],
    "truncated": ["truncated", "truncations", "timeouts"],
    "episode": ["episode", "eps_id", "EpisodeId"],
}


def random_steps(random, width):
    """Interleaved episodes, each of which ends or is cut short."""

    def state():
        return [random.randrange(1000) for _ in range(width)]

    playing, steps = {f"e{number}": state() for number in range(6)}, []
    at_once = random.choice([1, 3])
    while playing:
        episode = random.choice(list(playing)[:at_once])
        step = {"state": playing[episode], "action": random.randrange(3), "episode": episode}
        over, cut = random.random() < 0.2, len(playing) < 6 and random.random() < 0.1
        step |= {"reward": random.randrange(-9, 9) / 2, "next_state": state()}
        steps.append(step | {"terminated": over, "truncated": cut and not over})
        playing[episode] = step["next_state"]
        if over or cut:
            del playing[episode]
    return steps


def written(random, rows):
    shape = random.choice(["csv", "ndjson", "list", "batches"])
    if shape == "csv":
        text = io.StringIO()
        writer = csv.DictWriter(text, rows[0], delimiter=random.choice(",;\t"))
        writer.writeheader()
        writer.writerows(rows)
        return text.getvalue()
    if shape == "batches":
        batches = (rows[at : at + 5] for at in range(0, len(rows), 5))
        rows = [{name: [row[name] for row in some] for name in some[0]} for some in batches]
    return json.dumps(rows) if shape == "list" else "\n".join(map(json.dumps, rows))


def test_random_logs_are_read_right_or_refused_until_their_columns_are_given():
    unaided = 0
    for seed in range(400):
        random = Random(seed)
        width, has_next = random.choice([1, 2, 3]), random.random() < 0.6
        words = ["".join(random.choices("bcfghjkqvxyzü", k=6)) for _ in range(8)]
        names = {
            role: random.choice(usual) if random.random() < 0.8 else words.pop()
            for role, usual in USUAL.items()
        }
        if has_next:
            names["next_state"] = random.choice(["next_{}", "{}_new", words.pop()]).format(
                names["state"]
            )
        spread = width > 1 and random.random() < 0.5
        columns = [
            (role, f"{name}_{at}" if many else name, at if many else slice(None))
            for role, name in names.items()
            for many in [spread and role.endswith("state")]
            for at in range(width if many else 1)
        ]
        options = [f"{role}={name}" for role, name, _ in columns]
        random.shuffle(columns)
        steps = random_steps(random, width)
        rows = [
            {
                name: one[role][at] if role.endswith("state") else one[role]
                for role, name, at in columns
            }
            | {words[0]: random.random()}
            for one in steps
        ]
        right = [
            (
                str(one["state"]).replace(" ", ""),
                one["action"],
                one["reward"],
                None if one["terminated"] else str(one["next_state"]).replace(" ", ""),
            )
            for one in steps
            if has_next or not one["truncated"]
        ]
        text = written(random, rows)
        assert read(text, *options) == right, seed
        try:
            assert read(text) == right, seed
            unaided += 1
        except Invalid as error:
            assert "--column" in str(error), seed
    assert unaided > 120
