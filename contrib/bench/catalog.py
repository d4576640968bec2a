"""The cases, and the floor of each."""

from dataclasses import dataclass

K, M = 1 << 10, 1 << 20
SIZES = [8, 64, 256, K, 4 * K, 16 * K, 64 * K, 128 * K, 512 * K, M, 4 * M]
FEW_SIZES = [8, K, 64 * K, M]
MPI_SIZES = [8, 256, 4 * K, 16 * K, 128 * K, M]
ATOMICS = {"fadd": "lat", "cswap": "lat", "add": "bw"}
DEPTH = 100_000
LOCAL, RDMA = ("shm", "tcp"), ("rc_x", "dc_x")


@dataclass(frozen=True)
class Case:
    program: str
    transport: str
    operation: str
    pattern: str
    size: int = 0

    @property
    def name(self) -> str:
        size = f"/{self.size}" if self.size else ""
        return f"{self.transport}/{self.operation}/{self.pattern}{size}"

    @property
    def verb(self) -> str:
        """The operation, whatever its interface or memory."""
        return self.operation.removeprefix("shmem-").removesuffix("-user")

    def floors(self) -> list["Case"]:
        """Ways to do the same with no library. The fastest is the floor."""
        if self.program == "cost" or self.transport in RDMA:
            return []
        pattern = self.pattern
        if self.transport == "tcp":
            ways = ["socket"]
            if pattern == "lat" and self.verb in ("get", *ATOMICS):
                pattern = "trip"
        elif self.verb in ATOMICS:
            ways, pattern = ["atomic"], "bw"
        elif self.verb == "get" or (self.verb, pattern) == ("put", "bw"):
            ways = ["memcpy"]
        elif (pattern, self.size) == ("lat", 8):
            ways = ["line"]
        else:
            ways = ["ring"] if self.size < 16 * K else ["ring", "cma"]
        return [Case("ucp", self.transport, way, pattern, self.size) for way in ways]


def all_cases(sizes: list[int] | None, transports: tuple[str, ...] = LOCAL) -> list[Case]:
    """Every case, at its usual sizes unless others are given."""
    cases = []
    for transport in transports:
        for program, operations, usual in (
            ("ucp", ("tag", "am"), SIZES),
            ("ucp", ("stream", "put", "get", "put-user", "get-user"), FEW_SIZES),
        ):
            cases += [
                Case(program, transport, operation, pattern, size)
                for operation in operations
                for pattern in ("lat", "bw")
                for size in sizes or usual
            ]
        if not sizes or 8 in sizes:
            for verb, pattern in ATOMICS.items():
                cases.append(Case("ucp", transport, verb, pattern, 8))
                cases.append(Case("ucp", transport, f"{verb}-user", pattern, 8))
        for program, operation, pattern, usual in (
            ("mpi", "mpi", "lat", MPI_SIZES),
            ("mpi", "mpi", "bw", MPI_SIZES),
            ("shmem", "shmem-put", "lat", FEW_SIZES),
            ("shmem", "shmem-put", "bw", FEW_SIZES),
            ("shmem", "shmem-get", "lat", FEW_SIZES),
        ):
            cases += [Case(program, transport, operation, pattern, size) for size in sizes or usual]
        if not sizes or 8 in sizes:
            cases.append(Case("shmem", transport, "shmem-fadd", "lat", 8))
    if not sizes and transports == LOCAL:
        for queue in ("posted", "unexpected"):
            cases += [Case("cost", "self", queue, kind, DEPTH) for kind in ("exact", "wildcard")]
        cases.append(Case("cost", "all", "start", "message"))
        cases.append(Case("cost", "all", "idle", "memory"))
        cases += [Case("cost", transport, "idle", "progress") for transport in ("all", "tcp")]
    return cases
