#!/usr/bin/env bash
# Builds the image with buildah, which needs no daemon, then trains, serves and stops in it. As root.
#
# STAND_IN=1 makes the base image with debootstrap, where no registry can be reached.
# BUILD_OPTIONS are passed to `buildah build`.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'jobs -p | xargs -r kill 2>/dev/null; rm -rf "$work"' EXIT
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/images" --runroot "$work/run" --storage-driver vfs "$@"; }

base=()
if [ -n "${STAND_IN:-}" ]; then
    debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates bookworm "$work/base" >/dev/null
    empty=$(buildah from scratch)
    buildah add --quiet "$empty" "$work/base" /
    buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$empty"
    buildah commit --quiet --format docker "$empty" stand-in >/dev/null
    base=(--build-arg BASE=localhost/stand-in)
fi
# shellcheck disable=SC2086
buildah build --quiet --format docker "${base[@]}" ${BUILD_OPTIONS:-} --tag qloop .

box=$(buildah from --pull-never qloop)
install -d -o 10001 "$work/data" "$work/policies"
chmod 755 "$work"
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
inside() { buildah run -v "$work/data:/data" -v "$work/policies:/policies" --env "QLOOP_PORT=$port" "$box" -- "$@"; }
touch "$work/began"

test "$(inside id -u)" = 10001
inside python -c 'import torch; assert torch.version.cuda is None'
inside qloop train CartPole-v1 --out /policies/cartpole.pt
inside sh -c 'echo $$ >pid && exec qloop serve' >"$work/log" 2>&1 &
server=$!
curl -fs --retry 30 --retry-delay 1 --retry-connrefused "127.0.0.1:$port/readyz"
mapfile -t check < <(buildah inspect --type image --format '{{range .Docker.Config.Healthcheck.Test}}{{println .}}{{end}}' qloop)
inside "${check[@]:1:3}"
key=$(grep -o 'qk_[A-Za-z0-9_-]*' "$work/log")
policy=127.0.0.1:$port/v1/policies/cartpole
test "$(curl -s -o /dev/null -w '%{http_code}' "$policy")" = 401
curl -fs -H "Authorization: Bearer $key" "$policy/transitions" -d '[[0, 0, 0, 0], 1, 1, [0, 0.2, 0, -0.3]]'
curl -fs -H "Authorization: Bearer $key" "$policy/act" -d '{"state": [0, 0.1, 0.02, 0]}'
curl -fs -o /dev/null "127.0.0.1:$port/clients/javascript/qloop.js"

kill -TERM "$(cat "$work/data/pid")"
wait "$server" || { cat "$work/log"; exit 1; }
written=$(find "$(buildah mount "$box")" -xdev -newer "$work/began" -user 10001)
test -z "$written" || { echo "it wrote outside its volume: $written"; exit 1; }
echo "The image trains, serves, asks for a key, stops cleanly, and writes only to its volume."
