#!/usr/bin/env bash
# Runs as root in the virtual machine, with the packages in /mnt. Each step is a
# function that stops at its first failure.
set -uo pipefail
export DEBIAN_FRONTEND=noninteractive SYSTEMD_PAGER=cat SYSTEMD_COLORS=0
cd /tmp || exit
readonly DESIGNS=/usr/share/npud/designs CONFIG=/etc/npud/npud.toml

as() { setpriv --reuid "$1" --regid "$1" --init-groups -- "${@:2}"; }
job() { as "$1" npuctl run "$DESIGNS/$2" --size 0=4096 --size 1=4096 "${@:3}"; }
property() { systemctl show --value --property "$1" npud.service; }
status_line_has() { property StatusText | grep -F "$1"; }
has_failed() { [[ $(property ActiveState) == failed ]]; }
status_is() { npuctl status --json | jq -e "$1" >/dev/null; }
logged() { journalctl --unit npud --output cat | grep -F -- "$1"; }
plugin_said() { journalctl --unit npud-device-plugin --output cat | grep -F -- "$1"; }
simulate() { npusim --state /run/npud/npusim "$@"; }
# Runs a member's command on the simulated NPU. It ends once the file stop exists.
gated() {
  rm -f stop
  simulate -- setpriv --reuid member --regid member --init-groups \
    npuctl exec "$@" -- sh -c 'until [ -e stop ]; do sleep 1; done'
}
history_has() { as member npuctl jobs --all --json | jq -e "any(.jobs[]; $1)" >/dev/null; }
add_users() {
  systemd-sysusers --inline 'u member' 'u admin' 'u stranger' \
    'm member npud-users' 'm admin npud-users' 'm admin npud-admin'
}
exits_with() {
  local code=0
  "${@:2}" || code=$?
  ((code == $1))
}
eventually() {
  local deadline=$((SECONDS + 180))
  until "$@"; do
    ((SECONDS < deadline)) || return
    sleep 0.5
  done
}

step_install() {
  dpkg --install /mnt/{npud,npusim,libnpud0}_*.deb | cat
  add_users
  systemctl is-enabled npud.socket
  systemctl is-active npud.socket
  [[ $(property ActiveState) == inactive ]]
  systemd-analyze verify --man=no npud.service npud-cdi.service npud-{power,recovery}@1.service
  systemd-analyze security --threshold=20 npud.service | tail -n 1
}

step_without_an_npu_npud_says_so() {
  exits_with 1 systemctl start npud
  eventually logged "no NPU"
  # More clients than the start limit allows starts.
  for _ in {1..25}; do
    exits_with 69 as member npuctl status 2>error.txt
    # One may arrive just as an npud leaves.
    grep -c "cannot start: no NPU" error.txt >>told.txt || true
  done
  (($(grep -cx 1 told.txt) >= 20))
  eventually has_failed
  status_line_has "cannot start: no NPU"
  systemctl is-active npud.socket
}

step_a_member_runs_a_job_through_activation() {
  install -D -t /etc/systemd/system/npud.service.d /usr/share/npud/npusim.conf
  cat >>"$CONFIG" <<'END'
budget = 3
metrics-listen = "127.0.0.1:9464"
recovery-command = "id -u >/root/recovered; npusim --state /run/npud/npusim --set wedged=0"
END
  systemctl daemon-reload
  head -c 4096 /dev/urandom >in.bin
  as member npuctl run "$DESIGNS/copy" --in 0=in.bin --expect 1=in.bin --label first
  [[ $(ps -o user= -p "$(property MainPID)") == npud ]]
  grep 'locked memory *unlimited' "/proc/$(property MainPID)/limits"
  eventually status_line_has ready:
}

step_others_are_refused() {
  exits_with 77 job stranger copy
  exits_with 77 as member npuctl drain
  as admin npuctl drain
  as admin npuctl resume
}

step_the_journal_has_fields() {
  journalctl --output json NPUD_LABEL=first NPUD_UID="$(id -u member)" |
    jq -ce 'select(.NPUD_JOB) | with_entries(select(.key | test("^(NPUD|MESSAGE)")))'
}

step_metrics_reach_localhost() {
  exec 3<>/dev/tcp/127.0.0.1/9464
  printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
  grep -c '^npud_' <&3
}

step_reload() {
  echo 'quantum = "soon"' >>"$CONFIG"
  exits_with 1 systemctl reload npud
  eventually logged "npud.toml:$(wc -l <"$CONFIG"): quantum"
  sed -i '$s/.*/quantum = "50ms"\nspare-workers = 1/' "$CONFIG"
  systemctl reload npud
  eventually logged "applied quantum"
  eventually status_line_has "restart npud to apply spare-workers"
}

# Runs the command while six clients compete for three contexts.
under_load() {
  local before clients=() n
  before=$(property MainPID)
  simulate --set dispatch_us=300000
  rm -f stop
  : >done.log
  for n in 1 2 3 4 5 6; do
    while [[ ! -e stop ]]; do
      job member "add_$n" --repeat 3 >/dev/null || exit
      echo >>done.log
    done &
    clients+=($!)
  done
  eventually status_is '.queue | length >= 2'
  "$@"
  [[ $(property MainPID) != "$before" ]]
  touch stop
  for n in "${clients[@]}"; do wait "$n"; done
  echo "$((3 * $(wc -l <done.log))) jobs, none failed"
  simulate --set dispatch_us=50
}

step_restart_under_load() { under_load systemctl restart npud; }

step_upgrade_under_load() {
  dpkg-deb --raw-extract /mnt/npud_*.deb newer
  sed -i '/^Version:/s/$/+1/' newer/DEBIAN/control
  dpkg-deb -Znone --build newer newer.deb
  under_load dpkg --install newer.deb
  [[ $(readlink "/proc/$(property MainPID)/exe") == /usr/bin/npud ]]
}

step_an_upgrade_leaves_npud_running_if_the_file_has_a_mistake() {
  local before
  before=$(property MainPID)
  echo 'bugdet = 2' >>"$CONFIG"
  dpkg --install newer.deb 2>&1 | grep "not restarted"
  [[ $(property MainPID) == "$before" ]]
  sed -i '$d' "$CONFIG"
}

step_a_restart_may_outlast_the_clients_timeouts() {
  local long restart
  simulate --set watchdog_ms=0
  exits_with 1 job member hang --run-timeout 50 &
  long=$!
  eventually status_is 'any(.contexts[]; .state == "busy")'
  systemctl restart npud &
  restart=$!
  eventually status_line_has "still running"
  job member add_1
  wait "$long"
  wait "$restart"
}

step_a_second_signal_ends_a_slow_stop() {
  exits_with 1 job member hang --run-timeout 1h &
  eventually status_is 'any(.contexts[]; .state == "busy")'
  systemctl restart --no-block npud
  eventually status_line_has "still running"
  systemctl kill --kill-whom=main npud
  wait $!
  job member add_1
}

step_a_reservation_outlives_a_restart() {
  gated --contexts 2 &
  eventually status_is '.budget.used == 2'
  systemctl restart npud
  status_is '.budget.used == 2'
  touch stop
  wait $!
  eventually status_is '.budget.used == 0'
}

step_recovery_runs_as_root() {
  simulate --set wedged=1
  exits_with 74 job member add_9
  eventually grep -sx 0 /root/recovered
  eventually status_is '.device.state == "ready"'
  job member add_9
}

step_the_cdi_spec_is_kept_current() {
  install -D /dev/stdin /run/systemd/system/npud-cdi.service.d/npusim.conf <<'END'
[Unit]
ConditionPathExistsGlob=
[Service]
ExecStart=
ExecStart=npusim -- npuctl cdi /run/cdi/npud.json
PrivateTmp=yes
END
  systemctl daemon-reload
  systemctl stop npud.socket npud
  systemctl start npud.socket
  eventually test -s /run/cdi/npud.json
  # shellcheck disable=SC2016  # That variable is jq's.
  as member jq -e --argjson gid "$(getent group npud-users | cut -d: -f3)" \
    'any(.devices[0].containerEdits.additionalGids[]; . == $gid)' /run/cdi/npud.json
  udevadm verify /usr/lib/udev/rules.d/70-npud.rules
}

step_history_is_private_and_outlives_npud() {
  [[ $(stat -c '%U %a' /var/lib/npud/history.db) == "npud 600" ]]
  status_is '.history_fault == ""'
  systemctl kill --signal=KILL --kill-whom=main npud
  eventually job member copy --label last
  history_has '.label == "first"'
  as member npuctl jobs --all --json | jq -e '[.jobs[].job | select(. > 0)] | length == (unique | length)'
  as member npuctl report --by user --json | jq -e 'any(.rows[]; .name == "member")'
}

step_an_administrator_kills_a_hog_that_neither_may_signal() {
  exits_with 137 gated --exclusive &
  eventually status_is '.holds | length == 1'
  as admin npuctl kill "$(npuctl status --json | jq '.holds[0].job')"
  wait $!
  history_has '.outcome == "killed"'
}

step_the_power_unit_sets_allowed_modes_and_restores_them() {
  exits_with 77 gated --exclusive --power-mode turbo
  install -D /dev/stdin /run/systemd/system/npud-power@.service.d/npusim.conf <<'END'
[Service]
ExecStart=
ExecStart=npusim --state /run/npud/npusim -- npud --config /etc/npud/npud.toml --power-socket /run/npud-power.sock --run-power-helper
# npusim's files are npud's, which the real device node is not.
CapabilityBoundingSet=CAP_DAC_OVERRIDE
END
  echo 'power-modes = "turbo"' >>"$CONFIG"
  systemctl daemon-reload
  systemctl reload npud
  eventually logged "applied power-modes"
  exits_with 137 gated --exclusive --power-mode turbo &
  eventually status_is '.device.power_mode == "turbo"'
  systemctl restart npud
  eventually status_is '.device.power_mode == "turbo"'
  pkill -KILL --uid member
  wait $!
  eventually status_is '.device.power_mode == "default"'
  eventually history_has '.kind == "exclusive" and .power_mode == "turbo"'
}

step_the_watchdog_replaces_a_stuck_npud() {
  kill -STOP "$(property MainPID)"
  eventually logged "Watchdog timeout"
  eventually job member copy
}

# tools/dev check kubernetes has the kubelets. This has the unit.
step_the_device_plugin_waits_for_a_kubelet() {
  local plugin=npud-device-plugin folder=/var/lib/kubelet/device-plugins
  dpkg --install /mnt/${plugin}_*.deb | cat
  systemctl is-enabled $plugin
  systemd-analyze verify --man=no $plugin.service
  eventually plugin_said "the seats are healthy"
  eventually plugin_said "waiting: no kubelet"
  install -d -m 750 $folder
  eventually test -S $folder/npud.sock
  echo 'FLAGS="--seats 0"' >/etc/default/$plugin
  systemctl restart $plugin || true
  eventually plugin_said "--seats"
  eventually systemctl is-failed $plugin
  [[ ! -e $folder/npud.sock ]]
  rm -r /etc/default/$plugin /var/lib/kubelet
  systemctl restart $plugin
  dpkg --purge $plugin
  exits_with 1 pgrep --full "^\S*$plugin"
}

step_removal_leaves_nothing() {
  dpkg --purge npud npusim libnpud0
  exits_with 1 pgrep --list-full --uid npud
  [[ -z $(systemctl list-units --no-legend --state=active,failed 'npud*') ]]
  [[ -z $(find /run /etc /usr /var/lib -name '*npud*' -not -path '/run/systemd/*' -not -path '*/npud.service.d' -not -path '/var/lib/systemd/*') ]]
}

# The settings, the drop-in and a running command are all the old release's.
step_upgrade_from_the_last_release() {
  dpkg --install /mnt/released/{npud,npusim,libnpud0}_*.deb | cat
  add_users
  install -D -t /etc/systemd/system/npud.service.d /usr/share/npud/npusim.conf
  echo 'budget = 4' >>"$CONFIG"
  systemctl daemon-reload
  job member copy
  gated --contexts 1 --label old &
  local old=$!
  eventually status_is '.reservations | length == 1'
  under_load dpkg --install /mnt/{npud,libnpud0}_*.deb
  status_is '.budget.limit == 4'
  wait "$old"
  eventually history_has '.label == "old" and .continued'
  [[ -s /var/lib/npud/history.db ]]
  systemctl is-active npud-power.socket
}

while read -r step; do
  echo "== ${step#step_} (at $SECONDS s)"
  (
    set -eE
    trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"' ERR
    "$step"
  ) </dev/null
  # shellcheck disable=SC2181  # In a condition, set -e would have no effect.
  (($? == 0)) && continue
  journalctl --unit 'npud*' --lines 40 --output short-monotonic
  exit 1
done < <(grep -o '^step_\w*' "$0")
echo "all steps passed"
