"""Row 4: more designs than slots.

npusim counts the contexts created on 16 slots. LRU and Belady's optimum are computed
for the order in which the same jobs were submitted, and the comparison is the worst
over the seeds. One client runs 22 designs in a loop, or a Zipf mix: it draws from 32
designs, the Nth with weight 1/N. Then 32 processes of one share group each run such a
mix. npud may reorder their jobs, so it can beat Belady.

A job counts as starved if it takes longer than one creation and one quantum for each
client.
"""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tools.bench import caches, design, stats
from tools.bench.contender import Contender
from tools.bench.machine import MODEL
from tools.bench.plan import Plan
from tools.bench.results import Case

LOOP = 22
CLIENTS = 32
QUANTUM_MS = 100  # npud's default.

Traces = Sequence[Sequence[int]]  # The designs that each client runs.


@dataclass
class Outcome:
    creations: dict[str, int]  # By policy.
    waits_ms: list[float]


def zipf(jobs: int, numbers: random.Random) -> list[int]:
    weights = [1 / rank for rank in range(1, design.ADDERS + 1)]
    return numbers.choices(range(design.ADDERS), weights, k=jobs)


def play(plan: Plan, traces: Traces) -> Outcome:
    designs = plan.adders[: max(map(max, traces)) + 1]
    flags = ["--share=bench"] if len(traces) > 1 else []
    with plan.machine() as machine:
        command = design.command("bench_npud", designs, *flags)
        clients = [Contender(machine, command) for _ in traces]
        for client in clients:
            client.await_ready()
        before = machine.report()["contexts_created"]
        for client, trace in zip(clients, traces, strict=True):
            client.send("trace", *trace)
        results = [client.receive() for client in clients]
        created = machine.report()["contexts_created"] - before
    arrivals = sorted(
        arrival
        for result, trace in zip(results, traces, strict=True)
        for arrival in zip(result.starts_ns, trace, strict=True)
    )
    order, slots = [number for _, number in arrivals], int(MODEL["contexts"])
    return Outcome(
        {
            "npud": created,
            "LRU": caches.lru(order, slots),
            "Belady": caches.belady(order, slots),
        },
        [ns / 1e6 for result in results for ns in result.durations_ns],
    )


def compare(
    plan: Plan,
    name: str,
    make: Callable[[random.Random], Traces],
    against_belady: tuple[str, float] | None = None,
) -> Case:
    seeds = range(plan.effort.trace_turns)
    all_traces = [make(random.Random(seed)) for seed in seeds]
    outcomes = [play(plan, traces) for traces in all_traces]
    case = Case(f"{name}, {len(outcomes[0].waits_ms)} jobs")
    for policy in outcomes[0].creations:
        case.add(policy, "creations", [[o.creations[policy]] for o in outcomes])
    waits = [outcome.waits_ms for outcome in outcomes]
    case.add("a job through npud", "ms", waits)
    for policy, target in (("LRU", ("≤", 1.0)), ("Belady", against_belady)):
        worst = max(o.creations["npud"] / o.creations[policy] for o in outcomes)
        case.check(f"creations ÷ {policy}", worst, target)
    if (clients := len(all_traces[0])) > 1:
        # No job waits for more than one turn of every client.
        fair = clients * (MODEL["create_ms"] + QUANTUM_MS)
        case.check("the slowest job", max(stats.pooled(waits)), ("≤", fair), "ms")
    return case


def measure(plan: Plan) -> Iterator[Case]:
    effort = plan.effort
    loop = list(range(LOOP)) * effort.loop_laps
    yield compare(plan, f"a loop over {LOOP}", lambda _: [loop], ("≤", 1.25))
    yield compare(plan, "a Zipf mix", lambda numbers: [zipf(effort.zipf_jobs, numbers)])
    yield compare(
        plan,
        f"{CLIENTS} clients",
        lambda numbers: [zipf(effort.crowd_jobs, numbers) for _ in range(CLIENTS)],
    )
