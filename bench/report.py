"""The speeds as a Markdown table and as a chart."""

import math
from dataclasses import dataclass
from html import escape

from common import MIB, Measure

SIZE_MAX = 1.05
HEADER = (
    "| Work | Against | lakefeed | Peer | Speed | Goal | Output size | Peak memory (the peer's) |\n" + "|---" * 8 + "|"
)


@dataclass
class Row:
    work: str
    peer: str
    goal: float | None  # the least speed
    ours: Measure
    theirs: Measure
    size: float  # of our output, over the peer's

    @property
    def speed(self) -> float:
        return self.theirs.seconds / self.ours.seconds

    def __str__(self) -> str:
        cells = [
            self.work,
            self.peer,
            f"{self.ours.seconds:.2f} s",
            f"{self.theirs.seconds:.2f} s",
            f"{self.speed:.2f}×" + (" (short)" if self.goal and self.speed < self.goal else ""),
            f"{self.goal:g}×" if self.goal else "",
            f"{self.size:.2f}×" + (" (over)" if self.goal and self.size > SIZE_MAX else ""),
            f"{self.ours.peak_bytes // MIB} MiB ({self.theirs.peak_bytes // MIB})",
        ]
        return f"| {' | '.join(cells)} |"


def chart(rows: list[Row]) -> str:
    """An SVG with a bar for each row's speed, on a logarithmic scale, and a tick for its goal."""
    step, top, width = 24, 36, 860
    bottom = top + step * len(rows)

    def x_of(speed: float) -> int:
        return round(470 + 72 * math.log2(speed))

    def text(x: int, y: int, words: str, anchor: str) -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" font-family="sans-serif" '
        'font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(width // 2, 20, "lakefeed's speed over its peer's. Red marks the goal.", "middle"),
    ]
    for speed in (1, 2, 4, 8, 16, 32):
        parts += [
            f'<path d="M{x_of(speed)} {top}V{bottom}" stroke="#ddd"/>',
            text(x_of(speed), bottom + 18, f"{speed}×", "middle"),
        ]
    for n, row in enumerate(rows):
        y = top + step * n
        parts += [
            text(x_of(0.6) - 8, y + 16, f"{row.work}: {row.peer}", "end"),
            f'<path d="M{x_of(1)} {y + 12}H{x_of(row.speed)}" stroke="#2a6fb0" stroke-width="16"/>',
            text(x_of(max(row.speed, row.goal or 1, 1)) + 6, y + 16, f"{row.speed:.2f}×", "start"),
        ]
        if row.goal:
            parts.append(f'<path d="M{x_of(row.goal)} {y + 1}v22" stroke="#d33" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])
