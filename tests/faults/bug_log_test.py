"""Failures that users of the NPU have reported, each replayed through npud.

One client with 22 live handles is in tests/daemon/contexts_test.py. These are the
reports; bare numbers are in Xilinx/mlir-aie.

- 3526, 3506, mlir-air 2005: parallel workers get NOAVAIL, and CREATE_HWCTX fails at
  kernel 17, or with ENOENT on npu1. With npud, jobs wait.
- mlir-air 1809: EXEC_CMD gives EIO after overlapping creations. npud makes one at a
  time.
- 2333: ENOSPC for five columns. Too wide a design is refused, and five columns on npu1
  wait for an empty array.
- 2814, 3567, xdna-driver 1566: "No such device", and GET_INFO fails after a resume.
  npud retries, and a buffer opens no device.
- xdna-driver 1670: a failed creation leaks its slot. It is counted as lost.
- xdna-driver 1585: every creation fails after hours of load. The device is reported as
  sick.
- IRON 175: wrong output after evictions. On npu1 a worker's contexts go together;
  elsewhere use fresh_context.
- 3653, xdna-driver 1506: garbage from the wrong memory group, and stale results. npud
  chooses the group, and flushes before it answers.
- 3100, 3248: a crash at teardown, or from too many buffers. npud owns the order, and
  counts first.
- 317: only the first run works. No client gets another's used context.
- mlir-air 1824, xdna-driver 1083 and 906: partial output with no error, a watchdog
  reset, and a hang within a runlist. Each is an error, with blame, step and health
  data.
- xdna-driver 903 and 307: mmap gives EAGAIN, and EACCES. npud exits and names the fix.
- 3128: an npu1 kernel in an npu2 xclbin hangs. npu1 instructions are refused; otherwise
  only the owner's job fails.
"""

import itertools
import os
import signal

import pytest

from tests.daemon.client import Code, design_files, fails, words
from tests.daemon.rig import ALICE, FAMILIES, Rig, needs_root
from tests.daemon.stubs import api
from tests.harness import finish, wait_for
from tools.designs import generate


def test_workers_that_each_assume_the_whole_npu():
    with Rig() as rig:
        rig.outsider().hold(4)
        rig.run_load(clients=5, kernels=8, jobs=80)
        assert rig.report()["contexts_peak"] == 16
        assert rig.state().counters.jobs_failed == 0


def test_overlapping_creation_wedges_a_phoenix():
    with Rig("--max-tenants", 0, device="npu1", create_ms=80) as rig:
        rig.set(wedge_on_overlap=1)
        starters = (rig.gated_xrt_run, rig.npuctl_run) * 3
        for process in [start("copy") for start in starters]:
            finish(process)
        assert not rig.assert_orderly()["wedged"]


def test_eight_at_once_on_npu1_get_enoent():
    with Rig(device="npu1", driver="out-of-tree") as rig:
        rig.run_load(clients=8, kernels=2, jobs=20)
        assert rig.assert_orderly(6)["runs"] == 160


@pytest.mark.parametrize("driver", ["staging", "out-of-tree"])
def test_a_design_wider_than_the_usable_columns(driver, tmp_path):
    design = generate.Design([generate.Kernel("copy")], columns=5)
    five = generate.write(design, "npu1", tmp_path) / "final.xclbin"
    with Rig(device="npu1", driver=driver) as rig:
        client = rig.client()
        with rig.bystander(), fails(Code.INVALID_ARGUMENT, "columns"):
            client.load("wide")
        assert rig.state().counters.contexts_evicted == 0
        # Five fit only an empty array, which is busy rather than too small.
        client.load("copy", design={"data": five.read_bytes()}).check()
        client.load("add_1").check()
        assert "checking" not in rig.log


def test_no_such_device_for_a_moment():
    with Rig("--spare-workers", 0) as rig:
        rig.set(failing_opens=2)
        rig.client().load("add_1").check()
        wait_for(lambda: rig.log.count("trying again") == 2, "both retries")


def test_each_tensor_reopens_the_device():
    with Rig("--spare-workers", 0) as rig:
        client = rig.client()
        kernel = client.load("add_1")
        kernel.check()
        opens = rig.report()["opens"]
        for _ in range(100):
            tensors = [client.buffer() for _ in range(100)]
            kernel.run(*tensors[:2])
            client.call("Release", buffers=[tensor.id for tensor in tensors])
        assert rig.report()["opens"] == opens


def test_the_first_call_after_a_resume_fails():
    with Rig() as rig:
        first, second = rig.client().adders(2)
        first.check()
        rig.set(failing_queries=1)
        assert second.check() == "created"
        assert first.check() == "reused"
        assert rig.report()["runs"] == 3


def test_a_failed_creation_leaks_its_slot():
    with Rig(contexts=4, leaking_creations=1) as rig:
        for kernel in rig.client().adders(6) * 2:
            kernel.check()
        budget = rig.state().budget
        assert (budget.lost, budget.outsiders, budget.available) == (1, 0, 3)
        rig.await_log("lost 1 of its slots")


@pytest.mark.parametrize("driver", FAMILIES)
def test_wedged_firmware_answers_like_a_full_one(driver):
    with Rig(driver=driver) as rig:
        rig.set(wedged=1)
        for waiter in [rig.npuctl_run("copy") for _ in range(3)]:
            assert "sick" in finish(waiter, expect=74).stderr
        assert rig.state().device.state == "sick"


def test_contexts_misbehave_after_an_eviction():
    with Rig(device="npu1", eviction_bug=1) as rig:
        kernels = rig.client().adders(8)
        for kernel in kernels * 2:
            kernel.check()
        assert kernels[-1].check(fresh_context=True) == "created"
        for kernel in kernels:
            kernel.check()
        assert rig.state().counters.contexts_evicted > 6


def test_a_buffer_in_the_wrong_memory_group():
    # Clients name no group, so one buffer serves every signature and position.
    with Rig() as rig:
        client = rig.client()
        data, other = client.buffer(words(0)), client.buffer()
        for n, name in enumerate(["copy", "dpu", "legacy"]):
            client.load(name).run(data, other)
            client.load("add_1").run(other, data)
            assert data.bytes[:] == words(n + 1)
        assert rig.report()["stray_accesses"] == 0


def test_instructions_outlive_their_context():
    with Rig(dispatch_us=5000) as rig, rig.bystander():
        for order in itertools.permutations(["kernel", "buffer", "context", "worker"]):
            with rig.client("-".join(order)) as client:
                kernel, data = client.load("add_1"), client.buffer(words(0))
                twin = client.load("add_1")
                kernel.run(data, data)
                worker = os.pidfd_open(rig.worker_of("-".join(order)))
                stream = client.stream()
                stream.send(kernel.job(data, data, allow_failure=True))
                ended = stream.flush()
                for what in order:
                    if what == "context":
                        client.call("Evict", kernel=twin.id)
                    elif what == "worker":
                        kill(worker)
                    else:
                        id = kernel.id if what == "kernel" else data.id
                        client.call("Release", **{what + "s": [id]})
                state = (ended or [next(stream)])[0].result.state
                assert state == api.RUN_STATE_LOST or data.bytes[:] == words(2)
        assert "SIGSEGV" not in rig.log and "SIGABRT" not in rig.log


def kill(pidfd):
    """Kills a process, which may have ended, and closes its descriptor."""
    try:
        signal.pidfd_send_signal(pidfd, signal.SIGKILL)
    except ProcessLookupError:
        pass
    finally:
        os.close(pidfd)


def test_only_the_first_run_works():
    with Rig("--budget", 5) as rig:
        kernels = [rig.client().load("one_shot") for _ in range(2)]
        for kernel in kernels:
            kernel.check()
        kernels[0].check(fresh_context=True)

        stateful = rig.client().load("accumulator", pinned=True)
        for use in ("CREATED", "REUSED", "REUSED"):
            assert api.ContextUse.Name(stateful.run().context).endswith(use)
            for kernel in rig.client().adders(6):
                kernel.check()
        assert rig.report()["timeouts"] == 0


def test_a_quarter_of_the_output_and_no_error():
    with Rig(watchdog_ms=50, hanging_runs=1) as rig:
        out = rig.dir / "out.bin"
        result = finish(rig.npuctl_run("add_1", "--out", f"1={out}"), expect=1)
        assert "watchdog" in result.stderr
        rig.await_log("watchdog")


def test_the_watchdog_fires_while_another_job_is_queued():
    with Rig(watchdog_ms=0) as rig:
        innocent = rig.client().load("add_1")
        innocent.check()
        hung = rig.running(rig.client().load("hang"))
        queued = innocent.start(allow_failure=True)
        rig.until(lambda s: {c.state for c in s.contexts} == {"busy"}, "both")
        rig.set(watchdog_ms=50)
        with fails(Code.ABORTED, "TIMEOUT"):
            hung.result()
        # The driver resets whoever waits behind a hang, too.
        assert queued.result().blame == api.BLAME_POSSIBLE
        assert innocent.check() == "reloaded"


def test_the_second_entry_of_a_runlist_hangs():
    with Rig(watchdog_ms=50) as rig:
        client = rig.client()
        kernel = client.load("one_shot")
        result = client.call("Run", steps=[kernel.step()] * 2, allow_failure=True)
        assert result.state == api.RUN_STATE_TIMEOUT
        assert result.detail.startswith("step 1:") and result.HasField("health")
        assert kernel.check() == "reloaded"


def test_only_root_can_lock_the_heap():
    with Rig(npud=False, memlock_kib=8192) as rig:
        error = rig.run("npud", "--socket", rig.socket, expect=74).stderr
        assert "LimitMEMLOCK=infinity" in error and "trying again" not in error


def test_permission_denied_is_reported_and_not_retried():
    with Rig(npud=False, failing_opens=1, open_errno=13) as rig:
        error = rig.run("npud", "--socket", rig.socket, expect=77).stderr
        assert "render" in error and "trying again" not in error


@needs_root
def test_jobs_need_no_privilege():
    with Rig() as rig:
        rig.client(uid=ALICE).load("add_1").check()


def test_an_npu1_kernel_inside_an_npu2_design():
    xclbin, instructions = (
        {"data": file.read_bytes()} for file in design_files("copy", "npu1")
    )
    with Rig(watchdog_ms=50) as rig, rig.bystander():
        client = rig.client()
        with fails(Code.INVALID_ARGUMENT, "npu1"):
            client.load("copy", design=xclbin, instructions=instructions)
        # Nothing in an xclbin names its generation.
        disguised = client.load("copy", design=xclbin)
        with fails(Code.ABORTED, "TIMEOUT", "certainly"):
            disguised.run()


@pytest.mark.parametrize("skip_preflight", [False, True])
def test_more_buffers_than_declared(skip_preflight):
    with Rig() as rig, rig.bystander():
        client = rig.client()
        kernel = client.load("add_1")
        kernel.check()
        with fails(Code.INVALID_ARGUMENT, "5"):
            kernel.run(*[client.buffer()] * 6, skip_preflight=skip_preflight)
        assert kernel.check() == "reused"


@pytest.mark.parametrize("driver", ["staging", "mainline-old"])
def test_results_are_stale_without_a_flush(driver):
    with Rig(driver=driver, coherent=0) as rig:
        client = rig.client()
        kernel, data, out = client.load("add_5"), client.buffer(), client.buffer()
        for first in range(5):
            data.bytes[:] = words(first)
            kernel.run(data, out)
            assert out.bytes[:] == words(first + 5)
