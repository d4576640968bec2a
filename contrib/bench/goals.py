"""The goals, and how a run's results stand against them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations, groupby
from statistics import geometric_mean, median, quantiles

from catalog import COUNTS, K, M, Case
from report import Result

CAP = 4.0
Covers = Callable[[Case], bool]
# Gives figures with the places where they were found.
Measure = Callable[[list[Result]], Iterator[tuple[float, str]]]


def each(figure: Callable[[Result], float]) -> Measure:
    return lambda results: ((figure(result), result.case.name) for result in results)


def mean(results: list[Result]) -> Iterator[tuple[float, str]]:
    yield geometric_mean(min(CAP, r.speedup()) for r in results if not r.case.is_edge), ""


def mean_over_ob1(results: list[Result]) -> Iterator[tuple[float, str]]:
    yield geometric_mean(min(CAP, median(r.ratios(r.ob1))) for r in results), ""


def noise(results: list[Result]) -> float:
    """The ratio that UCX against itself stays above, one way or the other, in 19 cases of 20."""
    ratios = [median(a / b for a, b in zip(r.twin, r.peers["default"])) for r in results]
    lows = [min(ratio, 1 / ratio) for ratio in ratios]
    return quantiles(lows, n=20, method="inclusive")[0] if len(lows) > 1 else lows[0]


def curves(results: list[Result]) -> Iterator[list[Result]]:
    return (list(group) for _, group in groupby(results, key=lambda result: result.case.curve))


def steps(results: list[Result]) -> Iterator[tuple[float, str]]:
    """How much longer a message takes than a larger one. Each round's are compared, being close."""
    yield 1, ""
    for curve in curves(results):
        for small, large in combinations(curve, 2):
            yield median(large.ratios(small.tern)), f"{small.case.name} and {large.case.size}"


def growth(results: list[Result]) -> Iterator[tuple[float, str]]:
    yield 1, ""
    for curve in curves(results):
        yield curve[-1].cost() / max(curve[0].cost(), 1e-3), curve[-1].case.name


@dataclass
class Goal:
    title: str
    covers: Covers
    bound: float | Callable[[list[Result]], float]
    measure: Measure = each(Result.speedup)
    at_most: bool = False

    def cells(self, results: list[Result], known: list[Case]) -> list[str]:
        """Title, target, figure, its place and the verdict; or none if nothing was measured."""
        covered = [result for result in results if self.covers(result.case)]
        if all(result.case.is_edge for result in covered):
            return []
        bound = self.bound(covered) if callable(self.bound) else self.bound
        value, place = (max if self.at_most else min)(self.measure(covered))
        if missing := set(filter(self.covers, known)) - {result.case for result in covered}:
            place += f" ({len(missing)} cases not measured)"
        is_met = value <= bound if self.at_most else value >= bound
        target = f"{'≤' if self.at_most else '≥'} {round(bound, 2):g}"
        return [self.title, target, f"{value:.2f}", place, "met" if is_met else "short"]


def among(transport: str, names: str, pattern: str = "", low: int = 0, high: int = 4 * M) -> Covers:
    return lambda case: (
        case.transport == transport
        and case.operation.removesuffix("-user") in names.split()
        and pattern in ("", case.pattern)
        and low <= case.size <= high
    )


def ucp(transport: str, verbs: str = "") -> Covers:
    return lambda case: (
        case.is_ucp and case.transport == transport and (not verbs or case.verb in verbs.split())
    )


def is_transfer(case: Case) -> bool:
    return case.program not in ("cost", "whole")


MESSAGES = "tag am stream"
GOALS = [
    Goal("UCP on shm: mean", ucp("shm"), 2, mean),
    Goal("UCP on shm, all tag and AM cases: mean", ucp("shm", "tag sync am"), 2, mean),
    Goal("UCP on shm, plain tag and AM: mean", among("shm", "tag am"), 2, mean),
    Goal("UCP on TCP: mean", ucp("tcp"), 2, mean),
    Goal("Open MPI on shm: mean", among("shm", "mpi"), 1.6, mean),
    Goal("Open MPI on TCP: mean", among("tcp", "mpi"), 1.6, mean),
    Goal("Open MPI on shm, over its own `ob1`: mean", among("shm", "mpi"), 1, mean_over_ob1),
    Goal("MPICH: mean", lambda case: case.program == "mpich", 1, mean),
    Goal("OpenSHMEM: mean", lambda case: case.program == "shmem", 1, mean),
    Goal("UCT: mean", lambda case: case.verb == "uct", 1, mean),
    Goal("hpcc and NetPIPE: mean", lambda case: case.program == "whole", 1, mean),
    Goal("every case, against UCX's own noise", lambda case: True, noise),
    Goal("a message's time over a larger one's", is_transfer, 1.15, steps, True),
    Goal(
        "cost of a peer or an entry among 1,000, over that among 10",
        lambda case: case.program == "cost" and case.size in COUNTS,
        1.5,
        growth,
        True,
    ),
    Goal("shm tag, AM: rate up to 256 B", among("shm", "tag am", "bw", high=256), 3),
    Goal(
        "shm tag, AM: 8 B latency above the floor, share of UCX's",
        among("shm", "tag am", "lat", high=8),
        0.5,
        each(Result.overhead),
        True,
    ),
    Goal("shm tag, AM: 1 to 128 KiB", among("shm", "tag am", low=K, high=128 * K), 1.5),
    Goal("shm tag, AM: from 512 KiB", among("shm", "tag am", low=512 * K), 1.8),
    Goal(
        "TCP: latency up to 256 B, times a bare socket's",
        among("tcp", MESSAGES, "lat", high=256),
        1.1,
        each(lambda result: 1 / result.share_of_floor()),
        True,
    ),
    Goal("TCP: rate up to 256 B", among("tcp", MESSAGES, "bw", high=256), 10),
    Goal(
        "TCP: bandwidth from 512 KiB, share of a bare socket's",
        among("tcp", MESSAGES, "bw", low=512 * K),
        0.9,
        each(Result.share_of_floor),
    ),
    *(
        Goal(title, covers, bound, each(figure), True)
        for title, covers, bound, figure in [
            ("a match, at any depth, ns", among("self", "posted unexpected"), 1000, Result.cost),
            ("start to first message, ms", among("all", "start"), 3, lambda r: r.cost() / 1e6),
            ("idle worker, KiB", among("all", "idle", "memory"), 1024, lambda r: r.cost() / K),
            ("idle progress, ns", among("all", "idle", "progress"), 10, Result.cost),
            ("idle progress with a TCP endpoint, ns", among("tcp", "idle"), 50, Result.cost),
        ]
    ),
]
