"""Who is who in containers, and what one can ask for without npuctl.

A container here is what npud sees of an engine that uses no cgroups: pids of its
own, and /etc/hostname mounted from a folder that is named by its id.
`tools/dev check containers` has real ones.
"""

import json
import os
import subprocess

import pytest

from tests.daemon.rig import Rig, run_arguments
from tests.gate.bench import GATE, Actor, Bench, gated
from tests.observe.views import ask

UNSHARE = ["unshare", "--mount-proc", "--uts", "--pid", "--fork", "--kill-child"]
needs_namespaces = pytest.mark.skipif(
    subprocess.run([*UNSHARE, "true"], capture_output=True).returncode != 0
    or not os.path.exists("/etc/hostname"),
    reason="makes namespaces",
)
PRELOAD = ["sh", "-c", f'LD_PRELOAD={GATE}:$LD_PRELOAD exec "$@"', "sh"]


def container(machine, digit, name="box"):
    """The prefix of a command that runs in the container with this id."""
    hostname = machine.dir / (digit * 64) / "hostname"
    hostname.parent.mkdir(exist_ok=True)
    hostname.write_text(name)
    script = (
        'mount --bind "$0" /etc/hostname && cat "$0" >/proc/sys/kernel/hostname && "$@"'
    )
    return [*UNSHARE, "sh", "-c", script, hostname]


def run_job(rig, prefix, design, *flags, expect=0):
    command = ("npuctl", "run", *run_arguments(design), "--json", *flags)
    return json.loads(rig.run(*prefix, *command, expect=expect).stdout)


@needs_namespaces
def test_root_in_a_container_is_no_administrator_unless_npud_is_there_too():
    with Rig() as rig:
        inside = container(rig, "a")
        for prefix in (inside, UNSHARE):
            said = rig.run(*prefix, "npuctl", "drain", expect=77).stderr
            assert "from a container" in said
        rig.gated().hold(1)
        rig.run(*inside, "npuctl", "kill", rig.state().holds[0].job, expect=77)
        assert rig.state().device.state == "ready"
    with Rig(npud=False) as rig:
        inside = [*container(rig, "a"), "unshare", "--mount-proc"]
        rig.run(*inside, "npud", "--", "npuctl", "drain")


@needs_namespaces
def test_two_containers_with_one_uid_are_two_users():
    with Rig(npud=False) as rig:
        rig.start_npud("--history", rig.dir / "history.db")
        a, b = container(rig, "a"), container(rig, "b")
        share = ("add_1", "--share", "ci")
        uses = [run_job(rig, who, *share)["context"] for who in (a, a, b, [])]
        assert uses == ["created", "reused", "created", "created"]
        status = ("npuctl", "status", "--json")
        stored = [
            json.loads(rig.run(*who, *status).stdout)
            for who in (a, container(rig, "c"))
        ]
        assert [s["store"]["artifacts"] for s in stored] == [2, 0]

        rig.set(failing_runs=1)
        run_job(rig, a, "add_2", expect=1)
        failed = ("npuctl", "jobs", "--failed", "--json")
        for _ in ("from memory", "from the file"):
            seen = [
                json.loads(rig.run(*who, *failed).stdout)["jobs"] for who in (a, b, [])
            ]
            assert [len(found) for found in seen] == [1, 0, 1]
            rig.npud.terminate()
            rig.npud.wait()
            rig.start_npud("--history", rig.dir / "history.db")
        theirs = json.loads(rig.run(*b, "npuctl", "jobs", "--json").stdout)["jobs"]
        assert {job["container"] for job in theirs if job["outcome"]} == {"b" * 12}
        rows = ask(rig, "report", "--by", "user")["rows"]
        assert {row["name"] for row in rows} == {
            "root",
            f"root@{'a' * 12}",
            f"root@{'b' * 12}",
        }


@needs_namespaces
def test_containers_take_turns_and_have_quotas_of_their_own():
    with Bench(flags=["--budget", "1", "--user-connections", "2"]) as bench:
        bench.firm_actor().hold()
        for count, (digit, label) in enumerate(["a1", "a2", "b3"], 1):
            Actor(bench, container(bench, digit) + gated("--label", label)).send(
                "create()"
            )
            bench.await_queue(count)
        assert bench.await_queue(3) == ["1", "3", "2"]
        urgent = gated("--label", "4", "--priority", "2")
        Actor(bench, container(bench, "c") + urgent).send("create()")
        assert bench.await_queue(4)[0] == "4"


@needs_namespaces
def test_a_container_is_one_tenant_with_its_hosts_name():
    with Bench("npu1") as bench:
        first = Actor(bench, container(bench, "a", "pod-1") + PRELOAD).hold()
        second = Actor(bench, container(bench, "a", "pod-1") + PRELOAD).hold()
        owners = [context["owner"] for context in bench.status()["contexts"]]
        assert {(o["container"], o["label"]) for o in owners} == {
            ("a" * 12, "pod-1 / python3")
        }
        # It cannot be joined by name.
        forged = {"NPUD_COMMAND": "container-" + "a" * 12, "NPUD_LABEL": "mine"}
        other = Actor(bench, container(bench, "b") + PRELOAD, env=forged).send(
            "create()"
        )
        assert bench.await_queue(1) == ["mine"]
        first.end()
        second.end()
        assert other.result() > 0


@needs_namespaces
def test_a_container_stays_one_tenant_through_a_restart_of_npud():
    with Bench("npu1") as bench:
        inside = container(bench, "a") + PRELOAD
        Actor(bench, inside, env={"NPUD_FIRM": "1"}).hold()
        bench.npud.kill()
        bench.npud.wait()
        bench.start_npud()
        Actor(bench, inside, env={"NPUD_TIMEOUT_MS": "5000"}).hold()
        assert {c["owner"]["container"] for c in bench.status()["contexts"]} == {
            "a" * 12
        }


@pytest.mark.parametrize(
    "contained", [False, pytest.param(True, marks=needs_namespaces)]
)
def test_variables_ask_for_a_reservation_that_descendants_share(contained):
    with Bench() as bench:
        prefix = (container(bench, "a") if contained else []) + PRELOAD
        shell = ["bash", "-c", '"$@"; exit', "bash"]
        env = {"NPUD_CONTEXTS": "3", "NPUD_EXCLUSIVE": "1"}
        actor = Actor(bench, prefix + shell + gated(), env=env).hold(2)
        status = bench.status()
        asked = {(r["contexts"], r["exclusive"]) for r in status["reservations"]}
        assert asked == {(0, True), (3, False)} and len(status["reservations"]) == 2
        assert not any(context["swappable"] for context in status["contexts"])
        late = {"NPUD_EXCLUSIVE": "1", "NPUD_TIMEOUT_MS": "50"}
        assert "gave up" in bench.run(*PRELOAD, "true", env=late, expect=75).stderr
        actor.end()
        bench.await_used(0)


@pytest.mark.parametrize(
    "env, cause",
    [
        ({"NPUD_CONTEXTS": "three"}, "NPUD_CONTEXTS"),
        ({"NPUD_CONTEXTS": "17"}, "only 16"),
        ({"NPUD_EXCLUSIVE": "maybe"}, "NPUD_EXCLUSIVE"),
    ],
)
def test_a_bad_reservation_is_named(env, cause):
    with Bench() as bench:
        assert cause in bench.run(*PRELOAD, "true", env=env, expect=2).stderr


@pytest.mark.parametrize("word, held", [("False", 0), ("no", 0), ("true", 1)])
def test_exclusivity_may_be_spelled_as_in_yaml(word, held):
    with Bench() as bench:
        Actor(bench, PRELOAD, env={"NPUD_EXCLUSIVE": word}).hold()
        assert len(bench.status()["reservations"]) == held


@pytest.mark.parametrize("name", ["NPUD_TIMEOUT_MS", "NPUD_PRIORITY"])
def test_bad_terms_are_named_once(name):
    with Bench() as bench:
        actor = Actor(bench, PRELOAD, env={name: "5m"}).hold(2)
        actor.end()
        assert actor.stderr.count(f"{name} is ignored") == 1


def test_the_cdi_spec_brings_the_node_the_sockets_and_the_gate():
    with Bench() as bench:
        bench.run("npuctl", "cdi", bench.dir / "spec.json")
        spec = json.loads((bench.dir / "spec.json").read_text())
        assert spec == json.loads(bench.run("npuctl", "cdi").stdout)
        ((name, edits),) = [(d["name"], d["containerEdits"]) for d in spec["devices"]]
        assert (spec["kind"], name) == ("npud/npu", "shared")
        (node,) = edits["deviceNodes"]
        assert (node["path"], node["major"]) == ("/dev/accel/accel0", 261)
        mounts = {m["containerPath"]: m["hostPath"] for m in edits["mounts"]}
        assert mounts["/run/npud"] == str(bench.dir)
        with open(mounts["/etc/ld.so.preload"]) as file:
            folder, gate = os.path.split(file.read().strip())
        assert os.path.samefile(f"{mounts[folder]}/{gate}", GATE)
        assert "no NPU" in bench.npuctl("cdi", expect=2).stderr
