"""Peers that misuse the gate's socket harm only themselves."""

import contextlib
import os
import random
import socket
import struct

import pytest

from tests.gate.bench import Bench, gated
from tests.harness import PATIENCE, Machine, finish, wait_for

# From common/gate/protocol.h.
VERSION = 0x6E670001
HELLO, ACQUIRE, RESERVE, EXCLUDE, CREATED, FULL, _, FREED, _, UNEXPLAINED = range(1, 11)
TERMS, HERE = 11, 12
GRANTED, _, BUSY, NOTICE, _, FAILED, CALL = range(1, 8)


def request(kind, id=1, count=1, timeout=10**6, label=b"", version=VERSION):
    return struct.pack("IIQqq64s160s", version, kind, id, timeout, count, b"", label)


def terms():
    """The plainest ones. A peer that sends any is expected to answer calls."""
    fields = struct.pack("IIQq6iq", VERSION, TERMS, 0, 0, -1, 1, 0, 0, 0, 0, -1)
    return fields.ljust(len(request(HELLO)), b"\0")


def reply(peer):
    """The type of the next reply other than a notice."""
    while (kind := struct.unpack_from("II", peer.recv(4096))[1]) == NOTICE:
        pass
    return kind


@pytest.fixture
def bench():
    with Bench() as bench:
        yield bench


@pytest.fixture
def connect(bench):
    with contextlib.ExitStack() as stack:

        def connect():
            peer = stack.enter_context(
                socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
            )
            peer.settimeout(PATIENCE)
            peer.connect(f"{bench.socket}.gate")
            return peer

        yield connect


def descriptors(bench):
    return len(os.listdir(f"/proc/{bench.status()['pid']}/fd"))


def test_malformed_packets_are_hung_up_on(bench, connect):
    bench.actor().hold()
    for packet in (b"x", request(HELLO)[:-1], request(HELLO) + b"x", b"\xff" * 9000):
        peer = connect()
        peer.send(packet)
        while data := peer.recv(4096):
            assert struct.unpack_from("II", data) == (VERSION, FAILED)
    bench.assert_charged(1)


def test_a_peer_that_never_reads_is_dropped(bench, connect):
    peer = connect()
    with pytest.raises(ConnectionError):
        for _ in range(100_000):
            peer.send(request(HELLO))
    bench.actor().hold()


def test_a_gate_of_the_last_release_has_firm_contexts_and_gets_no_new_reply(
    bench, connect
):
    peer = connect()
    holder = bench.actor("--exclusive").hold()
    peer.send(request(ACQUIRE))
    assert struct.unpack_from("II", peer.recv(4096))[1] == NOTICE
    holder.end()
    assert reply(peer) == GRANTED
    peer.send(request(CREATED))
    bench.actor().hold(20)
    firm = [c["owner"]["pid"] for c in bench.status()["contexts"] if not c["swappable"]]
    assert firm == [os.getpid()]


@pytest.mark.parametrize("kind", [ACQUIRE, EXCLUDE])
def test_a_waiter_is_called_however_lately_it_spoke(connect, kind):
    holder, waiter = connect(), connect()
    for peer in (holder, waiter):
        peer.send(terms())
    # One that need not wait is spared the call.
    holder.send(request(ACQUIRE))
    assert reply(holder) == GRANTED
    waiter.send(request(kind, id=2))
    waiter.send(request(HELLO))
    assert reply(waiter) == GRANTED
    holder.send(request(FREED))
    assert reply(waiter) == CALL
    waiter.send(request(HERE, id=2))
    assert reply(waiter) == GRANTED


def test_a_silent_process_counts_as_stopped_after_one_of_its_waits_ends(bench, connect):
    bench.actor("--exclusive").hold()
    peer = connect()
    for packet in (terms(), request(ACQUIRE), request(ACQUIRE, id=2, timeout=1500)):
        peer.send(packet)
    wait_for(lambda: reply(peer) == FAILED, "the timeout")
    wait_for(lambda: bench.status()["queue"][0]["waiting_for"] == "stopped", "the mark")


def test_one_process_cannot_free_anothers_slot(bench, connect):
    peer = connect()
    peer.send(request(ACQUIRE, id=7))
    assert reply(peer) == GRANTED
    peer.send(request(CREATED, id=7))
    peer.close()
    other = bench.outsider()
    other("(s := __import__('socket').socket(1, 5))")
    other(f"s.connect('{bench.socket}.gate'), s.send({request(FREED, id=7)})")
    other(f"s.send({request(HELLO)}), len(s.recv(999))")
    assert bench.used() == 1
    connect().send(request(FREED, id=7))
    bench.await_used(0)


def test_what_one_process_can_queue_is_bounded(bench, connect):
    bench.actor("--exclusive").hold()
    for kind, limit, answer in ((ACQUIRE, 64, BUSY), (RESERVE, 32, FAILED)):
        peer = connect()
        for id in range(limit + 1):
            peer.send(request(kind, id))
        assert reply(peer) == answer
        bench.await_queue(limit)
        peer.close()
        bench.await_queue(0)


def test_floods_of_connections_and_descriptors_are_bounded(bench, connect):
    before = descriptors(bench)
    peers = [connect() for _ in range(400)]
    for _ in range(200):
        socket.send_fds(peers[-1], [request(HELLO)], [0])
        assert reply(peers[-1]) == GRANTED
    socket.send_fds(peers[-1], [request(HELLO)], [0] * 100)
    assert peers[-1].recv(4096) == b""
    assert descriptors(bench) < before + 140
    bench.actor().hold().end()
    for peer in peers:
        peer.close()
    wait_for(lambda: descriptors(bench) <= before + 1, "descriptors to be closed")


def test_random_requests(bench):
    bystander = bench.firm_actor().hold()
    rng = random.Random(1)
    numbers = [-(2**63), -1, 0, 1, 2, 17, 2**31, 2**63 - 1]
    peer = bench.outsider()
    opening = f"(s := __import__('socket').socket(1, 5)).connect('{bench.socket}.gate')"
    for _ in range(30):
        packets = [
            request(
                rng.randrange(12),
                rng.randrange(6),
                rng.choice(numbers),
                rng.choice(numbers),
                rng.randbytes(160),
            )
            for _ in range(50)
        ]
        peer(f"{opening}, [s.send(packet) for packet in {packets}]")
        assert bench.used() <= 16
    peer.end()
    bench.assert_charged(1)
    bench.await_queue(0)
    bystander.hold()


def test_a_gates_word_alone_condemns_nothing(bench, connect):
    peer = connect()
    for id in range(3):
        peer.send(request(ACQUIRE, id))
        assert reply(peer) == GRANTED
        peer.send(request(UNEXPLAINED, id, count=22))
    peer.send(request(ACQUIRE, 9))
    for lost in (8, 2**40):
        assert reply(peer) == GRANTED
        peer.send(request(FULL, 9, count=lost))
    assert reply(peer) == GRANTED
    peer.send(request(FREED, 9))
    bench.actor().hold()
    assert bench.status()["budget"]["lost"] == 0
    assert "sick" not in bench.await_log("checking the NPU")


def test_one_users_connections_are_bounded():
    with Bench(flags=["--user-connections", "3"]) as bench:
        alone = bench.actor("--exclusive")
        handle = alone("create()")
        waiters = [bench.actor().send("create()") for _ in range(2)]
        bench.await_queue(2)
        refused = bench.actor("--timeout", "0")
        refused.send("create()").end(75)
        assert "limit of 3 gate connections" in refused.stderr
        patient = bench.actor().send("create()")
        wait_for(lambda: "limit of 3" in patient.stderr, "the notice")
        alone(f"destroy({handle})")
        bench.await_used(0)
        alone.end()
        assert all(actor.result() > 0 for actor in [*waiters, patient])


@pytest.mark.parametrize(
    "step, advice", [(1, "upgrade npuctl"), (-1, "upgrade npud, or restart")]
)
def test_a_daemon_of_another_version(step, advice):
    with (
        Machine() as machine,
        socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as s,
    ):
        s.bind(f"{machine.socket}.gate")
        s.listen()
        s.settimeout(PATIENCE)
        command = machine.start(*gated("--exclusive"), "true")
        with s.accept()[0], s.accept()[0] as asking:
            asking.send(struct.pack("I", VERSION + step))
            assert advice in finish(command, 69).stderr
