#!/bin/sh
# Runs a command in a network namespace that has only loopback, since Ray queries the cloud metadata address at start.
set -eu
export HF_HOME="${HF_HOME:-$HOME/.cache/huggingface}" HF_HUB_OFFLINE=1
export RAY_USAGE_STATS_ENABLED=0 RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 LOOPBACK_ONLY=1
HOME=$(mktemp -d)
trap 'rm -rf "$HOME"' EXIT
echo '{}' > "$HOME/ray_bootstrap_config.yaml"
unshare --net --map-root-user sh -c 'ip link set lo up && exec "$@"' sh "$@"
