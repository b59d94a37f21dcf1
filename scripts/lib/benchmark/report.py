"""Results as a Markdown table, aligned so that it reads well in a terminal too, and as a chart."""

import html
from dataclasses import dataclass

from benchmark.measure import Result
from benchmark.workloads import Figure, Workload


@dataclass
class Row:
    """A result is None if that broker was not run, or failed."""

    workload: Workload
    warren: Result | None = None
    rabbitmq: Result | None = None

    def ratio(self) -> float | None:
        """How many times better Warren is."""
        if not (self.warren and self.rabbitmq and self.warren.figure and self.rabbitmq.figure):
            return None
        ratio = self.warren.figure / self.rabbitmq.figure
        return ratio if self.workload.figure is Figure.RATE else 1 / ratio


def number(value: float | None) -> str:
    if not value:
        return "-"
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:.3g}"


def figure_of(workload: Workload, result: Result | None) -> str:
    if result is None:
        return "-"
    unit = {Figure.RATE: "", Figure.CPU: "%"}.get(workload.figure, " ms")
    return (number(result.figure) if result.figure else "0") + unit


def costs(result: Result | None) -> list[str]:
    return [number(result.cpu_us), number(result.resident_mib)] if result else ["-", "-"]


def markdown(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = [[line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
              for line in (lines[0], rule, *lines[1:])]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in padded)


def comparison(rows: list[Row]) -> str:
    lines = [["messages a second", "RabbitMQ", "Warren", "times", "target", "CPU µs a message",
              "MiB a node"]]
    for row in rows:
        ratio, target = row.ratio(), row.workload.target or 0
        lines.append([
            row.workload.title, figure_of(row.workload, row.rabbitmq),
            figure_of(row.workload, row.warren), number(ratio),
            ("missed " if ratio is not None and ratio < target else "") + number(target),
            *(" / ".join(pair) for pair in zip(costs(row.rabbitmq), costs(row.warren))),
        ])
    return markdown(lines) + "\nCPU is of all three nodes. Pairs are RabbitMQ / Warren.\n"


def wide(rows: list[Row]) -> str:
    lines = [["workload", "Warren", "unit", "at most", "CPU µs a message", "MiB a node"]]
    for row in rows:
        workload, result = row.workload, row.warren
        missed = result and workload.target and result.figure > workload.target
        lines.append([workload.title, figure_of(workload, result).rstrip(" ms%"),
                      workload.figure.value,
                      ("missed " if missed else "") + number(workload.target), *costs(result)])
    return markdown(lines)


def chart(rows: list[Row]) -> str:
    """Two bars for each rate. Each pair has its own scale, as the rates differ a thousandfold."""
    shapes, top = [], 44
    for row in rows:
        if not (row.warren and row.rabbitmq and row.workload.figure is Figure.RATE):
            continue
        shapes.append(f'<text x="16" y="{top + 12}" font-weight="600">'
                      f'{html.escape(row.workload.title)}</text>')
        longest = max(row.warren.figure, row.rabbitmq.figure)
        for name, result, colour, y in (("Warren", row.warren, "#0f766e", top + 19),
                                        ("RabbitMQ", row.rabbitmq, "#a8a29e", top + 35)):
            width = max(1, round(500 * result.figure / longest))
            times = f" ({number(row.ratio())} times)" if result is row.warren else ""
            label = number(result.figure) + times
            shapes.append(f'<text x="16" y="{y + 11}">{name}</text>'
                          f'<rect x="90" y="{y}" width="{width}" height="13" fill="{colour}"/>'
                          f'<text x="{96 + width}" y="{y + 11}">{label}</text>')
        top += 60
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {top + 4}" width="760" '
        'font-family="system-ui, sans-serif" font-size="12" fill="#1c1917" role="img">',
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        '<text x="16" y="26" font-size="15" font-weight="600">Messages a second through three '
        'nodes, each workload to its own scale</text>',
        *shapes, "</svg>\n"])
