"""The cases, and the floor of each."""

from collections.abc import Iterator
from dataclasses import dataclass

K, M = 1 << 10, 1 << 20
SIZES = [8, 64, 256, K, 4 * K, 16 * K, 64 * K, 128 * K, 512 * K, M, 4 * M]
FEW_SIZES = [8, K, 64 * K, M]
ODD_SIZES = [100, 3000, 50_000, 900_000]
MPI_SIZES = [8, 256, 4 * K, 16 * K, 128 * K, M]
ATOMICS = {"fadd": "lat", "cswap": "lat", "add": "bw"}
RATES = ("bw", "both", "to-one", "to-all")
COUNTS = [10, 100, 1000]
PEER_COSTS = ["start", "connect", "memory", "progress"]
DEPTH = 100_000
LOCAL, RDMA = ("shm", "tcp"), ("rc_x", "dc_x")
# The last size before each change of protocol. The next is measured too.
EDGES = {
    ("shm", "tag"): [4 * K, 32 * K, 48 * K - 1, 768 * K - 1],
    ("shm", "am"): [32 * K + 256, 48 * K - 1, 96 * K - 1, 128 * K - 1],
    ("tcp", "tag"): [32 * K, 2 * M - 1],
    ("tcp", "am"): [32 * K + 256, 256 * K - 1],
}

BOTH = "lat bw"
# Program, operations, patterns and sizes.
FAMILIES = [
    ("ucp", "tag am", BOTH, SIZES),
    ("ucp", "stream put get put-user get-user", BOTH, FEW_SIZES),
    ("ucp", "sync tag-nb tag-iov tag-generic", BOTH, ODD_SIZES),
    ("ucp", "tag+threads tag+errors tag+unaligned tag+touched", BOTH, ODD_SIZES),
    ("ucp", "tag-probed tag+sleeping flush flush-user", "lat", ODD_SIZES),
    ("ucp", "tag-unexpected tag+cold put-nbi", "bw", ODD_SIZES),
    ("ucp", "tag", "both to-one to-all", ODD_SIZES),
    ("ucp", "uct-am", BOTH, [8, 64, K, 8000]),
    ("mpi", "mpi", BOTH, MPI_SIZES),
    ("mpich", "mpich", BOTH, MPI_SIZES),
    ("shmem", "shmem-put", BOTH, FEW_SIZES),
    ("shmem", "shmem-get", "lat", FEW_SIZES),
]


@dataclass(frozen=True)
class Case:
    program: str
    transport: str
    operation: str
    pattern: str
    size: int = 0
    is_edge: bool = False  # It is there for its curve, and counts in no mean.

    @property
    def curve(self) -> str:
        return f"{self.transport}/{self.operation}/{self.pattern}"

    @property
    def name(self) -> str:
        return f"{self.curve}/{self.size}" if self.size else self.curve

    @property
    def verb(self) -> str:
        """The operation, whatever its interface, memory or variant."""
        return self.operation.removeprefix("shmem-").replace("+", "-").split("-")[0]

    @property
    def is_ucp(self) -> bool:
        return self.program == "ucp" and self.verb != "uct"

    def floors(self) -> list["Case"]:
        """Ways to do the same with no library. The fastest is the floor."""
        if self.program in ("cost", "whole") or self.transport in RDMA:
            return []
        pattern = "bw" if self.pattern in RATES else "lat"
        if self.transport == "tcp":
            ways = ["socket"]
            if pattern == "lat" and self.verb in ("get", "flush", *ATOMICS):
                pattern = "trip"
        elif self.verb in ATOMICS:
            ways, pattern = ["atomic"], "bw"
        elif self.verb in ("get", "flush") or (self.verb, pattern) == ("put", "bw"):
            ways = ["memcpy"]
        elif (pattern, self.size) == ("lat", 8):
            ways = ["line"]
        else:
            ways = ["ring"] if self.size < 16 * K else ["ring", "cma"]
        _, plus, variant = self.operation.partition("+")
        return [Case("ucp", self.transport, way + plus + variant, pattern, self.size) for way in ways]


def transfers(transport: str, sizes: list[int] | None) -> Iterator[Case]:
    for program, operations, patterns, usual in FAMILIES:
        for operation in operations.split():
            if operation == "uct-am" and (transport in RDMA or max(sizes or usual) > 8000):
                continue
            edges = EDGES.get((transport, operation), []) if usual is SIZES and not sizes else []
            extra = {edge + step for edge in edges for step in (0, 1)} - set(usual)
            for pattern in patterns.split():
                for size in sorted({*(sizes or usual), *extra}):
                    yield Case(program, transport, operation, pattern, size, size in extra)
    if not sizes or 8 in sizes:
        for verb, pattern in ATOMICS.items():
            yield Case("ucp", transport, verb, pattern, 8)
            yield Case("ucp", transport, f"{verb}-user", pattern, 8)
        yield Case("shmem", transport, "shmem-fadd", "lat", 8)


def costs() -> Iterator[Case]:
    for transport in LOCAL:
        yield Case("whole", transport, "hpcc", "time")
        yield Case("whole", transport, "netpipe", "time")
        for kind in PEER_COSTS:
            yield from (Case("cost", transport, "peers", kind, count) for count in COUNTS)
    for queue in ("posted", "unexpected"):
        for kind in ("exact", "wildcard"):
            yield from (Case("cost", "self", queue, kind, depth) for depth in (*COUNTS, DEPTH))
    yield Case("cost", "all", "start", "message")
    yield Case("cost", "all", "idle", "memory")
    yield from (Case("cost", transport, "idle", "progress") for transport in ("all", "tcp"))


def all_cases(sizes: list[int] | None, transports: tuple[str, ...] = LOCAL) -> list[Case]:
    """Every case, at its usual sizes unless others are given, with those of a program together."""
    cases = [case for transport in transports for case in transfers(transport, sizes)]
    if not sizes and transports == LOCAL:
        cases += costs()
    order = ["ucp", "mpi", "mpich", "shmem", "whole", "cost"]
    return sorted(cases, key=lambda case: order.index(case.program))
