"""Drives the programs in contenders/; session.h there has the protocol."""

import json
import selectors
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tools.bench.machine import PATIENCE, Command, Machine, failure, stop
from tools.bench.results import BenchError

NO_FAST_PATH = {"NPUD_FAST_PATH": "0"}
# Runs that begin a turn and are not counted. They pay for the switch of context.
WARM_UP = 20


@dataclass
class Measurement:
    starts_ns: list[int]
    durations_ns: list[int]
    fast_runs: int
    digest: int

    @property
    def microseconds(self) -> list[float]:
        return [ns / 1e3 for ns in self.durations_ns]


class Referee:
    """Requires the same output of all who do the same work."""

    def __init__(self) -> None:
        self._digests: dict[str, int] = {}

    def judge(self, work: str, digest: int) -> None:
        if self._digests.setdefault(work, digest) != digest:
            raise BenchError(
                f"the contenders' outputs differ for `{work}`; a design's output"
                " must depend on its buffers alone"
            )


class Contender:
    """A running program, which ends with its machine if not before."""

    def __init__(
        self,
        machine: Machine,
        command: Command,
        env: Mapping[str, str] | None = None,
        referee: Referee | None = None,
        calls: int = 1,
    ):
        """`calls` is how many runs it makes for each sample."""
        self._command, self._referee, self._calls = command, referee, calls
        self._process, self._log = machine.start(command, env)
        self._fast_path_off = env == NO_FAST_PATH
        self._ready = False
        self._runs = self._fast_runs = 0

    @property
    def pid(self) -> int:
        return self._process.pid

    def await_ready(self) -> None:
        if not self._ready:
            self._read()
            self._ready = True

    def send(self, verb: str, *numbers: int) -> None:
        self.await_ready()
        self._work = " ".join([verb, *map(str, numbers)])
        self._runs += len(numbers) if verb == "trace" else numbers[0] * self._calls
        assert self._process.stdin is not None
        try:
            self._process.stdin.write(self._work.encode() + b"\n")
            self._process.stdin.flush()
        except BrokenPipeError:
            raise self._death() from None

    def receive(self) -> Measurement:
        measurement = self._read()
        self._fast_runs += measurement.fast_runs
        if self._fast_path_off and measurement.fast_runs:
            raise BenchError("a client took the fast path despite NPUD_FAST_PATH=0")
        if self._referee:
            self._referee.judge(self._work, measurement.digest)
        return measurement

    def ask(self, verb: str, *numbers: int) -> Measurement:
        self.send(verb, *numbers)
        return self.receive()

    def warm(self, verb: str, count: int) -> list[float]:
        """The microseconds that each of `count` warm runs took."""
        return self.ask(verb, WARM_UP + count).microseconds[WARM_UP:]

    def stop(self) -> None:
        stop(self._process)

    def _read(self) -> Measurement:
        assert self._process.stdout is not None
        with selectors.PollSelector() as selector:
            selector.register(self._process.stdout, selectors.EVENT_READ)
            if not selector.select(PATIENCE):
                raise BenchError(f"a contender was silent for {PATIENCE} s")
        line = self._process.stdout.readline()
        if not line.endswith(b"\n"):
            raise self._death()
        return Measurement(**json.loads(line))

    def _death(self) -> BenchError:
        self.stop()
        stderr = self._log.read_text(errors="replace")
        return failure(self._command, self._process.returncode, stderr)

    @staticmethod
    def fast_share(contenders: Sequence["Contender"]) -> str:
        """A note on how many of their runs took the fast path, if any did."""
        fast = sum(contender._fast_runs for contender in contenders)
        runs = sum(contender._runs for contender in contenders)
        return f"{100 * fast // runs}% on the fast path" if fast else ""


def race(contenders: Sequence[Contender], verb: str, count: int) -> list[float]:
    """Has all do `count` runs at once. Returns one sample: microseconds a run."""
    for contender in contenders:
        contender.await_ready()
    for contender in contenders:
        contender.send(verb, count)
    results = [contender.receive() for contender in contenders]
    start = min(result.starts_ns[0] for result in results)
    end = max(result.starts_ns[-1] + result.durations_ns[-1] for result in results)
    return [(end - start) / 1e3 / (count * len(contenders))]
