"""A private machine with npud's packages, and npud on npusim."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from tests.harness import finish, wait_for

HERE = Path(__file__).parent
CACHE = Path(os.environ["NPUD_CHECK_CACHE"])
PAYLOAD = Path(os.environ["NPUD_CHECK_PAYLOAD"])

SPEC = "/run/cdi/npud.json"
DEVICE = "npud/npu=shared"
# The same, as `npuctl cdi` wrote it, with no npusim.
PLAIN_DEVICE = "npud/npu=plain"
NPUSIM = ["npusim", "--state", "/run/npusim"]
NPUSIM_ROOT = "NPUSIM_ROOT=/run/npusim/machine"

PODMAN_SETTINGS = """
[containers]
netns = "none"
default_sysctls = []
default_ulimits = []
[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
"""

_JOIN = 'while read -r group; do echo $$ >"$group/cgroup.procs"; done <"$0"; exec "$@"'


class Machine(contextlib.AbstractContextManager):
    """See machine.sh. Leaving the `with` block ends all that runs on it.

    `shares` maps its folders to the host's, which it can only read.
    """

    running = []

    def __init__(self, name, covered=True, shares=()):
        self.name = name
        self._services = {}
        self._processes = []
        shares = {"/payload": PAYLOAD, "/tests": HERE, **dict(shares)}
        words = [HERE / "machine.sh", CACHE / "containers", name]
        words += ["covered" if covered else "uncovered"]
        words += [f"{host}:{own}" for own, host in shares.items()]
        # In its own session, so that Ctrl-C does not interrupt its clearing away.
        self._keeper = subprocess.Popen(
            words,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self._folder = Path(self._keeper.stdout.readline().strip())
            assert self._keeper.stdout.readline() == "ready\n", "it did not boot"
            parent = (self._folder / "unshare.pid").read_text().strip()
            self.pid = int(Path(f"/proc/{parent}/task/{parent}/children").read_text())
            self.write("/etc/containers/containers.conf", PODMAN_SETTINGS)
            on_failure.pop_all()
        self.running.append(self)
        return self

    def __exit__(self, *exception):
        if self in self.running:
            self.running.remove(self)
        finish(self._keeper, expect=None)
        for process in self._processes:
            with process:
                process.kill()
        assert self._keeper.returncode == 0, f"{self.name} was not cleared away"

    def path(self, path):
        """One of its files, as the host reaches it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def write(self, path, content):
        """Writes text, or anything else as JSON."""
        self.path(path).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        self.path(path).write_text(text)

    def start(self, *command, **options):
        words = ["sh", "-ec", _JOIN, self._folder / "cgroups"]
        words += ["nsenter", "--target", self.pid, "--all", *command]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [str(word) for word in words],
            env={"PATH": "/usr/sbin:/usr/bin:/kubernetes/bin", "HOME": "/root"},
            start_new_session=True,
            **{"text": True, **pipes, **options},
        )
        self._processes.append(process)
        return process

    def run(self, *command, expect=0, input=None, **options):
        """Runs a command to its end and checks its exit code, unless None."""
        return finish(self.start(*command, **options), expect, input)

    def succeeds(self, *command):
        return self.run(*command, expect=None).returncode == 0

    def start_service(self, name, *command):
        """With no command, it starts the service as it did the last time."""
        command = command or self._services[name][0]
        script = f'echo $$ >/run/{name}.test-pid; exec "$@" >>/var/log/{name}.log 2>&1'
        self._services[name] = command, self.start("sh", "-c", script, "sh", *command)

    def kill_service(self, name):
        self.run(
            "kill", "-KILL", self.path(f"/run/{name}.test-pid").read_text().strip()
        )
        finish(self._services[name][1], expect=None)

    def log(self, name):
        path = self.path(f"/var/log/{name}.log")
        return path.read_text(errors="replace") if path.exists() else ""

    def log_ends(self):
        """The last lines of each service's log, by a title."""
        return {
            f"{name} on {self.name}": "\n".join(self.log(name).splitlines()[-15:])
            for name in self._services
        }

    def install(self, *packages):
        files = [next(PAYLOAD.glob(f"{name}_*.deb")).name for name in packages]
        self.run("dpkg", "--install", *(f"/payload/{file}" for file in files))

    def group(self, name):
        return self.run("getent", "group", name).stdout.split(":")[2]

    def set_up_npud(self, generation):
        """Does what npud's units would, on a simulated NPU."""
        self.generation = generation
        self.install("npud", "npusim")
        # The engines want a node to copy. npusim never opens it.
        self.run("mkdir", "/dev/accel")
        self.run("mknod", "--mode=660", "/dev/accel/accel0", "c", 1, 3)
        self.run("chgrp", "render", "/dev/accel/accel0")
        self.run(*NPUSIM, "--device", generation, "--set=spin_us=0")
        self.start_npud(*NPUSIM, "--", "npud", "--socket-group", "npud-users")
        self.write_spec()

    def start_npud(self, *command):
        self.start_service("npud", *command)
        wait_for(lambda: self.succeeds("npuctl", "status"), "npud")
        wait_for(lambda: self.status()["device"]["state"] == "ready", "the NPU")

    def write_spec(self):
        """Has `npuctl cdi` write the spec, and adds npusim to it."""
        self.path(SPEC).parent.mkdir(exist_ok=True)
        self.run(*NPUSIM, "--", "npuctl", "cdi", SPEC)
        spec = json.loads(self.path(SPEC).read_text())
        (device,) = spec["devices"]
        spec["devices"].append(json.loads(json.dumps({**device, "name": "plain"})))
        edits = device["containerEdits"]
        (preload,) = (
            mount
            for mount in edits["mounts"]
            if mount["containerPath"] == "/etc/ld.so.preload"
        )
        gate = self.path(preload["hostPath"]).read_text()
        preload["hostPath"] = "/etc/npusim.preload"
        self.write(preload["hostPath"], f"{gate}\n/run/npud-lib/libnpusim.so\n")
        state = dict.fromkeys(("hostPath", "containerPath"), "/run/npusim")
        edits["mounts"].append({**state, "options": ["bind", "rw"]})
        edits.setdefault("env", []).append(NPUSIM_ROOT)
        self.write(SPEC, spec)

    def npuctl_json(self, *arguments):
        return json.loads(self.run("npuctl", *arguments, "--json").stdout)

    def status(self):
        return self.npuctl_json("status")

    def doctor(self, check, *prefix):
        """The verdict and the detail of one check."""
        command = [*prefix, *NPUSIM, "--", "npuctl", "doctor", "--json"]
        checks = json.loads(self.run(*command, expect=None).stdout)["checks"]
        (found,) = (each for each in checks if each["check"] == check)
        return f"{found['verdict']}: {found['detail']}"

    @contextlib.contextmanager
    def changed(self, path, content):
        before = self.path(path).read_text()
        self.write(path, content)
        try:
            yield
        finally:
            self.write(path, before)

    def plain_spec(self):
        return self.run(*NPUSIM, "--", "npuctl", "cdi").stdout

    def set(self, **settings):
        self.run(*NPUSIM, *(f"--set={key}={value}" for key, value in settings.items()))

    def report(self):
        """npusim's counts since the machine was made."""
        self.run(*NPUSIM, "--report", "/run/report.json", "--", "true")
        return json.loads(self.path("/run/report.json").read_text())

    @contextlib.contextmanager
    def creating(self, contexts):
        """Checks that at least so many are created, with no refusal or overlap."""
        before = self.report()["contexts_created"]
        yield
        report = self.report()
        assert report["contexts_created"] - before >= contexts
        assert (report["creations_refused"], report["creations_overlapping"]) == (0, 0)


def hold(generation, contexts, milliseconds=0):
    """An XRT test that knows nothing of npud. It prints PASS! at its end."""
    return ["xrt_hold", "/designs", generation, str(contexts), str(milliseconds)]
