"""The points of a board's plots. The HTML page and W&B each draw them."""

from dataclasses import dataclass

from fsrs.reports.rankings import RECALLS, Board
from fsrs.reports.sheets import label

type Point = tuple[float, float, float]
"""x, y, and the half-width of y's interval."""


@dataclass(frozen=True)
class Plot:
    """Lines or single points, one series for each of a board's entrants that has any."""

    title: str
    x: str
    y: str
    series: dict[str, list[Point]]


def plots(board: Board) -> list[Plot]:
    """Plot score and latency against K; and, at the K with most entrants, speed and recall."""
    score = board.titles[0]
    k = max(board.rankings, key=lambda shots: (len(board.rankings[shots]), shots))
    by_k, by_fps, latency, recall = found = [
        Plot(f"{score} against K", "K", score, {}),
        Plot(f"{score} against FPS, K={k}", "FPS", score, {}),
        Plot("Latency against K", "K", "ms", {}),
        Plot(f"Novel proposal recall, K={k}", "Proposals", "Recall", {}),
    ]
    names: set[str] = set()
    for own in board.entrants().values():
        row = own[max(own)]
        name = label(row) + (f", {row.record.recipe}" if row.record.recipe != "standard" else "")
        name += f" [{row.entrant[:4]}]" if name in names else ""
        names.add(name)
        for shots, row in own.items():
            points: list[tuple[Plot, float, float | None, float | None]]
            points = [(by_k, shots, row.score.mean, row.score.ci95)]
            points.append((latency, shots, row.latency_ms, None))
            if shots == k:
                points += [(recall, n, v, None) for n, v in zip(RECALLS, row.recall, strict=True)]
                if row.latency_ms:
                    points.append((by_fps, 1000 / row.latency_ms, row.score.mean, row.score.ci95))
            for plot, x, y, spread in points:
                if y is not None:
                    point = round(x, 2), round(y, 2), round(spread or 0, 2)
                    plot.series.setdefault(name, []).append(point)
    return [plot for plot in found if plot.series]
