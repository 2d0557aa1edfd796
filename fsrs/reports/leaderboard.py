"""Pages from a folder of records."""

from pathlib import Path
from typing import Any

from fsrs.errors import FsrsError
from fsrs.files import atomic, find, require_writable
from fsrs.harness.records import Record
from fsrs.progress import say, track
from fsrs.reports import formats, tracking
from fsrs.reports.page import page
from fsrs.reports.rankings import boards, slim


def leaderboard(
    folder: str | Path = "results",
    *,
    out: str | Path | None = None,
    csv: bool = False,
    latex: bool = False,
    check: bool = False,
    wandb: str | None = None,
) -> dict[str, Any]:
    """Rank the records at or below a folder, and write ``leaderboard.md`` and ``.html``.

    Args:
        folder: Holds the records. A malformed one is named, and ``toy``'s are left out.
        out: The folder for the pages. Default: ``folder``.
        csv: Also write ``leaderboard.csv``.
        latex: Also write ``leaderboard.tex``.
        check: Write nothing, and only compare the pages on disk.
        wandb: A W&B project that is to receive the records, the tables and the plots.

    Returns:
        The counts of ranked ``records`` and of ``boards``; the ``pages``; those that are ``stale``
        under ``check``; and a message for each ``malformed`` file.

    Raises:
        FsrsError: If there is no record to rank.
    """
    folder = Path(folder).expanduser()
    out = Path(out).expanduser() if out else folder
    if wandb:
        tracking.check_project(wandb)
    paths = [
        p for p in find(folder, "**/*.json") if tracking.FOLDER not in p.relative_to(folder).parts
    ]
    records, malformed, toys = {}, [], 0
    for path in track(paths, "Reading records"):
        try:
            record = Record.read(path)
        except FsrsError as error:
            malformed.append(str(error))
            say(f"Left out: {error}")
            continue
        if record.dataset == "toy":
            toys += 1
        else:
            records[path] = slim(record)
    if toys:
        say(f"Left out: {toys} records of toy, which never enters a leaderboard.")
    if not records:
        raise FsrsError(f"{folder} holds no record to rank. Run a method on a real dataset first.")

    ranked = boards(records.values())
    writers = {"md": formats.markdown, "html": page}
    writers |= {"csv": formats.as_csv} if csv else {}
    writers |= {"tex": formats.latex} if latex else {}
    pages = {out / f"leaderboard.{suffix}": write(ranked) for suffix, write in writers.items()}
    stale = [path for path, text in pages.items() if check and not _holds(path, text)]
    if not check:
        require_writable(out, "--out")
        for path, text in pages.items():
            with atomic(path) as scratch:
                scratch.write_text(text, "utf-8", "backslashreplace", newline="")
        if wandb:
            tracking.publish(list(records), wandb, ranked, out)
    return {
        "records": len(records),
        "boards": len(ranked),
        "pages": list(map(str, pages)),
        "stale": list(map(str, stale)),
        "malformed": malformed,
    }


def _holds(path: Path, text: str) -> bool:
    """Compare line by line, since git may have changed the line endings."""
    return path.is_file() and path.read_bytes().splitlines() == text.encode().splitlines()
