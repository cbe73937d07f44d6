# shellcheck shell=bash
# Slow, talkative steps: one line of progress, and the rest in a log.

# What a step of Bazel's takes on one core, on average, in a build from nothing.
readonly ACTION_SECONDS=2

about() {
  if (($1 < 55)); then echo "under a minute"; else echo "about $((($1 + 30) / 60)) min"; fi
}

# Usage: seconds_left LOG USUAL_SECONDS ELAPSED_SECONDS
seconds_left() {
  local count
  count=$(tail -n 50 "$1" | tr -d , | grep -oE '^\[[0-9]+ / [0-9]+\]' | tail -n 1) || true
  if [[ $count =~ ([0-9]+)\ /\ ([0-9]+) ]] && ((BASH_REMATCH[2] > 100)); then
    echo $(((BASH_REMATCH[2] - BASH_REMATCH[1]) * ACTION_SECONDS / $(nproc)))
  else
    echo $(($2 - $3))
  fi
}

# Usage: show_progress OWNER_PID LOG TEXT USUAL_SECONDS
# A quick step shows nothing. Only a terminal gets the line more than once.
show_progress() {
  local start=$SECONDS line
  sleep 2 3>&-
  while kill -0 "$1" 2>/dev/null; do
    line="$3: $(about "$(seconds_left "$2" "$4" $((SECONDS - start)))") left"
    if [[ ! -t 3 ]]; then
      echo "tools/dev: $line" >&3
      return
    fi
    printf '\r\033[Ktools/dev: %s' "$line" >&3
    sleep 1 3>&-
  done
}

# Usage: quietly COMMAND...
# Shows the end of the command's output, and exits, if it fails.
quietly() { step "" 0 "$@"; }

# Usage: step TEXT USUAL_SECONDS COMMAND...
# The same, with a line of progress unless TEXT is empty.
step() {
  local log shower='' status=0 owner=$BASHPID
  log=$(mktemp "$CACHE/step.XXXXXX.log")
  if [[ -n $1 ]]; then
    # Its sleeps outlive it, so they must hold neither a lock nor a pipe.
    show_progress "$owner" "$log" "$1" "$2" 3>&2 >/dev/null 2>&1 9>&- &
    shower=$!
  fi
  "${@:3}" >"$log" 2>&1 </dev/null || status=$?
  if [[ -n $shower ]]; then
    kill "$shower" 2>/dev/null || true
    wait "$shower" 2>/dev/null || true
    [[ ! -t 2 ]] || printf '\r\033[K' >&2
  fi
  if ((status != 0)); then
    tail -n 40 "$log" >&2
    die "${1:-that step} failed; the whole output is in $log"
  fi
  rm "$log"
}
