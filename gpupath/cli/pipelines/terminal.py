"""What the operator of a live run sees and types. All but the verdicts goes to stderr."""

import itertools
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from gpupath.cli.output import objects_in, say, warn
from gpupath.errors import Error, printable
from gpupath.live import Outcome, Session

if TYPE_CHECKING:
    from gpupath.live.console import Console as Page


class Terminal:
    def __init__(self, as_json: bool) -> None:
        self.told: set[str] = set()
        self.failed: set[str] = set()
        self._as_json = as_json
        self._session: Session | None = None
        self._console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._spinner = Spinner("dots")
        self._live: Live | None = None

    def __enter__(self) -> Self:
        self._show()
        return self

    def __exit__(self, *_: object) -> None:
        self._hide()

    def follow(self, session: Session) -> Session:
        """Show this session's progress from now on."""
        self._session = session
        self._console.print(f"Ready on {session.choice.device.describe()} ({session.choice.reason}).", style="dim")
        for name, identity in session.instruments.items():
            self._console.print(printable(f"  {name}: {identity}"), style="dim")
        return session

    def tell(self, outcome: Outcome) -> None:
        """Print a verdict or a failure."""
        again = outcome.name in self.told
        self.told.add(outcome.name)
        if outcome.error and not outcome.stopped:
            self.failed.add(outcome.name)
        doubtful = outcome.result and outcome.result.verdict.reasons
        line = Text(printable(outcome), "bold red" if outcome.error else "bold yellow" if doubtful else "bold green")
        if outcome.result and not again:
            line.append(f"  {objects_in(outcome.result)}lag {outcome.lag_s:.3f} s", "not bold dim default")
        if again:
            self._console.print(line)
            return
        text = json.dumps(outcome.summary()) if self._as_json else line.plain
        if self._live and sys.stdout.isatty():  # the same screen, where it must go above the progress
            self._console.print(text if self._as_json else line)
            return
        say(text)
        if self._live:
            self._console.print(line)

    def instruct(self, instruction: str) -> None:
        with self._paused():
            self._ask(f"{instruction} Then press Enter.")

    def serve(self, console: "Page", count: int | None) -> None:
        """Give the console's address, and run it until its page or Ctrl-C ends the run."""
        self.follow(console.session)
        with self._paused():
            (warn if self._as_json else say)(f"Console: {console.address}")
        try:
            console.run(count)
        except KeyboardInterrupt:
            if count:
                raise

    def acquire(self, session: Session, subject: str | None, site: str | None, count: int | None) -> None:
        """Acquire so many specimens, or all that the source has, one after another."""
        for _ in itertools.count() if count is None else range(count):
            if session.acquire(subject, site) is None:
                break

    def operate(self, session: Session, subject: str | None, site: str | None) -> None:
        """Acquire a specimen each time that the operator asks for one."""
        self._console.print("Enter keeps what is in [brackets]. Ctrl-C abandons a specimen, and q ends the run.")
        while True:
            try:
                with self._paused():
                    subject = self._answer("Subject", subject)
                    site = self._answer("Site", site)
                    self._answer("Press Enter to start", None)
            except (EOFError, KeyboardInterrupt):
                return
            try:
                session.acquire(subject, site)
            except (EOFError, KeyboardInterrupt):
                self._console.print("Abandoned, with the light off.")
            except Error as error:  # the operator may be able to free the disk or mend the link
                self._console.print(printable(error), style="bold red")
            session.wait()

    def _answer(self, question: str, former: str | None) -> str | None:
        answer = self._ask(f"{question}{f' [{former}]' if former else ''}:")
        if answer == "q":
            raise EOFError
        return answer or former

    def _ask(self, prompt: str) -> str:
        self._console.print(printable(prompt), end=" ", style="bold")
        return input().strip()

    def _show(self) -> None:
        if self._console.is_terminal:
            self._live = Live(
                get_renderable=self._render,
                console=self._console,
                transient=True,
                refresh_per_second=8,
                redirect_stdout=False,
            )
            self._live.start()

    def _hide(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._hide()
        try:
            yield
        finally:
            self._show()

    def _render(self) -> RenderableType:
        cells: list[RenderableType] = [self._spinner]
        if self._session is None:
            cells.append(Text("Opening the rig and compiling kernels"))
        else:
            status = self._session.status
            if status.name:
                bar = ProgressBar(status.planned, status.frames, width=24)
                cells += [Text(status.name), bar, Text(f"{status.frames}/{status.planned}")]
                cells += [Text(f"{count} {flag}", "bold yellow") for flag, count in status.flags.items()]
            elif not status.waiting:
                cells.append(Text("Watching the folder" if self._session.watches else "Waiting"))
            if status.waiting:
                cells.append(Text(f"{status.waiting} to analyse, lag {status.lag_s:.1f} s", "cyan"))
        row = Table.grid(padding=(0, 1))
        row.add_row(*cells)
        return row
