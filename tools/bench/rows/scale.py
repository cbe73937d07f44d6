"""Row 7: whether npud slows down or grows with clients and with runs.

- Share group: 25 and 250 processes, each crowd on its own npud, share the same number
  of jobs. A sample is the time for all, per job.
- Idle: CPU time as a share of one CPU, while the 250 stay connected. Under 0.1% counts
  as none.
- Private domains: each new process runs 4 jobs, and so needs a worker and a context. No
  target applies.
- Runs: the first tenth of the runs on a new npud alternates with the last tenth on an
  old one. Memory is the resident set, stored designs included. The fast path passes
  npud by, so the case is repeated over gRPC.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from tools.bench import design, stats, usage
from tools.bench.contender import NO_FAST_PATH, Contender, race
from tools.bench.machine import Machine
from tools.bench.plan import Plan
from tools.bench.results import Case

PRIVATE_JOBS = 4  # For each client.
BLOCKS = 10
FLAT = ("≤", 1.05)
SMALL = ("<", 64.0)
NO_SLOWER = ("≤", 1.5)


def start(plan: Plan, machine: Machine, count: int, *flags: str) -> list[Contender]:
    command = design.command("bench_npud", plan.adders[1:2], *flags)
    clients = [Contender(machine, command) for _ in range(count)]
    for client in clients:
        client.await_ready()
    return clients


def check_peak(case: Case, machine: Machine) -> None:
    """Stored designs are counted too, but these take only some KiB."""
    peak = usage.peak_resident_mib(machine.status()["pid"])
    case.check("npud's peak memory", peak, SMALL, unit="MiB")


def compare_crowds(case: Case, samples: Mapping[str, stats.Turns]) -> None:
    few, many = (case.add(name, "µs", turns) for name, turns in samples.items())
    case.check("time per job, many ÷ few", many / few, NO_SLOWER)


def idle(plan: Plan, machine: Machine, clients: int) -> Case:
    seconds = plan.effort.idle_seconds
    npud = machine.status()["pid"]
    groups = {"npud": [npud], "its workers": usage.children(npud)}

    def used() -> list[float]:
        return [sum(map(usage.cpu_seconds, pids)) for pids in groups.values()]

    time.sleep(seconds / 5)  # For what the last job left to do.
    before = used()
    time.sleep(seconds)
    case = Case(f"idle for {seconds:g} s, with {clients} clients")
    for name, first, last in zip(groups, before, used(), strict=True):
        case.check(f"CPU of {name}", 100 * (last - first) / seconds, ("<", 0.1), "%")
    return case


def share_group(plan: Plan) -> list[Case]:
    effort = plan.effort
    with plan.machine() as quiet, plan.machine() as busy:
        ways = {}
        for machine, count in ((quiet, effort.clients), (busy, 10 * effort.clients)):
            clients = start(plan, machine, count, "--share=bench")
            race(clients, "time", 1)
            each = effort.client_jobs // count
            ways[f"{count} clients"] = partial(race, clients, "time", each)
        case = Case("clients in one share group")
        compare_crowds(case, stats.interleave(ways, effort.client_turns))
        check_peak(case, busy)
        return [case, idle(plan, busy, 10 * effort.clients)]


def private_domains(plan: Plan) -> Case:
    def newcomers(count: int) -> list[float]:
        with plan.machine() as machine:
            return race(start(plan, machine, count), "time", PRIVATE_JOBS)

    counts = (plan.effort.clients, 10 * plan.effort.clients)
    ways = {f"{count} clients": partial(newcomers, count) for count in counts}
    case = Case("clients in private domains", judged=False)
    compare_crowds(case, stats.interleave(ways, plan.effort.client_turns - 1))
    return case


def memory(machine: Machine) -> dict[str, float]:
    status = machine.status()
    worker = status["contexts"][0]["holder_pid"]
    return {
        "npud": usage.resident_mib(status["pid"]),
        "its worker": usage.resident_mib(worker),
    }


def endurance(plan: Plan, name: str, few: int, env: Mapping[str, str] | None) -> Case:
    """Compares a new npud's first `few` runs with the last of ten times as many."""
    command = design.command("bench_npud", plan.adders[1:2])
    many = 10 * few

    def block(client: Contender) -> Sequence[float]:
        return client.ask("time", few // BLOCKS).microseconds

    with plan.machine() as old:
        veteran = Contender(old, command, env)
        for _ in range(BLOCKS):
            block(veteran)
        early = memory(old)
        for _ in range(8 * BLOCKS):
            block(veteran)
        with plan.machine() as new:
            novice = Contender(new, command, env)
            ways = {
                f"up to run {few:,}": partial(block, novice),
                f"up to run {many:,}": partial(block, veteran),
            }
            samples = stats.interleave(ways, BLOCKS)
        late = memory(old)

        case = Case(name)
        note = Contender.fast_share([novice, veteran])
        first, last = (case.add(n, "µs", turns, note) for n, turns in samples.items())
        case.check("time per job, late ÷ early", last / first, NO_SLOWER)
        for who in early:
            case.add(f"{who} after {few:,}", "MiB", [[early[who]]])
            case.add(f"{who} after {many:,}", "MiB", [[late[who]]])
            case.check(f"memory of {who}, late ÷ early", late[who] / early[who], FLAT)
        check_peak(case, old)
    return case


def measure(plan: Plan) -> Iterator[Case]:
    yield from share_group(plan)
    yield private_domains(plan)
    runs = plan.effort.runs
    yield endurance(plan, f"{10 * runs:,} runs", runs, None)
    # The fast path passes npud by, and so could hide a leak there.
    yield endurance(plan, f"{runs:,} runs over gRPC", runs // 10, NO_FAST_PATH)
