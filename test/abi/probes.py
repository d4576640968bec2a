"""A program that prints what the compiler makes of each declaration."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from declarations import Declaration, clang, includes

PRELUDE = r"""
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#define NUMBER(...) { static const long double v = (__VA_ARGS__); printf("%.21Lg\n", v); }
#define TEXT(...) { static const char v[] = "" __VA_ARGS__; puts(v); }
int main(void) {
"""


def _same_type(expression: str, type_name: str) -> str:
    return f"NUMBER(__builtin_types_compatible_p(__typeof__({expression}), {type_name}))"


def _macro_probes(macro: Declaration) -> Iterator[str]:
    """Guesses: only those that compile against UCX's headers count."""
    use = macro.name
    if macro.type:
        count = len(re.findall(r"\w+", macro.type))
        use += f"({', '.join(str(3 + 2 * index) for index in range(count))})"
    yield f"TEXT({use})"
    yield f"NUMBER({use})"
    yield f"NUMBER((intptr_t)({use}))"
    yield f"NUMBER(sizeof({use}) + 0 * (intptr_t)({use}))"


def statements(item: Declaration) -> Iterator[str]:
    """Each prints one line. Some do not compile, as when an opaque type has no size."""
    subject = f"(({item.owner} *)0)->{item.name}" if item.owner else item.name
    if item.kind == "macro":
        yield from _macro_probes(item)
        return
    if item.kind == "enumerator":
        yield f"NUMBER({subject})"
    if item.kind == "field":
        yield f"NUMBER(offsetof({item.owner}, {item.name}))"
    if item.kind in ("field", "type"):
        yield f"NUMBER(sizeof({subject}))"
    if item.kind == "type":
        yield f"NUMBER(_Alignof({subject}))"
    if item.type:
        yield _same_type(subject, item.type)


def _source(headers: list[str], probes: list[str]) -> str:
    return includes(headers) + PRELUDE + '#line 1 "probe"\n' + "\n".join(probes) + "\n}\n"


def evaluate(root: Path, headers: list[str], probes: list[str], program: Path) -> dict[str, str]:
    """What each probe prints when built against the headers in root, if it compiles there."""
    options = ["-w", "-ferror-limit=0", "-fno-caret-diagnostics", "-fno-spell-checking"]
    for _ in range(5):
        result = clang(root, _source(headers, probes), *options, "-o", str(program))
        if result.returncode == 0:
            output = subprocess.check_output([program], text=True, timeout=10)
            return dict(zip(probes, output.splitlines(), strict=True))
        bad = {int(line) for line in re.findall(r"^probe:(\d+):\d+: error", result.stderr, re.M)}
        probes = [probe for line, probe in enumerate(probes, 1) if line not in bad]
    raise SystemExit(f"the probes do not compile against {root}:\n{result.stderr}")
