"""What systemd does for npud: it holds the sockets and hears the notifications."""

import os
import socket
import sys

from tests.daemon.rig import Rig
from tests.harness import PATIENCE

# Moves the descriptors to 3 and up, and names this process as their owner.
ACTIVATE = """
import fcntl, os, sys
fds = [int(word) for word in sys.argv[1].split(",")]
copies = [fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 100) for fd in fds]
for fd in fds: os.close(fd)
for number, fd in enumerate(copies, 3): os.dup2(fd, number)
os.environ.update(LISTEN_FDS=str(len(fds)), LISTEN_PID=str(os.getpid()))
os.execvp(sys.argv[2], sys.argv[2:])
"""


class Manager(Rig):
    def __init__(self, config="", **settings):
        super().__init__(npud=False, **settings)
        self.config = self.dir / "npud.toml"
        self.config.write_text(config)
        self.notifications = self.bind("notify", socket.SOCK_DGRAM)
        self.sockets = [
            self.bind("npud.sock.gate", socket.SOCK_SEQPACKET),
            self.bind("npud.sock", socket.SOCK_STREAM),
            self.bind("npud.sock.buffers", socket.SOCK_SEQPACKET),
        ]

    def bind(self, name, kind):
        bound = self._stack.enter_context(socket.socket(socket.AF_UNIX, kind))
        bound.bind(str(self.dir / name))
        if kind != socket.SOCK_DGRAM:
            bound.listen()
        return bound

    def activate(self, *flags, program="npud", **variables):
        fds = [each.fileno() for each in self.sockets]
        wrapper = (sys.executable, "-Sc", ACTIVATE, ",".join(map(str, fds)))
        variables.update(NOTIFY_SOCKET=str(self.dir / "notify"), NPUD_SOCKET="")
        self._monitor = None
        with open(self.dir / "npud.log", "a") as log:
            self.npud = self.start(
                *wrapper,
                program,
                "--config",
                self.config,
                *flags,
                env=variables,
                pass_fds=fds,
                stderr=log,
            )
        return self.npud

    def hear(self, text):
        """Returns the next notification that contains the text."""
        self.notifications.settimeout(PATIENCE)
        while text not in (message := os.fsdecode(self.notifications.recv(8192))):
            pass
        return message
