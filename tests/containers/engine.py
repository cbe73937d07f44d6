"""podman and Docker behind one interface, each on a machine of its own."""

import itertools

from tests.containers.machine import DEVICE, NPUSIM_ROOT
from tests.harness import finish, wait_for

DOCKER_FILE = "/etc/docker/daemon.json"
DOCKER_SETTINGS = {
    "features": {"cdi": True},
    "bridge": "none",
    "iptables": False,
    "ip-forward": False,
}


class Container:
    def __init__(self, engine, name, process):
        self._engine = engine
        self.name = name
        self.process = process

    @property
    def id(self):
        """As npud shows it."""

        def inspect():
            words = [self._engine.name, "inspect", "--format={{.Id}}", self.name]
            return self._engine.machine.run(*words, expect=None).stdout.strip()

        return wait_for(inspect, f"{self.name} to exist")[:12]

    def own(self, part):
        """Its entries in that part of npud's status."""
        entries, own = self._engine.machine.status()[part], self.id
        return [each for each in entries if each["owner"].get("container") == own]

    def await_entries(self, part, count=1):
        def enough():
            assert self.process.poll() is None, finish(self.process, expect=None)
            entries = self.own(part)
            return len(entries) == count and entries

        return wait_for(enough, f"{count} of {self.name}'s in {part}")

    def exec(self, *command, flags=()):
        """Starts another process in it, which gets none of the spec's variables."""
        words = [self._engine.name, "exec", f"--env={NPUSIM_ROOT}", *flags, self.name]
        return self._engine.machine.start(*words, *command)

    def kill(self):
        self._engine.machine.run(self._engine.name, "kill", self.name)
        finish(self.process, expect=137)

    def passes(self):
        assert "PASS!" in finish(self.process).stdout


class Engine:
    def __init__(self, name, machine):
        self.name = name
        self.machine = machine
        self._numbers = itertools.count()
        # doctor reads this wherever Docker is installed.
        machine.write(DOCKER_FILE, DOCKER_SETTINGS)
        if name == "docker":
            # systemd's default limit, whatever the host's is.
            machine.start_service("dockerd", "prlimit", "--memlock=8388608:", "dockerd")
            wait_for(lambda: machine.succeeds("docker", "info"), "dockerd")
        for image in ("xrt", "npud", "old-glibc"):
            machine.run(name, "load", "--input", f"/images/{image}.tar")

    def groups(self):
        """The manual's flags for where an engine drops the spec's groups."""
        names = ("npud-users", "render")
        return [f"--group-add={self.machine.group(name)}" for name in names]

    def start(self, *command, flags=(), env=(), image="xrt", device=DEVICE):
        """The container's host name is its name."""
        name = f"job-{next(self._numbers)}"
        words = [self.name, "run", "--pull=never", "--network=none", "--interactive"]
        words += [f"--name={name}", f"--hostname={name}", *flags]
        words += [f"--env={key}={value}" for key, value in dict(env).items()]
        if device:
            words += [f"--device={device}"]
            words += self.groups() if self.name == "docker" else []
        process = self.machine.start(*words, f"localhost/{image}:1", *command)
        return Container(self, name, process)

    def run(self, *command, expect=0, **options):
        return finish(self.start(*command, **options).process, expect)

    def remove_all(self):
        if found := self.machine.run(self.name, "ps", "--all", "--quiet").stdout:
            at_once = ["--time=0"] if self.name == "podman" else []
            self.machine.run(self.name, "rm", "--force", *at_once, *found.split())
