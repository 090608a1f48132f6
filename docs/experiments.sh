#!/bin/sh
# Reproduces docs/experiments.md in the current folder: `sh experiments.sh NAME`.
set -e
case "$1" in
epsilon)
    lake="FrozenLake-v1 --algo q-learning --steps 300000"
    qloop train $lake --out constant-0.1.json --set epsilon=0.1
    qloop train $lake --out decay-to-0.05.json --set epsilon_floor=0.05 --set epsilon_steps=150000
    qloop train $lake --out decay-to-0.json --set epsilon_floor=0 --set epsilon_steps=150000
    qloop plot constant-0.1.json decay-to-0.05.json decay-to-0.json --out epsilon.png
    ;;
cliff)
    cliff="CliffWalking-v1 --steps 200000 --set epsilon=0.1 --set alpha=0.1"
    qloop train $cliff --out q-learning.json
    qloop train $cliff --out sarsa.json --algo sarsa
    qloop plot q-learning.json sarsa.json --out cliff.png
    ;;
double)
    pole="CartPole-v1 --steps 80000 --set target=inf --set n_step=1 --set evaluate_every=4096"
    qloop train $pole --out double.pt
    qloop train $pole --out plain.pt --set double=false
    qloop plot double.pt plain.pt --out double.png
    ;;
classic)
    qloop train CartPole-v1 --out classic.pt --config "$(dirname "$0")/classic.toml"
    qloop plot classic.pt
    ;;
*)
    echo "usage: sh $0 epsilon|cliff|double|classic" >&2
    exit 2
    ;;
esac
