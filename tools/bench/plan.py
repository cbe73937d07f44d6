"""What a run of the benchmark measures on, and how much it does."""

from collections.abc import Sequence
from dataclasses import dataclass

from tools.bench.design import Design
from tools.bench.machine import MODEL, Machine


@dataclass(frozen=True)
class Suite:
    create_ms: float
    contexts: int
    programs: int
    turns: int
    passes: int = 1  # How often a program runs each of its contexts.


@dataclass(frozen=True)
class Effort:
    suites: Sequence[Suite]  # Row 1.
    warm_turns: int  # Rows 2 and 6 and the Python row: turns of `warm_runs`.
    warm_runs: int
    launches: int  # Rows 3 and 6: processes of each contender.
    loop_laps: int  # Row 4.
    zipf_jobs: int
    crowd_jobs: int  # For each client.
    trace_turns: int
    pipeline_turns: int  # Row 5.
    pipeline_runs: int  # A multiple of 8 times kWindow in contenders/contender.h.
    clients: int  # Row 7: the smaller counts. The larger are ten times these.
    client_jobs: int  # For all clients together.
    client_turns: int
    runs: int
    idle_seconds: float
    large_suites: Sequence[Suite]  # Row 9.
    decode_designs: Sequence[int]  # Row 10.
    decode_turns: int
    decode_calls: int  # In one turn, or a quarter as many with host work.
    beside_suite: Suite


FULL = Effort(
    suites=(
        Suite(35, 1, 200, 3),
        Suite(35, 3, 200, 2),
        Suite(4, 1, 48, 2),
        Suite(4, 3, 48, 2),
        Suite(150, 1, 24, 2),
        Suite(150, 3, 24, 2),
    ),
    warm_turns=50,
    warm_runs=200,
    launches=31,
    loop_laps=20,
    zipf_jobs=500,
    crowd_jobs=15,
    trace_turns=2,
    pipeline_turns=10,
    pipeline_runs=768 * 12,
    clients=25,
    client_jobs=10_000,
    client_turns=3,
    runs=100_000,
    idle_seconds=5,
    large_suites=(
        *(Suite(35, n, 12, 2, passes) for n in (4, 6, 15) for passes in (1, 100)),
        Suite(35, 22, 6, 2),
        Suite(35, 22, 6, 2, 10),
    ),
    decode_designs=(2, 15),
    decode_turns=10,
    decode_calls=1920,
    beside_suite=Suite(35, 1, 96, 5, 100),
)

QUICK = Effort(
    suites=(Suite(35, 1, 16, 1), Suite(35, 3, 16, 1)),
    warm_turns=5,
    warm_runs=100,
    launches=2,
    loop_laps=4,
    zipf_jobs=80,
    crowd_jobs=3,
    trace_turns=1,
    pipeline_turns=3,
    pipeline_runs=768 * 2,
    clients=3,
    client_jobs=600,
    client_turns=2,
    runs=1000,
    idle_seconds=0.5,
    large_suites=(Suite(35, 6, 6, 1, 20), Suite(35, 22, 2, 1)),
    decode_designs=(2, 15),
    decode_turns=2,
    decode_calls=480,
    beside_suite=Suite(35, 1, 24, 1, 100),
)


@dataclass(frozen=True)
class Plan:
    effort: Effort
    real: bool  # The machine's own NPU, in place of npusim.
    design: Design  # For rows 2, 3 and 5.
    adders: Sequence[Design]  # For the others; empty on a real device.

    def machine(self, npud: bool = True, **settings: float) -> Machine:
        return Machine(None if self.real else {**MODEL, **settings}, npud)
