"""A library with its settings, and the processes that run cases on it."""

import os
import subprocess
from pathlib import Path

from catalog import PEER_COSTS, Case
from whole import run_whole

UCX_TUNING = {
    "shm": {"UCX_MM_ERROR_HANDLING": "y", "UCX_RNDV_THRESH": "32k"},
    "tcp": {
        "UCX_RNDV_SCHEME": "put_zcopy",
        "UCX_TCP_TX_SEG_SIZE": "256k",
        "UCX_TCP_RX_SEG_SIZE": "256k",
        "UCX_RNDV_THRESH": "256k",
    },
}
# Spares UCX a fixed wait of 0.4 s in each process as it loads.
UCX_QUICK_LOAD = {"UCX_MEM_BISTRO_GRACE_DURATION": "0"}
OPEN_MPI = {"pml": "ucx", "spml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
RUNTIME_SETTINGS = {f"OMPI_MCA_{name}": value for name, value in OPEN_MPI.items()} | {
    "MPIR_CVAR_CH4_NETMOD": "ucx",
    "MPIR_CVAR_NOLOCAL": "1",
}
OB1 = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
ROOT = Path(__file__).resolve().parents[2]


def conda_env(name: str) -> Path:
    return Path(subprocess.check_output([ROOT / "contrib/conda-env", name], text=True).strip())


# UCX takes long over many peers, so one run gives it all their costs, for every round.
UCX_PEERS: dict[tuple[str, int], str] = {}


class CaseFailed(Exception):
    pass


class Contender:
    """Keeps a pair of processes asleep between cases, so that rivals can run close in time."""

    def __init__(self, name: str, programs: Path, prefix: Path, settings: dict[str, str]) -> None:
        self.name = name
        self.programs = programs
        self.lib = (prefix / "lib").resolve()
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("UCX_")}
        self.env = inherited | RUNTIME_SETTINGS | settings
        self.loading = self.env | {"LD_LIBRARY_PATH": str(self.lib)}
        self.pair: subprocess.Popen[str] | None = None

    def measure(self, case: Case, milliseconds: float) -> float:
        """The cost of one operation. With no time to spend, the case checks every byte instead."""
        if case.program == "whole":
            return run_whole(case.operation, self.launcher(case), self.env)
        if case.operation == "peers" and self.name != "Tern":
            key = (case.transport, case.size)
            reply = UCX_PEERS[key] = UCX_PEERS.get(key) or self.run_alone(case)
        else:
            reply = self.run_alone(case) if case.program == "cost" else self.ask(case, milliseconds)
        fields = reply.strip().split(maxsplit=2)
        if len(fields) != 3 or not fields[0][0].isdigit():
            self.stop()
            raise CaseFailed(f"{case.name} failed on {self.name}: {reply.strip() or 'no result'}")
        if Path(fields[2]).resolve().parent != self.lib:
            raise SystemExit(f"{self.name} ran on {fields[2]}, which is not in {self.lib}")
        figures = fields[0].split(",")
        return float(figures[PEER_COSTS.index(case.pattern) if case.operation == "peers" else 0])

    def run_alone(self, case: Case) -> str:
        command = [str(self.programs / "cost"), case.name]
        return subprocess.run(command, env=self.loading, stdout=subprocess.PIPE, text=True).stdout

    def launcher(self, case: Case) -> list[str]:
        if case.program == "ucp":
            return []
        if case.program == "mpich":
            start = [str(conda_env("mpich") / "bin/mpiexec"), "-n", "2"]
        elif case.program == "whole":
            start = "mpirun.openmpi -n 2 --allow-run-as-root --bind-to hwthread".split()
        else:
            tool = conda_env("openmpi") / "bin" / ("mpirun" if case.program == "mpi" else "oshrun")
            start = [str(tool), *"-n 2 --allow-run-as-root --bind-to none".split()]
        # A runtime's own library path wins over LD_LIBRARY_PATH, but not over a preload.
        preload = ":".join(str(self.lib / f"libuc{layer}.so.0") for layer in "ptsm")
        preload += f":{os.environ.get('LD_PRELOAD', '')}"
        return [*start, "env", f"LD_PRELOAD={preload}", f"UCX_TLS={case.transport},self"]

    def ask(self, case: Case, milliseconds: float) -> str:
        if self.pair is None:
            self.pair = subprocess.Popen(
                [*self.launcher(case), str(self.programs / case.program)],
                env=self.loading,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                text=True,
            )
        assert self.pair.stdin and self.pair.stdout
        print(case.name, milliseconds, file=self.pair.stdin, flush=True)
        return self.pair.stdout.readline()

    def stop(self) -> None:
        if self.pair is not None:
            try:
                self.pair.communicate(timeout=3)
            except subprocess.TimeoutExpired:
                self.pair.terminate()
                self.pair.wait()
            self.pair = None
