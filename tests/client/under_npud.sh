#!/usr/bin/env bash
# Runs a test program as a client of a private npud. The device shows a missing
# cache flush, and lets a hung run last until the test ends it.
set -eu
export PATH=$PWD/deploy/root/bin:$PATH
exec npusim --device npu1 --set coherent=0 --set watchdog_ms=0 \
  --set open_ms=0 --set create_ms=1 -- npud --user-buffer-bytes 16GiB -- "$@"
