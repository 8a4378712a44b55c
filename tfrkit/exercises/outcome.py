"""What a check, a hint and a solution look like in a notebook and in a terminal."""

from dataclasses import dataclass

from tfrkit._util.markup import escaped, png_url
from tfrkit.errors import printable
from tfrkit.exercises.history import CORRECT, NOT_ATTEMPTED, WRONG

_LOOKS = {CORRECT: ("#009E73", "✓"), WRONG: ("#D55E00", "✗"), NOT_ATTEMPTED: ("#888888", "○")}


@dataclass(frozen=True, repr=False)
class Outcome:
    """`status` is "not attempted", "correct" or "wrong". It is true only if correct.

    `mistake` is the kind of fault in a few words, and `picture` a PNG of yours and the target.
    """

    exercise: str
    status: str
    message: str
    mistake: str = ""
    picture: bytes = b""

    def __bool__(self) -> bool:
        return self.status == CORRECT

    @property
    def _heading(self) -> str:
        return self.status.capitalize() + (f": {self.mistake}." if self.mistake else ".")

    def __repr__(self) -> str:
        return "\n".join(map(printable, f"{self._heading} {self.message}".split("\n")))

    def _repr_html_(self) -> str:
        colour, sign = _LOOKS[self.status]
        lines = "<br>".join(map(_with_code, self.message.split("\n")))
        url = png_url(self.picture)
        picture = f'<br><img src="{url}" alt="Yours and the target">' if self.picture else ""
        style = f"border-left:6px solid {colour};background:{colour}1a;padding:8px 12px"
        return f'<div style="{style}"><b>{sign} {escaped(self._heading)}</b> {lines}{picture}</div>'


def _with_code(line: str) -> str:
    parts = map(escaped, line.split("`"))
    return "".join(f"<code>{part}</code>" if i % 2 else part for i, part in enumerate(parts))


class Markdown(str):
    """Markdown that shows itself."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return str(self)
