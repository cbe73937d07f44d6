"""Row 5: many small runs, with no wait between them.

Direct XRT alternates two prebuilt runlists of 48 runs, flushing once for each. Each
client keeps 96 jobs submitted, and the 8 are processes in one share group. A sample is
a batch's time divided by its runs. npusim moves the data on the host's CPU, which can
hold every contender below the modelled rate.
"""

from collections.abc import Iterator
from functools import partial

from tools.bench import design, stats
from tools.bench.contender import Contender, Referee, race
from tools.bench.plan import Plan
from tools.bench.results import Case

DIRECT = "direct XRT, runlists"
CLIENTS = 8
# A further run in a runlist takes a quarter of this and 0.6 µs of DMA: 11.4 µs,
# the rate published for a real npu2. npusim's default would allow npud 13.1.
DISPATCH_US = 43.2


def measure(plan: Plan) -> Iterator[Case]:
    runs = plan.effort.pipeline_runs
    with plan.machine(dispatch_us=DISPATCH_US) as machine:
        start = partial(Contender, machine, referee=Referee())
        member = design.command("bench_npud", [plan.design], "--share=bench")
        teams = {
            DIRECT: [start(design.command("bench_xrt", [plan.design]))],
            "1 client": [start(design.command("bench_npud", [plan.design]))],
            f"{CLIENTS} clients": [start(member) for _ in range(CLIENTS)],
        }
        # Warms all up, and shows the referee direct XRT's output for a member's part.
        for team in teams.values():
            race(team, "pipeline", runs // CLIENTS)
        samples = stats.interleave(
            {
                name: partial(race, team, "pipeline", runs // len(team))
                for name, team in teams.items()
            },
            plan.effort.pipeline_turns,
        )

    case = Case(f"time per run, of {runs:,}")
    times = {
        name: case.add(name, "µs", samples[name], Contender.fast_share(team))
        for name, team in teams.items()
    }
    direct = times.pop(DIRECT)
    for name, each in times.items():
        case.check(f"{name}: throughput ÷ direct XRT", direct / each, ("≥", 0.97))
        if name == "1 client":
            case.headline("A pipelined run", each, direct, "µs", "in XRT's runlists")
    yield case
