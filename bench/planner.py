"""Plans each problem in a folder, and then some very large ones, and reports arenas and times.

A problem is a CSV file with the columns `lower`, `upper` and `size`, as MiniMalloc has them: one buffer a row, live
from `lower` up to but excluding `upper`.
"""

import argparse
import csv
import io
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

import nbgraph as ng
from bench.table import markdown

Problem = list[tuple[int, ...]]

COLUMNS = "lower", "upper", "size"
LIVES: dict[str, Callable[[random.Random, int], int]] = {
    "short lives": lambda generator, count: generator.randint(1, 9),
    "a tenth live long": lambda generator, count: generator.randint(1, count if generator.random() < 0.1 else 9),
    "all live long": lambda generator, count: generator.randint(1, count),
}


def read(path: Path) -> Problem:
    text = path.read_text(encoding="utf-8-sig")
    reader = csv.reader(
        io.StringIO(text), delimiter=max(",;\t", key=text.lstrip().partition("\n")[0].count), strict=True
    )
    rows = ([cell.strip().lower() for cell in row] for row in reader if "".join(row).strip())
    header, problem = next(rows, []), Problem()
    if any(header.count(title) != 1 for title in COLUMNS):
        raise ValueError(f"the first row must name {', '.join(COLUMNS)}, once each: got {header}")
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"line {reader.line_num} has {len(row)} cells, and the header has {len(header)}")
        cells = [row[header.index(title)] for title in COLUMNS]
        try:
            buffer = tuple(int(cell.removesuffix(".0")) for cell in cells)
        except ValueError:
            raise ValueError(f"line {reader.line_num} must give plain integers: got {cells}") from None
        if {"total", "sum"} & set(row) and buffer[2] == sum(size for _, _, size in problem):
            raise ValueError(f"line {reader.line_num} looks like a row of totals: remove it, or rename the buffer")
        problem.append(buffer)
    return problem


def drawn(count: int, life: Callable[[random.Random, int], int]) -> Problem:
    """One buffer is born at each step."""
    generator = random.Random(0)
    return [(step, step + life(generator, count), 64 * generator.randint(1, 1_000)) for step in range(count)]


def measure(problem: Problem, search_seconds: float) -> tuple[float, float]:
    """The arena over its lower bound, and the milliseconds of CPU time that it took to plan and check."""
    start = time.process_time()
    plan = ng.memory.plan(problem, alignment=1, search_seconds=search_seconds)
    milliseconds = 1e3 * (time.process_time() - start)
    if not plan.lower_bound_bytes:
        raise ValueError("no buffer takes any memory")
    return plan.arena_bytes / plan.lower_bound_bytes, milliseconds


def row(name: str, count: str, figures: list[tuple[float, float]]) -> list[str]:
    return [
        name,
        count,
        *(cell for ratio, milliseconds in figures for cell in (f"{ratio:.3f}", f"{milliseconds:,.0f}")),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", type=Path, help="a folder of CSV files, or one file")
    parser.add_argument("--search-seconds", type=float, default=10, help="for each problem; 0 for the default alone")
    parser.add_argument("--buffers", type=int, default=10_000, help="in each large problem; 0 for none")
    arguments = parser.parse_args()
    paths = [arguments.problems] if arguments.problems.is_file() else sorted(arguments.problems.glob("*.[cC][sS][vV]"))
    if not paths:
        parser.error(f"there is no CSV file in {arguments.problems}")

    titles = ["problem", "buffers", "default", "ms"]
    problems, figures = {}, {}
    for path in paths:  # all are read before the first long search
        try:
            problems[path] = read(path)
            figures[path] = [measure(problems[path], 0)]
        except (OSError, ValueError, csv.Error) as error:
            parser.error(f"{path}: {error}")
    if arguments.search_seconds:
        for path in paths:
            figures[path].append(measure(problems[path], arguments.search_seconds))
    means = [tuple(map(geometric_mean, zip(*column, strict=True))) for column in zip(*figures.values(), strict=True)]
    rows = [row(path.stem, f"{len(problems[path]):,}", figures[path]) for path in paths]
    searched = ["searched", "ms"] if arguments.search_seconds else []
    print("Arena over lower bound, and milliseconds of CPU time.\n")
    print(markdown(titles + searched, [*rows, row("geometric mean", "", means)]))

    if (count := arguments.buffers) > 0:
        rows = [row(name, f"{count:,}", [measure(drawn(count, life), 0)]) for name, life in LIVES.items()]
        print("", markdown(titles, rows), sep="\n")


if __name__ == "__main__":
    main()
