"""Writes the measured parts of docs/performance.md, and draws its plots."""

import re
from itertools import groupby
from math import log2
from pathlib import Path

from catalog import K, M, RATES
from report import Result, figure

WIDTH, HEIGHT, MARGIN = 380, 240, 48
COLOURS = {"Tern": "#0b62d6", "UCX": "#d9480f", "no library": "#888888"}


def size_text(size: int) -> str:
    return f"{size // M}M" if size % M == 0 else f"{size // K}K" if size % K == 0 else str(size)


def panel(results: list[Result], left: int, top: int) -> str:
    """One curve, with both axes logarithmic."""
    case = results[0].case
    is_rate = case.pattern in RATES
    series = {
        name: [
            (log2(r.case.size), log2(r.case.size / cost if is_rate else cost / 1e3))
            for r in results
            for cost in [r.cost() * ratio(r)]
        ]
        for name, ratio in zip(COLOURS, (lambda _: 1.0, Result.speedup, Result.share_of_floor))
    }
    xs = [x for points in series.values() for x, _ in points]
    ys = [y for points in series.values() for _, y in points]

    def x_at(x: float) -> int:
        return round(left + MARGIN + (x - min(xs)) / (max(xs) - min(xs)) * (WIDTH - MARGIN - 16))

    def y_at(y: float) -> int:
        return round(top + HEIGHT - 28 - (y - min(ys)) / (max(ys) - min(ys)) * (HEIGHT - 56))

    title = f"{case.curve}, {'GB/s' if is_rate else 'µs'}"
    parts = [f'<text x="{left + MARGIN}" y="{top + 16}" font-weight="bold">{title}</text>']
    for value in (10.0**power for power in range(-3, 5)):
        if min(ys) <= log2(value) <= max(ys):
            y = y_at(log2(value))
            parts.append(f'<path d="M{x_at(min(xs))} {y}H{x_at(max(xs))}" stroke="#ddd"/>')
            parts.append(f'<text x="{left + 8}" y="{y + 4}">{value:g}</text>')
    for size in (8, 64, K, 16 * K, 256 * K, 4 * M):
        place = f'x="{x_at(log2(size))}" y="{top + HEIGHT - 10}"'
        parts.append(f'<text {place} text-anchor="middle">{size_text(size)}</text>')
    for name, points in series.items():
        path = "L".join(f"{x_at(x)} {y_at(y)}" for x, y in points)
        parts.append(f'<path d="M{path}" fill="none" stroke="{COLOURS[name]}" stroke-width="2"/>')
    return "\n".join(parts)


def plot(results: list[Result]) -> str:
    curves = [list(group) for _, group in groupby(results, key=lambda result: result.case.curve)]
    height = 24 + (len(curves) + 1) // 2 * HEIGHT
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{2 * WIDTH}" height="{height}" '
        'font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>'
    ]
    for i, (name, colour) in enumerate(COLOURS.items()):
        parts.append(f'<text x="{MARGIN + 60 * i}" y="16" fill="{colour}">{name}</text>')
    parts += [panel(curve, i % 2 * WIDTH, 24 + i // 2 * HEIGHT) for i, curve in enumerate(curves)]
    return "\n".join([*parts, "</svg>\n"])


def table(results: list[Result]) -> list[str]:
    lines = ["| case | Tern | UCX | ratio | floor | `ob1` |", "|---|--:|--:|--:|--:|--:|"]
    for result in results:
        case = result.case
        cells = [figure(case, costs).strip() for costs in (result.tern, result.ucx)]
        cells.append(f"{result.speedup():.2f}")
        cells += [figure(case, costs).strip() if costs else "" for costs in (result.floor, result.ob1)]
        lines.append(f"| `{case.name}` | {' | '.join(cells)} |")
    return lines


def write_page(page: Path, results: list[Result], goals: list[list[str]]) -> None:
    heading = ["| goal | target | measured | at | |", "|---|---|--:|---|---|"]
    parts = {"goals": heading + [f"| {' | '.join(cells)} |" for cells in goals], "cases": table(results)}
    text = page.read_text()
    for name, lines in parts.items():
        start, end = f"<!-- {name}, as contrib/bench/run writes them -->", f"<!-- end of {name} -->"
        text = re.sub(f"(?s){start}.*{end}", "\n".join([start, "", *lines, "", end]), text)
    page.write_text(text)
    for transport in ("shm", "tcp"):
        pattern = f"{transport}/(tag|am|mpi)/(lat|bw)"
        chosen = [result for result in results if re.fullmatch(pattern, result.case.curve)]
        page.with_name(f"performance-{transport}.svg").write_text(plot(chosen))
