"""Row 2: one run in a context that is already there.

The run takes 50 µs, and its two buffers are flushed before and after it. A turn's first
20 runs are not counted. Direct XRT restarts one xrt::run, with the same flushes. npud
is Kernel::Run, and "over gRPC" has NPUD_FAST_PATH=0, which is the way of a job that is
no repeat. A bare gRPC call is an empty one over a Unix socket to another process, which
echoes it from one thread, with Abseil's deadlock detection off.

In the second case the input has 256 MiB, of which only the part that the design reads
is flushed. The growth is how much more npud then adds to direct XRT, as a share of its
run with small buffers.
"""

from collections.abc import Iterator
from functools import partial

from tools.bench import design, stats
from tools.bench.contender import NO_FAST_PATH, Contender, Referee
from tools.bench.machine import installed
from tools.bench.plan import Plan
from tools.bench.results import Case

DIRECT, GRPC, FAST = "direct XRT", "npud over gRPC", "npud"
UNARY, STREAM = "a bare gRPC call", "a bare gRPC stream's round trip"
LARGE = ", 256 MiB"


def measure(plan: Plan) -> Iterator[Case]:
    runs = plan.effort.warm_runs
    has_input = not all(buffer.written for buffer in plan.design.buffers)
    client = design.command("bench_npud", [plan.design])
    referee = Referee()
    with plan.machine() as machine:
        start = partial(Contender, machine, referee=referee)
        contenders = {
            DIRECT: start(design.command("bench_xrt", [plan.design])),
            GRPC: start(client, NO_FAST_PATH),
            FAST: start(client),
        }
        bare = Contender(
            machine, [installed("libexec/npud/bench_grpc"), machine.folder / "bare"]
        )
        ways = {}
        for name, contender in contenders.items():
            contender.await_ready()
            ways[name] = partial(contender.warm, "time", runs)
            if has_input:
                ways[name + LARGE] = partial(contender.warm, "large", runs)
        bare.await_ready()
        ways[UNARY] = partial(bare.warm, "unary", runs)
        ways[STREAM] = partial(bare.warm, "stream", runs)
        samples = stats.interleave(ways, plan.effort.warm_turns)

    notes = {name: Contender.fast_share([c]) for name, c in contenders.items()}
    size = max(buffer.size for buffer in plan.design.buffers)
    case = Case(f"buffers of {size / 1024:g} KiB")
    small = {
        name: case.add(name, "µs", samples[name], notes.get(name, ""))
        for name in (*contenders, UNARY, STREAM)
    }
    added = small[GRPC] - small[DIRECT]
    case.check("time added over gRPC ÷ a bare call", added / small[UNARY], ("≤", 1.5))
    case.headline(
        "What npud adds to a job that is no repeat",
        added,
        small[UNARY],
        "µs",
        "for a bare gRPC call",
    )
    case.check("fast path ÷ direct XRT", small[FAST] / small[DIRECT], ("≤", 1.25))
    yield case
    if not has_input:
        return

    case = Case("an input of 256 MiB")
    large = {name: case.add(name, "µs", samples[name + LARGE]) for name in contenders}
    for name, path in ((GRPC, "over gRPC"), (FAST, "on the fast path")):
        # Each size's flushes are in its own direct time, and so cancel.
        growth = (large[name] - large[DIRECT]) - (small[name] - small[DIRECT])
        percent = 100 * growth / small[name]
        case.check(f"growth of the time added {path}", percent, ("≤", 10), unit="%")
    yield case
