#!/bin/sh
# Installs the runtime into a new folder, builds the C example against it with CMake and with pkg-config, and runs both.
# usage: check.sh BUILD_FOLDER
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
artifact=$root/tests/cli/formats/1/$(uname -m | tr _ -).mdlc

# The artifact echoes its history: after one step on grey frames, the older image is zero and the features are grey.
check() {
  "$@" "$artifact" >"$scratch/printed"
  grep -x 'model.img 0' "$scratch/printed"
  grep -x 'model.hidden_state 128' "$scratch/printed"
}

cmake --install "$1" --component runtime --prefix "$scratch/prefix"
cmake -S "$root/examples" -B "$scratch/examples" -DCMAKE_PREFIX_PATH="$scratch/prefix"
cmake --build "$scratch/examples"
check "$scratch/examples/step"

pkgconfig=$(dirname "$(find "$scratch/prefix" -name modelc.pc)")
# shellcheck disable=SC2046  # the flags are several words
cc -std=c99 -Wall -Wextra -Wpedantic -Werror "$root/examples/step.c" -o "$scratch/step" \
  $(PKG_CONFIG_PATH=$pkgconfig pkg-config --cflags --libs modelc)
check env LD_LIBRARY_PATH="$pkgconfig/.." "$scratch/step"
