"""Metrics and alert rules, as promtool and a real Prometheus see them."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import pytest

from tests.daemon.client import Code, fails
from tests.daemon.rig import Rig, descriptors
from tests.daemon.stubs import api
from tests.harness import PATIENCE, wait_for
from tests.observe.views import ask_for_context, metrics, until_event

RULES = Path("deploy/prometheus/npud.rules.yml").absolute()
LOOPBACK = "127.0.0.1"


@contextlib.contextmanager
def reserved_port():
    """A port that nobody else is given, and that the test's server can take."""
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind((LOOPBACK, 0))
        yield reservation.getsockname()[1]


@pytest.fixture
def rig():
    with reserved_port() as port:
        # A spare worker would query the device at a time of its own.
        flags = ("--budget", "3", "--spare-workers", "0")
        with Rig(*flags, "--metrics-listen", f"{LOOPBACK}:{port}") as rig:
            rig.port = port
            yield rig


def fetch(port, path, method="GET"):
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=PATIENCE)
    with contextlib.closing(connection):
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def promtool(*arguments, **options):
    subprocess.run(["promtool", *arguments], check=True, text=True, **options)


def test_promtool_accepts_the_rules_and_their_tests():
    tests = RULES.with_name("npud.rules_test.yml")
    promtool("check", "rules", "--lint-fatal", RULES)
    promtool("test", "rules", tests)
    for alert in re.findall(r"alert: (\w+)", RULES.read_text()):
        assert f"alertname: {alert}\n" in tests.read_text()


def test_metrics_follow_the_work_with_a_fixed_set_of_series(rig):
    before = metrics(rig)
    client = rig.client("some label")
    kernels = client.adders(4)
    for kernel in (*kernels, kernels[3]):
        kernel.check()
    assert metrics(rig)['npud_evictions_total{reason="room"}'] == 1
    rig.set(failing_runs=1)
    with fails(Code.ABORTED):
        kernels[3].run()
    rig.gated().hold(3)
    ask_for_context(rig.gated())
    rig.until_queued(1)
    until_event(rig, type="queued", kind="gated", reason="headroom")

    after = metrics(rig)
    (blocker,) = after.keys() ^ before.keys()
    assert blocker.startswith("npud_blocker_info{")
    expected = {
        'npud_jobs_total{result="completed"}': 5,
        'npud_jobs_total{result="failed"}': 1,
        'npud_failures_total{cause="error"}': 1,
        'npud_evictions_total{reason="room"}': 3,
        'npud_evictions_total{reason="discarded"}': 1,
        'npud_wait_seconds_count{kind="job"}': 6,
        "npud_run_seconds_count": 6,
        "npud_creation_seconds_count": rig.report()["contexts_created"],
        "npud_slots_limit": 3,
        "npud_slots_used": 3,
        'npud_contexts{kind="gated"}': 3,
        'npud_queue_depth{waiting_for="headroom"}': 1,
        'npud_device_state{state="ready"}': 1,
        'npud_device_state{state="sick"}': 0,
    }
    assert {series: after[series] for series in expected} == expected
    assert after["npud_run_seconds_sum"] > 0

    path = rig.dir / "npud.prom"
    rig.npuctl("metrics", path)
    promtool("check", "metrics", input=path.read_text())
    for name in set(re.findall(r"npud_\w+", RULES.read_text())):
        assert f"# TYPE {name} " in path.read_text()


def test_status_counts_jobs_as_the_metrics_do(rig):
    client = rig.client()
    kernel = client.load("add_1")
    for _ in range(3):
        kernel.check()
    for rejected in (api.Job(), kernel.job(client.buffer())):
        with fails(Code.INVALID_ARGUMENT):
            client.call("Run", rejected)
    rig.set(failing_runs=1)
    with fails(Code.ABORTED):
        kernel.run()
    rig.gated().hold(3)
    late = ask_for_context(rig.gated("--timeout", "20ms", "--label", "late"))
    assert late.process.wait(PATIENCE) == 75
    until_event(rig, type="command", label="late")

    counters, series = rig.status()["counters"], metrics(rig)
    for result, count in (("completed", 3), ("failed", 4)):
        metric = series[f'npud_jobs_total{{result="{result}"}}']
        assert counters[f"jobs_{result}"] == metric == count


def test_prometheus_scrapes_npud(rig):
    rig.client().load("add_1").check()
    config = rig.dir / "prometheus.yml"
    target = {"job_name": "npud", "static_configs": [{"targets": []}]}
    target["static_configs"][0]["targets"].append(f"{LOOPBACK}:{rig.port}")
    settings = {"global": {"scrape_interval": "1s"}, "rule_files": [str(RULES)]}
    config.write_text(json.dumps({**settings, "scrape_configs": [target]}))
    with reserved_port() as port:
        server = rig.start(
            "prometheus",
            f"--config.file={config}",
            f"--storage.tsdb.path={rig.dir / 'data'}",
            f"--web.listen-address={LOOPBACK}:{port}",
            "--log.level=error",
            on_device=False,
        )

        def query(expression):
            assert server.poll() is None, server.stderr.read()
            with contextlib.suppress(ConnectionError):
                code, body = fetch(port, f"/api/v1/query?query={expression}")
                results = json.loads(body)["data"]["result"] if code == 200 else []
                return [result["value"][1] for result in results]

        assert wait_for(lambda: query("npud_slots_limit"), "a scrape") == ["3"]
        assert query("sum(npud_jobs_total)") == query("npud_run_seconds_count") == ["1"]
        assert query("up") == ["1"]


def test_odd_connections_do_not_keep_a_scraper_out(rig):
    queries = rig.report()["queries"]
    with contextlib.ExitStack() as stack:
        for sent in [b"", b"GET /metr", b"\xff\0\n\n", b"x" * 30000] * 10:
            odd = socket.create_connection((LOOPBACK, rig.port))
            stack.enter_context(odd).sendall(sent)
        code, body = fetch(rig.port, "/metrics")
        assert code == 200 and "npud_slots_limit 3\n" in body
    assert fetch(rig.port, "/")[0] == 404
    assert fetch(rig.port, "/metrics", "DELETE")[0] == 501
    assert rig.report()["queries"] == queries


def test_a_request_may_trickle_in_but_not_pass_the_limit(rig):
    def answer(*pieces):
        with socket.create_connection((LOOPBACK, rig.port), PATIENCE) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in pieces:
                connection.sendall(piece)
                # Once npud has answered a later request, it has read the piece.
                assert fetch(rig.port, "/")[0] == 404
            with contextlib.suppress(ConnectionResetError):
                return connection.recv(12)
        return b""

    start = b"GET /metrics HTTP/1.1"
    assert answer(start, b"\r", b"\n", b"\r", b"\n") == b"HTTP/1.1 200"
    longest = (start + b"\r\nPadding: ").ljust((16 << 10) - 4, b"x")
    assert answer(longest + b"\r\n\r\n") == b"HTTP/1.1 200"
    assert answer(longest + b"x\r\n\r\n") == b""


def test_npud_is_off_the_network_unless_configured(rig):
    def tcp_sockets(pid):
        tables = [p.read_text() for p in Path(f"/proc/{pid}/net").glob("tcp*")]
        rows = [row for table in tables for row in table.splitlines()[1:]]
        return {f"socket:[{row.split()[9]}]" for row in rows} & set(descriptors(pid))

    with Rig() as plain:
        pid = plain.state().pid
        if not os.access(f"/proc/{pid}/fd", os.R_OK):
            pytest.skip("npud's descriptors are hidden from this user")
        assert not tcp_sockets(pid)
    assert len(tcp_sockets(rig.state().pid)) == 1


def test_a_bad_address_is_refused(rig):
    with Rig(npud=False) as other:
        bad = ["9464", ":9464", "localhost:1", f"{LOOPBACK}:70000", "::1:9464"]
        for address in (*bad, f"{LOOPBACK}:{rig.port}"):
            result = other.run("npud", "--metrics-listen", address, expect=2)
            assert address in result.stderr
        other.run("npud", "--check", "--metrics-listen", bad[0], expect=2)
