"""Runs each case on Tern, on UCX and with no library, and prints them side by side."""

import argparse
import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

from catalog import LOCAL, RDMA, K, M, Case, all_cases
from contender import OB1, ROOT, UCX_QUICK_LOAD, UCX_TUNING, CaseFailed, Contender, conda_env
from goals import GOALS
from page import write_page
from report import HEADER, Result, row

BUILD = ROOT / "build" / "bench"


def size_list(text: str) -> list[int]:
    sizes = []
    for item in text.split(","):
        match = re.fullmatch(r"\s*(\d+)\s*([km]?)(?:i?b)?\s*", item.lower())
        size = int(match[1]) * {"": 1, "k": K, "m": M}[match[2]] if match else 0
        if not 8 <= size <= 4 * M:
            raise argparse.ArgumentTypeError(f"{item!r} is not a size from 8 to 4M")
        sizes.append(size)
    return sizes


def positive(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= 10_000:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to 10000")
    return int(text)


def expression(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"{text!r}: {error}") from error


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="contrib/bench/run", description=__doc__)
    add = parser.add_argument
    add("--prefix", type=Path, help="an installed Tern (default: build this tree)")
    add("--only", type=expression, default="", metavar="REGEX", help="as in 'shm/tag/lat/8$'")
    add("--sizes", type=size_list, help="sizes in place of the usual ones, as in 8,3000,64k")
    add("--rounds", type=positive, default=5, help="paired runs of each case (default: 5)")
    add("--time", type=positive, default=15, metavar="MS", help="length of a run (default: 15)")
    add("--device", metavar="PORT", help="measure RC and DC on a port, such as mlx5_0:1")
    add("--write", action="store_true", help="put a whole run in docs/performance.md")
    add("--list", action="store_true", help="print the names of the cases")
    # Set when the driver runs itself again, in a network namespace, with everything built.
    add("--ucx", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def build(prefix: Path | None, cases: list[Case]) -> str:
    """Returns the prefix of UCX."""
    ucx = str(conda_env("ucx"))
    goals = sorted({"ucp"} | {case.program for case in cases} - {"whole"})
    if "mpi" in goals or "shmem" in goals:
        goals.append(f"OPENMPI={conda_env('openmpi')}")
    if "mpich" in goals:
        goals.append(f"MPICH={conda_env('mpich')}")
    goals += [] if prefix else ["tern"]
    BUILD.mkdir(parents=True, exist_ok=True)
    make = ["make", "-s", "-C", str(BUILD), "-f", str(ROOT / "contrib/bench/programs.mk")]
    subprocess.run([*make, f"UCX={ucx}", *goals], stdout=sys.stderr, check=True)
    return ucx


def isolate(ucx: str) -> None:
    unshare = ["unshare", "--net"] + (["--map-root-user"] if os.geteuid() else [])
    shell = ["sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    os.execvp("unshare", [*unshare, *shell, sys.executable, "-B", *sys.argv, "--ucx", ucx])


def run_round(result: Result, rivals: dict[str, Contender], time: int) -> None:
    case, first = result.case, not result.tern
    peers = [name for name in ("default", "tuned") if name in rivals]
    turns = [(rivals[name], case, result.peers.setdefault(name, [])) for name in peers]
    turns.insert(1, (rivals["Tern"], case, result.tern))
    others = {"twin": result.twin, "ob1": result.ob1}
    turns += [(rivals[name], case, costs) for name, costs in others.items() if name in rivals]
    for way in case.floors():
        turns.append((rivals["no library"], way, result.floors.setdefault(way.verb, [])))
    for contender, what, _ in turns if first and case.program not in ("cost", "whole") else []:
        contender.measure(what, 0)
    for contender, what, costs in turns[:: -1 if len(result.tern) % 2 else 1]:
        costs.append(contender.measure(what, time))


def make_rivals(case: Case, options: argparse.Namespace) -> dict[str, Contender]:
    port = {"UCX_NET_DEVICES": options.device} if options.device else {}
    on_ucx: dict[str, dict[str, str]] = {"default": port, "twin": port, "no library": {}}
    if case.transport in UCX_TUNING:
        on_ucx["tuned"] = UCX_TUNING[case.transport]
    if (case.program, case.transport) == ("mpi", "shm"):
        on_ucx["ob1"] = OB1
    return {"Tern": Contender("Tern", BUILD, options.prefix or BUILD / "prefix", port)} | {
        name: Contender(name, BUILD, options.ucx, UCX_QUICK_LOAD | settings)
        for name, settings in on_ucx.items()
    }


def run_group(cases: list[Case], options: argparse.Namespace) -> list[Result]:
    """Runs cases of one program and transport, and leaves out those that fail."""
    rivals = make_rivals(cases[0], options)
    results = [Result(case) for case in cases]
    try:
        # A case's rounds are spread out, because the distance between the cores may drift.
        for _ in range(options.rounds):
            for result in list(results):
                try:
                    run_round(result, rivals, options.time)
                except CaseFailed as failure:
                    print(failure, flush=True)
                    results.remove(result)
    finally:
        for contender in rivals.values():
            contender.stop()
    return results


def main() -> int:
    options = parse_arguments()
    known = all_cases(options.sizes, RDMA if options.device else LOCAL)
    cases = [case for case in known if options.only.search(case.name)]
    if not cases:
        sys.exit(f"no case matches {options.only.pattern!r}; --list shows them")
    if options.write and cases != all_cases(None):
        sys.exit("--write needs every case; leave out --only, --sizes and --device")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return 0
    if options.prefix and not (options.prefix / "lib/libucp.so.0").exists():
        sys.exit(f"{options.prefix} has no lib/libucp.so.0; give the prefix of an installed Tern")
    if options.device:  # RoCE needs this namespace's network interface.
        options.ucx = Path(build(options.prefix, cases))
    elif not options.ucx:
        isolate(build(options.prefix, cases))
    print(HEADER, flush=True)
    results: list[Result] = []
    for _, group in groupby(cases, key=lambda case: (case.program, case.transport)):
        for result in run_group(list(group), options):
            print(row(result), flush=True)
            results.append(result)
    goals = [cells for goal in GOALS if (cells := goal.cells(results, all_cases(None)))]
    print()
    for title, target, value, place, verdict in goals:
        print(f"{verdict:<6}{title + ' ' + target:<72}{value} {place}")
    if options.write and len(results) == len(cases):
        write_page(ROOT / "docs/performance.md", results, goals)
    return 0 if len(results) == len(cases) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BrokenPipeError, KeyboardInterrupt):
        sys.exit(1)
    except subprocess.CalledProcessError as failed:
        sys.exit(f"{failed.cmd[0]} failed; its messages are above")
