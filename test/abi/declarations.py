"""What a set of headers declares, according to clang."""

import json
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Node = dict[str, Any]


@dataclass(frozen=True)
class Declaration:
    kind: str  # type, field, enumerator, function, inline, variable or macro
    header: str
    name: str  # of a field, its path within the owner
    type: str = ""  # empty if it cannot be spelt; of a macro, its parameters
    owner: str = ""

    @property
    def key(self) -> str:
        return f"{self.owner}.{self.name}" if self.owner else self.name


def includes(headers: list[str]) -> str:
    return "".join(f"#include <{header}>\n" for header in headers)


def clang(root: Path, source: str, *options: str) -> "subprocess.CompletedProcess[str]":
    command = ["clang", "-std=gnu11", "-D_GNU_SOURCE", f"-I{root}", "-xc", "-", *options]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=False)


def _output(root: Path, headers: list[str], *options: str) -> str:
    result = clang(root, includes(headers), *options)
    if result.returncode != 0:
        raise SystemExit(f"the headers in {root} do not compile together:\n{result.stderr}")
    return result.stdout


def _syntax_tree(root: Path, headers: list[str]) -> list[Node]:
    """Clang names a file only where it changes; this gives every location its file."""
    current = ""

    def fill_in_file(node: Node) -> Node:
        nonlocal current
        if "offset" in node:
            current = node.setdefault("file", current)
        return node

    text = _output(root, headers, "-fsyntax-only", "-Xclang", "-ast-dump=json")
    return list(json.loads(text, object_hook=fill_in_file)["inner"])


def _children(node: Node, *kinds: str) -> list[Node]:
    return [child for child in node.get("inner", []) if child.get("kind") in kinds]


def _is_unnamed(type_name: str) -> bool:
    return "(unnamed" in type_name or "(anonymous" in type_name


def _fields(record: Node, path: str = "") -> Iterator[tuple[str, str]]:
    """Paths and types, with those of the structs and unions that are defined in place."""
    nested: Node = {}
    for child in _children(record, "RecordDecl", "FieldDecl"):
        if child["kind"] == "RecordDecl":
            nested = child
            continue
        name, type_name = child.get("name"), child["type"]["qualType"]
        if name:
            yield path + name, "" if _is_unnamed(type_name) else type_name
        if _is_unnamed(type_name) and "*" not in type_name:
            step = f"{name}{'[0]' * type_name.count('[')}." if name else ""
            yield from _fields(nested, path + step)


def _record(header: str, owner: str, record: Node) -> Iterator[Declaration]:
    yield Declaration("type", header, owner)
    for path, type_name in _fields(record):
        yield Declaration("field", header, path, type_name, owner)


def _typedef(header: str, node: Node, previous: Node) -> Iterator[Declaration]:
    owned = [child.get("ownedTagDecl", {}) for child in _children(node, "ElaboratedType")]
    if owned and owned[0].get("id") == previous.get("id") and not previous.get("name"):
        yield from _record(header, node["name"], previous)
    else:
        yield Declaration("type", header, node["name"], node["type"]["qualType"])


def _declared(header: str, node: Node, previous: Node) -> Iterator[Declaration]:
    kind, name = node["kind"], node.get("name")
    if kind == "RecordDecl" and name and node.get("completeDefinition"):
        yield from _record(header, f"{node['tagUsed']} {name}", node)
    elif kind == "EnumDecl":
        if name:
            yield Declaration("type", header, f"enum {name}")
        for child in _children(node, "EnumConstantDecl"):
            yield Declaration("enumerator", header, child["name"])
    elif kind == "TypedefDecl":
        yield from _typedef(header, node, previous)
    elif kind in ("FunctionDecl", "VarDecl") and name and not node.get("isImplicit"):
        external = "function" if kind == "FunctionDecl" else "variable"
        linkage = "inline" if node.get("storageClass") == "static" else external
        yield Declaration(linkage, header, name, node["type"]["qualType"])


def _macros(root: Path, headers: list[str]) -> Iterator[Declaration]:
    """Leaves out those with no body, which are include guards."""
    file = Path()
    for line in _output(root, headers, "-E", "-dD").splitlines():
        if marker := re.match(r'# \d+ "(.*)"', line):
            file = Path(marker[1])
        elif (macro := re.match(r"#define (\w+)(\(.*?\))? \S", line)) and root in file.parents:
            yield Declaration("macro", str(file.relative_to(root)), macro[1], macro[2] or "")


def read(root: Path, headers: list[str]) -> dict[str, Declaration]:
    """Everything that the headers, and those that they include from root, declare."""
    found = list(_macros(root, headers))
    previous: Node = {}
    for node in _syntax_tree(root, headers):
        file = Path(node["loc"].get("expansionLoc", node["loc"]).get("file", ""))
        if root in file.parents:
            found += _declared(str(file.relative_to(root)), node, previous)
        previous = node
    return {declaration.key: declaration for declaration in found}
