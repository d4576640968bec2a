"""The table, and the targets that follow it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import geometric_mean, median

from catalog import K, M, Case

CAP = 4.0
HEADER = f"{'case':<32}{'Tern':>13}{'UCX':>13} {'':<8}{'ratio':>6} {'range':<13}{'floor':>12}"


@dataclass
class Result:
    """For each contender and floor, one cost from every round."""

    case: Case
    tern: list[float] = field(default_factory=list)
    peers: dict[str, list[float]] = field(default_factory=dict)
    floors: dict[str, list[float]] = field(default_factory=dict)

    def ratios(self, costs: list[float]) -> list[float]:
        return [cost / ours for cost, ours in zip(costs, self.tern)]

    def best(self, rivals: dict[str, list[float]]) -> str:
        return min(rivals, key=lambda name: median(self.ratios(rivals[name])))

    @property
    def ucx(self) -> list[float]:
        return self.peers[self.best(self.peers)]

    @property
    def floor(self) -> list[float]:
        return self.floors[self.best(self.floors)]

    def speedup(self) -> float:
        return median(self.ratios(self.ucx))

    def cost(self) -> float:
        return median(self.tern)

    def share_of_floor(self) -> float:
        return median(self.ratios(self.floor))

    def overhead(self) -> float:
        """Tern's time above the floor, as a share of UCX's."""
        rounds = zip(self.tern, self.ucx, self.floor)
        return median((ours - floor) / max(ucx - floor, 1e-3) for ours, ucx, floor in rounds)


def figure(case: Case, costs: list[float]) -> str:
    cost = median(costs)
    if case.pattern == "memory":
        return f"{cost / K:.0f} KiB "
    if case.pattern == "bw":
        return f"{1e3 / cost:.2f} M/s " if case.size < K else f"{case.size / cost:.2f} GB/s"
    scale, unit = (1, "ns") if cost < 1e3 else (1e3, "us") if cost < 1e6 else (1e6, "ms")
    return f"{cost / scale:.{1 if scale == 1 else 2}f} {unit}  "


def row(result: Result) -> str:
    case, ratios = result.case, result.ratios(result.ucx)
    spread = f"{min(ratios):.2f}-{max(ratios):.2f}" if max(ratios) < 100 else ""
    text = f"{case.name:<32}{figure(case, result.tern):>13}{figure(case, result.ucx):>13}"
    text += f" {result.best(result.peers):<7}{result.speedup():>7.{2 if spread else 0}f} {spread:<12}"
    if result.floors:
        text += f"{figure(case, result.floor):>13} {result.best(result.floors)}"
    return text.rstrip()


@dataclass
class Target:
    title: str
    covers: Callable[[Case], bool]
    bound: float
    # With no measure, the bound is on the geometric mean of the capped ratios.
    measure: Callable[[Result], float] | None = Result.speedup
    at_most: bool = False

    def line(self, results: list[Result], known: list[Case]) -> str | None:
        covered = [result for result in results if self.covers(result.case)]
        if not covered:
            return None
        if self.measure is None:
            value, note = geometric_mean(min(CAP, each.speedup()) for each in covered), ""
        else:
            worst = (max if self.at_most else min)(covered, key=self.measure)
            value, note = self.measure(worst), f" at {worst.case.name}"
        missing = set(filter(self.covers, known)) - {result.case for result in covered}
        if missing:
            note += f" ({len(missing)} cases not measured)"
        met = value <= self.bound if self.at_most else value >= self.bound
        goal = f"{'<=' if self.at_most else '>='} {self.bound:.10g}"
        return f"{'met' if met else 'short':<6}{self.title + ' ' + goal:<72}{value:.2f}{note}"


def among(
    transport: str, operations: str, pattern: str = "", low: int = 0, high: int = 4 * M
) -> Callable[[Case], bool]:
    return lambda case: (
        transport in ("", case.transport)
        and case.operation.removesuffix("-user") in operations.split()
        and pattern in ("", case.pattern)
        and low <= case.size <= high
    )


def overall(title: str, covers: Callable[[Case], bool], mean: float) -> list[Target]:
    return [
        Target(f"{title}: geometric mean", covers, mean, None),
        Target(f"{title}: all", covers, 1),
    ]


OTHERS = "stream put get fadd cswap add"
MESSAGES = "tag am stream"
TARGETS = [
    Target("shm tag, AM: rate up to 256 B", among("shm", "tag am", "bw", high=256), 3),
    Target(
        "shm tag, AM: 8 B latency above the floor, share of UCX's",
        among("shm", "tag am", "lat", high=8),
        0.5,
        Result.overhead,
        True,
    ),
    Target("shm tag, AM: 1 to 128 KiB", among("shm", "tag am", low=K, high=128 * K), 1.5),
    Target("shm tag, AM: from 512 KiB", among("shm", "tag am", low=512 * K), 1.8),
    *overall("shm tag, AM", among("shm", "tag am"), 2),
    *overall("shm stream, RMA, atomics", among("shm", OTHERS), 2),
    Target(
        "TCP: latency up to 256 B, times a bare socket's",
        among("tcp", MESSAGES, "lat", high=256),
        1.1,
        lambda result: 1 / result.share_of_floor(),
        True,
    ),
    Target("TCP: rate up to 256 B", among("tcp", MESSAGES, "bw", high=256), 10),
    Target(
        "TCP: bandwidth from 512 KiB, share of a bare socket's",
        among("tcp", MESSAGES, "bw", low=512 * K),
        0.9,
        Result.share_of_floor,
    ),
    *overall("TCP", among("tcp", f"tag am {OTHERS}"), 2),
    Target("MPI and OpenSHMEM: all", lambda case: case.program in ("mpi", "shmem"), 1),
    Target("MPI on shm: geometric mean", among("shm", "mpi"), 1.6, None),
    Target("MPI on TCP: geometric mean", among("tcp", "mpi"), 1.6, None),
    Target("match behind 100,000, ns", among("self", "posted unexpected"), 1000, Result.cost, True),
    Target("start to first message, ms", among("all", "start"), 3, lambda r: r.cost() / 1e6, True),
    Target("idle worker, KiB", among("all", "idle", "memory"), 1024, lambda r: r.cost() / K, True),
    Target("idle progress, ns", among("all", "idle", "progress"), 10, Result.cost, True),
    Target("idle progress with a TCP endpoint, ns", among("tcp", "idle"), 50, Result.cost, True),
]
