"""`tools/dev check containers`: real podman and Docker, on a simulated npu1."""

import contextlib
import functools
import json
import shlex

import pytest

from tests.containers.engine import DOCKER_FILE, Engine
from tests.containers.machine import (
    DEVICE,
    NPUSIM_ROOT,
    PLAIN_DEVICE,
    SPEC,
    Machine,
    hold,
)
from tests.harness import finish, wait_for

QUICK = hold("npu1", 3)
FOREVER = hold("npu1", 3, 600_000)
COPY = ["npuctl", "run", "/designs/copy", "--size=0=4096", "--size=1=4096"]
CONFINED = ["--user=1000:1000", "--read-only", "--cap-drop=all"]
CONFINED += ["--security-opt=no-new-privileges"]
# With --read-only, Docker makes a spec's mounts read-only too.
CONFINED += ["--volume=/run/npusim:/run/npusim"]


def only(name):
    return pytest.mark.parametrize("engine", [name], indirect=True)


@pytest.fixture(scope="module")
def engines(images):
    with contextlib.ExitStack() as stack:

        @functools.cache
        def engine(name):
            # Rootless podman mounts /proc, and podman changes no settings.
            machine = stack.enter_context(Machine(name, name == "docker", images))
            machine.set_up_npud("npu1")
            return Engine(name, machine)

        yield engine


@pytest.fixture(params=["podman", "docker"])
def engine(request, engines):
    engine = engines(request.param)
    yield engine
    engine.remove_all()
    engine.machine.run("npuctl", "resume")
    wait_for(lambda: not engine.machine.status()["holds"], "the NPU to be free")


def start_holder(engine):
    """A container that keeps npu1 to itself until it is killed."""
    holder = engine.start(*FOREVER, env={"NPUD_FIRM": 1})
    holder.await_entries("contexts", 3)
    return holder


def start_waiter(engine, **options):
    waiter = engine.start(*QUICK, **options)
    waiter.await_entries("queue")
    return waiter


def test_eight_containers_of_three_contexts_share_npu1(engine):
    holder = start_holder(engine)
    with engine.machine.creating(8 * 3):
        containers = [engine.start(*hold("npu1", 3, 200)) for _ in range(8)]
        for container in containers:
            container.await_entries("queue")
        holder.kill()
        for container in containers:
            container.passes()
    assert engine.machine.report()["contexts_peak"] == 3


def test_a_read_only_container_without_root_or_capabilities_is_gated(engine):
    holder = start_holder(engine)
    waiter = start_waiter(engine, flags=CONFINED)
    assert waiter.own("queue")[0]["owner"]["uid"] == 1000
    holder.kill()
    waiter.passes()


def test_an_empty_environment_does_not_lose_the_gate(engine):
    bare = ["env", "-i", NPUSIM_ROOT]
    engine.start(*bare, *FOREVER).await_entries("contexts", 3)


def test_a_killed_containers_contexts_are_freed(engine):
    start_holder(engine).kill()
    wait_for(lambda: engine.machine.status()["budget"]["used"] == 0, "free slots")
    assert engine.machine.report()["contexts_live"] == 0


def test_holders_and_waiters_outlast_a_restart_of_npud(engine):
    holder = start_holder(engine)
    waiter = start_waiter(engine)
    with engine.machine.creating(3):
        engine.machine.kill_service("npud")
        engine.machine.start_npud()
        holder.await_entries("contexts", 3)
        assert waiter.await_entries("queue")[0]["waiting_for"] == "tenancy"
        assert engine.machine.status()["budget"]["outsiders"] == 0
        holder.kill()
        waiter.passes()


@pytest.mark.parametrize("flags", [["--cap-drop=all"], []], ids=["bare", "default"])
def test_root_in_a_container_is_no_administrator(engine, flags):
    engine.run("npuctl", "drain", image="npud", flags=flags, expect=77)
    assert engine.machine.status()["device"]["state"] == "ready"


def test_a_container_cannot_end_another_with_its_uid(engine):
    holder = start_holder(engine)
    job = holder.own("holds")[0]["job"]
    engine.run("npuctl", "kill", job, image="npud", expect=77)
    engine.machine.run("npuctl", "kill", job)
    finish(holder.process, expect=137)


def test_an_npud_in_a_container_serves_that_containers_root(engine):
    script = "npuctl drain && npuctl resume"
    own = ["npusim", "--", "npud", "--", "sh", "-c", script]
    engine.run(*own, image="npud", device=None, flags=["--cap-drop=all"])


def test_two_containers_with_one_uid_are_two_users(engine):
    def counts():
        return engine.machine.status()["counters"]["contexts_created"]

    job = shlex.join([*COPY, "--share=ci"])
    script = f"npuctl status --json >/tmp/first; {job} >&2; {job} >&2; "
    script += "cat /tmp/first"
    before, ids = counts(), []
    for number in (1, 2):
        container = engine.start("sh", "-ec", script, image="npud")
        at_start = json.loads(finish(container.process).stdout)
        assert at_start["store"]["artifacts"] == 0
        # Its second job has its first one's context, and no other container's.
        assert counts() - before == number
        ids += [container.id] * 2
    jobs = engine.machine.npuctl_json("jobs")["jobs"]
    assert [each["container"] for each in jobs[-4:]] == ids


def test_a_container_is_one_tenant(engine):
    both = f"{shlex.join(FOREVER)} & {shlex.join(FOREVER)}"
    container = engine.start("sh", "-c", both, env={"NPUD_FIRM": 1})
    container.await_entries("contexts", 6)


def test_a_container_is_labelled_by_its_host_name(engine):
    holder = start_holder(engine)
    assert holder.own("holds")[0]["owner"]["label"] == f"{holder.name} / xrt_hold"
    waiter = start_waiter(engine, env={"NPUD_LABEL": "nightly"})
    assert waiter.own("queue")[0]["owner"]["label"].startswith("nightly")


@pytest.mark.parametrize(
    "env, key, value",
    [({"NPUD_CONTEXTS": 4}, "contexts", 4), ({"NPUD_EXCLUSIVE": 1}, "exclusive", True)],
    ids=["contexts", "exclusive"],
)
def test_the_environment_makes_a_reservation(engine, env, key, value):
    holder = engine.start(*FOREVER, env=env)
    assert holder.await_entries("reservations")[0][key] == value
    waiter = start_waiter(engine)
    holder.kill()
    waiter.passes()
    assert engine.machine.status()["reservations"] == []


def test_the_environment_sets_a_timeout(engine):
    start_holder(engine)
    engine.run(*QUICK, env={"NPUD_TIMEOUT_MS": 200}, expect=75)


def test_a_priority_orders_a_containers_own_programs(engine):
    start_holder(engine)
    container = start_waiter(engine, env={"NPUD_PRIORITY": -2})
    urgent = ["--env=NPUD_PRIORITY=2", "--env=NPUD_LABEL=urgent"]
    container.exec(*QUICK, flags=urgent)
    assert container.await_entries("queue", 2)[0]["owner"]["label"].startswith("urgent")


def test_the_gate_loads_on_an_old_glibc(engine):
    env = {"LD_BIND_NOW": 1, "LD_DEBUG": "libs"}
    getconf = ["getconf", "GNU_LIBC_VERSION"]
    result = engine.run(*getconf, image="old-glibc", device=PLAIN_DEVICE, env=env)
    assert result.stdout == "glibc 2.28\n"
    assert "calling init: /run/npud-lib/libnpud_gate.so" in result.stderr


def test_container_sh_still_works(engine):
    machine = engine.machine
    # Raising the limit takes a capability that the host may lack.
    wrapper = f'#!/bin/bash\nexec {engine.name} "${{@/#memlock=-1/core=0}}"\n'
    machine.write("/usr/bin/engine", wrapper)
    machine.path("/usr/bin/engine").chmod(0o755)
    machine.write("/etc/only-npusim.preload", "/sim/libnpusim.so\n")
    flags = ["--network=none", "--pull=never", f"--env={NPUSIM_ROOT}"]
    flags += ["--volume=/run/npusim:/run/npusim", "--volume=/usr/lib/npud:/sim:ro"]
    flags += ["--volume=/etc/only-npusim.preload:/etc/ld.so.preload:ro"]
    script = ["env", "CONTAINER_ENGINE=engine", "/usr/share/npud/ci/container.sh"]
    holder = start_holder(engine)
    process = machine.start(*script, *flags, "localhost/xrt:1", *QUICK)
    wait_for(lambda: machine.status()["queue"] or process.poll() is not None, "a wait")
    assert process.poll() is None, finish(process, expect=None)
    holder.kill()
    assert "PASS!" in finish(process).stdout


def test_doctor_knows_whether_the_spec_is_current(engine):
    machine = engine.machine
    assert machine.doctor("cdi").startswith(f"warning: {SPEC} is not what")
    with machine.changed(SPEC, machine.plain_spec()):
        assert machine.doctor("cdi").startswith("ok")
        machine.path(SPEC).unlink()
        assert machine.doctor("cdi") == "warning: there is no CDI spec for npud"


@only("docker")
def test_doctor_checks_dockers_settings(engine):
    machine = engine.machine
    assert "Docker" not in machine.doctor("cdi")
    assert machine.doctor("engine-memlock").startswith("warning: containerd")
    memlock = {"memlock": {"Name": "memlock", "Soft": -1, "Hard": -1}}
    with machine.changed(DOCKER_FILE, {"default-ulimits": memlock}):
        assert "Docker has CDI off" in machine.doctor("cdi")
        assert machine.doctor("engine-memlock").startswith("ok")


@only("docker")
def test_docker_26_needs_its_groups_as_flags(engine):
    flags = [*CONFINED, f"--device={DEVICE}"]
    engine.run(*QUICK, flags=flags, device=None, expect=77)


@only("podman")
def test_podman_exec_needs_its_groups_as_flags(engine):
    for groups, code in (([], 77), (engine.groups(), 0)):
        container = engine.start("sh", "-c", "echo; cat", flags=[*CONFINED, *groups])
        assert container.process.stdout.readline() == "\n"
        finish(container.exec(*QUICK), expect=code)


@only("podman")
def test_rootless_podman_needs_to_keep_its_groups(engine):
    machine = engine.machine
    machine.run("useradd", "--create-home", "--groups=npud-users,render", "ci")
    user = ["setpriv", "--reuid=ci", "--regid=ci", "--init-groups", "--reset-env"]
    machine.run(*user, "podman", "load", "--input=/images/xrt.tar")
    run = [*user, "podman", "run", "--rm", "--pull=never", f"--device={DEVICE}"]
    machine.run(*run, "localhost/xrt:1", *QUICK, expect=77)
    kept = machine.run(*run, "--group-add=keep-groups", "localhost/xrt:1", *QUICK)
    assert "PASS!" in kept.stdout

    assert machine.doctor("rootless", *user).startswith("warning")
    keep = '[containers]\nannotations = ["run.oci.keep_original_groups=1"]\n'
    machine.write("/home/ci/.config/containers/containers.conf", keep)
    assert machine.doctor("rootless", *user).startswith("ok")
    assert "PASS!" in machine.run(*run, "localhost/xrt:1", *QUICK).stdout
