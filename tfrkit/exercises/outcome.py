"""What a check, a hint and a solution look like in a notebook and in a terminal."""

from dataclasses import dataclass
from typing import Self

from tfrkit._util.environment import in_notebook
from tfrkit._util.errors import printable
from tfrkit._util.markup import escaped
from tfrkit.exercises.history import CORRECT, NOT_ATTEMPTED, WRONG
from tfrkit.exercises.reports import Feedback, with_code

_LOOKS = {CORRECT: ("#009E73", "✓"), WRONG: ("#D55E00", "✗"), NOT_ATTEMPTED: ("#888888", "○")}


@dataclass(frozen=True, repr=False)
class Outcome:
    """`status` is "not attempted", "correct" or "wrong". It is true only if correct.

    For a wrong answer, `message` gives the input, the expected result and yours, and `picture` may
    be a PNG of them. `mistake` is a few words: the cause if one is known, or else what was seen.
    """

    exercise: str
    status: str
    message: str
    mistake: str = ""
    picture: bytes = b""
    _report: Feedback | None = None

    def __bool__(self) -> bool:
        return self.status == CORRECT

    @property
    def _heading(self) -> str:
        return self.status.capitalize() + (f": {self.mistake}." if self.mistake else ".")

    def __repr__(self) -> str:
        gap = "\n" if self.status == WRONG else " "
        return "\n".join(map(printable, f"{self._heading}{gap}{self.message}".split("\n")))

    def _repr_html_(self) -> str:
        colour, sign = _LOOKS[self.status]
        body = self._report.html() if self._report else with_code(self.message)
        style = f"border-left:6px solid {colour};background:{colour}1a;padding:8px 12px"
        return f'<div style="{style}"><b>{sign} {escaped(self._heading)}</b> {body}</div>'


class Help:
    """It shows itself from any line of a cell, where other values do so only from the last."""

    _format: str
    _shown_in_cell: int | None = None

    def shown(self) -> Self:
        if in_notebook():
            self._ipython_display_()
        return self

    def _ipython_display_(self) -> None:
        from IPython import get_ipython

        shell = get_ipython()
        if self._shown_in_cell != shell.execution_count:
            self._shown_in_cell = shell.execution_count
            rich = getattr(self, f"_repr_{self._format}_")()
            shell.display_pub.publish({"text/plain": repr(self), f"text/{self._format}": rich})


class Markdown(Help, str):
    _format = "markdown"

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return str(self)
