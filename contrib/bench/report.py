"""What was measured of a case, and its line in the table."""

from dataclasses import dataclass, field
from statistics import median

from catalog import RATES, K, Case

HEADER = f"{'case':<36}{'Tern':>13}{'UCX':>13} {'':<8}{'ratio':>6} {'range':<13}{'floor':>12}"


@dataclass
class Result:
    """For each contender and floor, one cost from every round."""

    case: Case
    tern: list[float] = field(default_factory=list)
    peers: dict[str, list[float]] = field(default_factory=dict)
    floors: dict[str, list[float]] = field(default_factory=dict)
    twin: list[float] = field(default_factory=list)  # UCX's defaults again, to show the noise
    ob1: list[float] = field(default_factory=list)  # Open MPI's own shared memory

    def ratios(self, costs: list[float]) -> list[float]:
        return [cost / ours for cost, ours in zip(costs, self.tern)]

    def best(self, rivals: dict[str, list[float]]) -> str:
        return min(rivals, key=lambda name: median(self.ratios(rivals[name])))

    @property
    def ucx(self) -> list[float]:
        return self.peers[self.best(self.peers)]

    @property
    def floor(self) -> list[float]:
        return self.floors[self.best(self.floors)] if self.floors else []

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
        return f"{cost / K:.1f} KiB "
    if case.pattern in RATES:
        return f"{1e3 / cost:.2f} M/s " if case.size < K else f"{case.size / cost:.2f} GB/s"
    scale, unit = (1, "ns") if cost < 1e3 else (1e3, "us") if cost < 1e6 else (1e6, "ms")
    return f"{cost / scale:.{1 if scale == 1 else 2}f} {unit}  "


def row(result: Result) -> str:
    case, ratios = result.case, result.ratios(result.ucx)
    spread = f"{min(ratios):.2f}-{max(ratios):.2f}" if max(ratios) < 100 else ""
    text = f"{case.name:<36}{figure(case, result.tern):>13}{figure(case, result.ucx):>13}"
    text += f" {result.best(result.peers):<7}{result.speedup():>7.{2 if spread else 0}f} {spread:<12}"
    if result.floors:
        text += f"{figure(case, result.floor):>13} {result.best(result.floors)}"
    if result.ob1:
        text += f"  {median(result.ratios(result.ob1)):.2f} of ob1"
    return text.rstrip()
