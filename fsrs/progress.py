"""Messages and progress bars, all on standard error."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

LOG_SECONDS = 30.0

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TextColumn("{task.fields[left]}"),
    console=console,
    transient=True,
    redirect_stdout=False,
    refresh_per_second=2,
)


def say(message: str) -> None:
    """Print one line of plain text."""
    console.print(message, soft_wrap=True)


@contextmanager
def bar(description: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, and yield the function that advances it.

    Bars nest. Where standard error is a file, a line every `LOG_SECONDS` replaces the bar.
    """
    task = _bars.add_task(description, total=total, completed=done, left="")
    started = logged = monotonic()
    first = advanced = 0

    def advance(amount: int) -> None:
        nonlocal started, logged, first, advanced
        advanced += amount
        now = monotonic()
        _bars.update(task, advance=amount)
        if not first:  # The first step may include preparation, which would distort the estimate.
            started, first = now, advanced
            return
        seconds = (now - started) / max(advanced - first, 1) * max(total - done - advanced, 0)
        left = f"{timedelta(seconds=round(seconds))} left"
        _bars.update(task, left=left)
        if not console.is_terminal and now - logged >= LOG_SECONDS:
            say(f"{description}: {done + advanced}/{total}, {left}")
            logged = now

    if console.is_terminal:
        _bars.start()
    try:
        yield advance
    finally:
        _bars.remove_task(task)
        if console.is_terminal and not _bars.tasks:
            _bars.stop()


def track[T](items: Sequence[T], description: str) -> Iterator[T]:
    """Iterate with a bar, if there are several items."""
    if len(items) < 2:
        yield from items
        return
    with bar(description, len(items)) as advance:
        for item in items:
            yield item
            advance(1)
