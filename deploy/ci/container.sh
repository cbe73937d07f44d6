#!/usr/bin/env bash
# Runs a container whose programs share the NPU through the host's npud.
# Usage: container.sh [ENGINE_FLAGS...] IMAGE COMMAND...
#
# The image needs XRT and glibc 2.28 or newer, and nothing of npud: the gate is
# mounted and preloaded, and the container counts as one command. In an
# image that has npuctl, drop the last two lines of flags and use `npuctl exec`.
set -euo pipefail

socket=${NPUD_SOCKET:-/run/npud/npud.sock}
device=/dev/accel/accel0
gate=$(dirname "$(realpath "$(command -v npuctl)")")/../lib/npud/libnpud_gate.so

# Fails here if npud is missing or the gate cannot load.
npuctl exec -- true

# The socket's folder is mounted, because a restarted npud makes new sockets.
exec "${CONTAINER_ENGINE:-docker}" run --rm \
  --device "$device" --group-add "$(stat -c %g "$device")" \
  --ulimit memlock=-1 \
  --volume "$(dirname "$socket"):/run/npud" --group-add "$(stat -c %g "$socket")" \
  --env "NPUD_SOCKET=/run/npud/$(basename "$socket")" --env NPUD_LABEL \
  --volume "$gate:/opt/npud/libnpud_gate.so:ro" \
  --env LD_PRELOAD=/opt/npud/libnpud_gate.so \
  "$@"
