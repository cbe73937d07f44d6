"""What the kubelet sees of npud-device-plugin, as npud and the kubelet come and go."""

import signal
import socket
import time

import grpc
import pytest

from tests.harness import DESIGNS, PATIENCE, Machine, finish, wait_for
from tests.plugin.fake_kubelet import FakeKubelet

HEALTHY = {f"seat-{n}": "Healthy" for n in range(3)}
UNHEALTHY = dict.fromkeys(HEALTHY, "Unhealthy")
CDI = ["npud/npu=shared"]


class Node(Machine):
    @property
    def folder(self):
        return self.dir / "plugins"

    def start_kubelet(self, **options):
        return self._stack.enter_context(FakeKubelet(self.folder, **options))

    def start_plugin(self, *flags):
        self._stack.callback(lambda: print(self.said))
        with open(self.dir / "plugin.log", "a") as log:
            command = ["npud-device-plugin", "--plugin-dir", self.folder, "--seats=3"]
            return self.start(*command, *flags, on_device=False, stderr=log)

    @property
    def said(self):
        return (self.dir / "plugin.log").read_text()

    def await_saying(self, text):
        wait_for(lambda: text in self.said, f"the plugin to say {text!r}")

    def offer(self, *flags):
        """Starts a kubelet and the plugin, and returns the healthy registration."""
        self.kubelet = self.start_kubelet()
        self.plugin = self.start_plugin(*flags)
        seats = self.kubelet.next_registration()
        assert seats.next_list() == HEALTHY
        return seats

    def kill_npud(self):
        self.npud.kill()
        self.npud.wait()


@pytest.fixture
def node():
    with Node() as node:
        yield node.start_npud()


@pytest.mark.parametrize("generation", ["npu1", "npu2"])
def test_it_registers_the_generation_as_a_resource(generation):
    with Node(generation) as node:
        seats = node.start_npud().offer()
        assert (seats.version, seats.resource) == ("v1beta1", f"npud/{generation}")
        assert seats.options == b""
        node.await_saying(f"offering 3 seats to the kubelet as npud/{generation}")


def test_each_container_with_seats_gets_the_cdi_device_once(node):
    seats = node.offer()
    assert seats.allocate(["seat-2"], ["seat-0", "seat-1"], []) == [CDI, CDI, []]
    with pytest.raises(grpc.RpcError) as refusal:
        seats.allocate(["seat-0"], ["seat-3"])
    assert refusal.value.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert "no seat 'seat-3'" in refusal.value.details()


def test_seats_follow_drain_and_resume_with_no_grace(node):
    seats = node.offer("--restart-grace=inf")
    node.npuctl("drain")
    assert seats.next_list() == UNHEALTHY
    assert "no seat is healthy: the NPU is drain" in node.said
    assert seats.allocate(["seat-0"]) == [CDI]
    node.npuctl("resume")
    assert seats.next_list() == HEALTHY


def test_seats_follow_sickness_and_recovery(node):
    seats = node.offer("--restart-grace=inf")
    node.set(wedged=1)
    node.npuctl("run", DESIGNS / "copy", "--size=0=4096", "--size=1=4096", expect=74)
    assert seats.next_list() == UNHEALTHY
    assert "the NPU is sick: " in node.said
    node.set(wedged=0)
    assert seats.next_list() == HEALTHY


def test_seats_are_unhealthy_while_npud_is_away_or_silent(node):
    seats = node.offer("--restart-grace=1s")
    node.kill_npud()
    assert seats.next_list() == UNHEALTHY
    node.await_saying("no npud at")
    node.start_npud()
    assert seats.next_list() == HEALTHY
    node.npud.send_signal(signal.SIGSTOP)
    assert seats.next_list() == UNHEALTHY
    assert "does not answer" in node.said
    node.npud.send_signal(signal.SIGCONT)
    assert seats.next_list() == HEALTHY


def test_a_restart_within_the_grace_does_not_reach_the_kubelet(node):
    seats = node.offer("--restart-grace=inf")
    node.kill_npud()
    node.start_npud()
    wait_for(lambda: node.status()["connections"] == 2, "the plugin to reconnect")
    node.plugin.terminate()
    assert seats.next_list() is None


def test_it_leaves_time_between_connections_to_an_npud_that_cannot_start():
    with Node() as node, socket.socket(socket.AF_UNIX) as activation:
        activation.bind(str(node.socket))
        activation.listen()
        activation.settimeout(PATIENCE)
        node.start_plugin()
        connection, _ = activation.accept()
        began = time.monotonic()
        connection.close()
        activation.accept()[0].close()
        # npud.service allows 20 starts a minute.
        assert time.monotonic() - began > 60 / 20


def test_it_waits_for_npud_and_for_the_kubelet_and_says_so_once():
    with Node() as node:
        node.start_plugin()
        node.await_saying("no npud at")
        node.start_npud()
        node.await_saying("waiting: no kubelet at")
        assert not node.folder.exists()
        node.folder.mkdir()
        wait_for((node.folder / "npud.sock").exists, "the plugin's socket")
        assert node.said.count("no kubelet") == 1
        assert node.start_kubelet().next_registration().next_list() == HEALTHY


def test_it_registers_with_a_restarted_kubelet(node):
    node.offer()
    node.kubelet.__exit__()
    node.await_saying("waiting: no kubelet at")
    node.npuctl("drain")
    node.await_saying("the NPU is drain")
    assert node.start_kubelet().next_registration().next_list() == UNHEALTHY


def test_it_registers_again_if_the_kubelet_stops_watching(node):
    node.offer().close()
    assert node.kubelet.next_registration().next_list() == HEALTHY


def test_it_reports_a_refusal_and_tries_again(node):
    kubelet = node.start_kubelet(refusal="not today")
    node.start_plugin()
    node.await_saying("the kubelet did not take npud/npu2 (not today)")
    kubelet.refusal = None
    assert kubelet.next_registration().next_list() == HEALTHY


def test_another_generation_replaces_the_resource(node):
    seats = node.offer("--restart-grace=inf")
    node.kill_npud()
    node.prefix = ["npusim", "--device=npu1", "--state", node.dir / "other"]
    node.start_npud()
    assert node.kubelet.next_registration().resource == "npud/npu1"
    assert seats.next_list() is None


def test_a_second_plugin_waits_until_the_first_is_killed(node):
    seats = node.offer()
    second = node.start_plugin()
    node.await_saying("another program serves")
    assert seats.allocate(["seat-0"]) == [CDI]
    node.plugin.kill()
    assert node.kubelet.next_registration().next_list() == HEALTHY
    second.terminate()
    finish(second)
    assert not (node.folder / "npud.sock").exists()


def test_it_leaves_an_idle_npu_asleep():
    with Node() as node:
        seats = node.start_npud("--idle-timeout=100ms").offer()
        wait_for(lambda: not node.report()["in_use"], "npud to close the NPU")
        before = node.report()
        # The plugin asks npud before each attempt to register.
        seats.close()
        node.kubelet.next_registration()
        after = node.report()
        for count in ("opens", "queries", "in_use"):
            assert after[count] == before[count], count


@pytest.mark.parametrize(
    "flag", ["--seats=0", "--seats=1001", "--seats=x", "--restart-grace=soon", "--what"]
)
def test_a_bad_flag_is_named(flag):
    with Node() as node:
        result = node.run("npud-device-plugin", flag, on_device=False, expect=2)
        assert flag.split("=")[0] in result.stderr
