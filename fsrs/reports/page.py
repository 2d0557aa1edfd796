"""The leaderboard as one HTML file that loads nothing."""

from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from fsrs.reports.plots import plots
from fsrs.reports.rankings import Board
from fsrs.reports.sheets import EXPLANATION, QUOTED_EXPLANATION, quoted_sheets, ranking_sheets


def page(boards: Sequence[Board]) -> str:
    """Write the tables as HTML, and the plots as data for the page's own script."""
    environment = Environment(
        loader=PackageLoader("fsrs.reports", "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    sections = [
        (
            board,
            ranking_sheets(board),
            [(p.title, p.x, p.y, [*p.series.items()]) for p in plots(board)],
        )
        for board in boards
    ]
    return environment.get_template("page.html").render(
        sections=sections,
        quoted=quoted_sheets(),
        explanation=EXPLANATION,
        quoted_explanation=QUOTED_EXPLANATION,
    )
