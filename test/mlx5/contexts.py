"""usage: contexts.py TERN_TRACE UCX_TRACE [TERN_TRACE UCX_TRACE...]

Compares the contexts that two libraries sent to the simulator's firmware for their RC or DC queues.
Fails on a difference that differences.txt does not list, and on one that it lists in vain.
"""

import sys
from collections import defaultdict
from pathlib import Path

# These name other objects, so only whether they are set can be compared.
NAMES = set(
    """pd uar_page cqn cqn_snd cqn_rcv srqn_rmpn_xrqn srqn_xrqn remote_qpn dbr_umem_id wq_umem_id
    c_eqn_or_apu_element""".split()
)
OFFSETS = {"dbr_addr"}
DCI, SHARED_RECEIVES = "0x5", "0x1"
PROBE_MTU = "0x1"  # of the target by which UCX learns whether a device has DC


def read(path: str) -> dict[str, set[str]]:
    """The values of each field, as in rc.init2rtr.qpc.mtu, over all objects of its kind."""
    objects: dict[str, list[tuple[str, dict[str, str]]]] = defaultdict(list)
    for line in Path(path).read_text().splitlines():
        if line.startswith("layout "):
            fields = dict(word.split("=") for word in line.split()[1:-2])
            number, step, name = (fields.pop(key) for key in ("number", "step", "name"))
            objects[number].append((f"{step}.{name}", fields))

    kinds = {}
    for number, contexts in objects.items():
        part, first = contexts[0]
        if part == "create.qpc" and first.get("st") == DCI:
            kind = "dci"
        elif part == "create.qpc" and first.get("rq_type") == SHARED_RECEIVES:
            kind = "rc"
        else:
            kind = "dct" if part.endswith("dctc") and first["mtu"] != PROBE_MTU else ""
        if kind == "dct" or (kind and any(part == "rtr2rts.qpc" for part, _ in contexts)):
            kinds[number] = kind
            for field, value in first.items():
                if field.startswith(("cqn", "srqn")):
                    kinds[value] = field[: field.index("n")]

    values = defaultdict(set)
    for number, kind in kinds.items():
        for part, fields in objects[number]:
            for field, value in fields.items():
                if field not in OFFSETS:
                    values[f"{kind}.{part}.{field}"].add("set" if field in NAMES else value)
    assert len(set(kinds.values())) >= 3, f"{path} lacks queues"
    return values


def main() -> int:
    lines = Path(__file__).with_name("differences.txt").read_text().splitlines()
    listed = {name for line in lines if line[:1].isalpha() for name in line.split()}
    differing = {}
    for ours, theirs in zip(sys.argv[1::2], sys.argv[2::2]):
        tern, ucx = read(ours), read(theirs)
        for name in tern.keys() | ucx.keys():
            if tern[name] != ucx[name]:
                differing[name] = f"{sorted(tern[name])} in {ours}, {sorted(ucx[name])} in {theirs}"
    for name in sorted(differing.keys() ^ listed):
        print(f"{name}: {differing.get(name, 'listed, but the same')}")
    return int(differing.keys() != listed)


sys.exit(main())
