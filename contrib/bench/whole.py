"""Debian's hpcc and NetPIPE. Each gives the geometric mean of the times that it reports, in ns."""

import subprocess
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

# One value a line: a problem of order 500 in blocks of 50 on a grid of 1 by 2, then hpcc's usual.
HPCC_INPUT = "- - HPL.out 8 1 500 1 50 0 1 1 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 - 0 0 0 0"
HPCC_RATES = "PTRANS_GBs MPIRandomAccess_GUPs MPIFFT_Gflops RandomlyOrderedRingBandwidth_GBytes"


def run_whole(name: str, launch: list[str], env: dict[str, str]) -> float:
    with TemporaryDirectory() as folder:
        work = Path(folder)
        (work / "hpccinf.txt").write_text("\n".join(HPCC_INPUT.split()) + "\n")
        command = ["hpcc"] if name == "hpcc" else "NPopenmpi -n 40 -p 0 -u 1048576".split()
        subprocess.run(
            launch + command, env=env, cwd=work, capture_output=True, check=True, timeout=120
        )
        if name != "hpcc":
            rows = [line.split() for line in (work / "np.out").read_text().splitlines()]
            return geometric_mean(8e9 * float(row[0]) / (float(row[1]) * 2**20) for row in rows)
        lines = (work / "hpccoutf.txt").read_text().splitlines()
        figures = dict(line.split("=", 1) for line in lines if "=" in line)
        if figures["Success"] != "1":
            raise subprocess.CalledProcessError(1, command)
        latency = 1e3 * float(figures["RandomlyOrderedRingLatency_usec"])
        return geometric_mean([latency, *(1 / float(figures[key]) for key in HPCC_RATES.split())])
