"""Figures and tables as text and as HTML. Names that came from users stay text in both."""

import html
import math

_SMALLEST_P = 2.2e-16
_STARS = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))


def figure(value: float, digits: int = 4) -> str:
    return "NaN" if math.isnan(value) else f"{value:.{digits}g}"


def printable_lines(text: str) -> str:
    """`printable`, but line breaks stay."""
    return "\n".join(map(printable, text.split("\n")))


def digits(value: float, margin: float, least: int = 6) -> int:
    """Enough to show the value to a tenth of its margin."""
    ratio = abs(float(value)) / float(margin) if margin > 0 else 0
    return min(max(least, int(math.log10(ratio)) + 2), 15) if 1 < ratio < math.inf else least


def p_value(p: float) -> str:
    return f"< {_SMALLEST_P}" if p < _SMALLEST_P else figure(p, 3)


def p_is(p: float) -> str:
    return f"p {p_value(p)}" if p < _SMALLEST_P else f"p = {p_value(p)}"


def stars(p: float) -> str:
    return next((mark for bound, mark in _STARS if p < bound), "")


def printable(text: str) -> str:
    """With escape sequences and other control characters spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def as_text(table: list[list[str]]) -> str:
    """The first column, of names, and the last, of stars, align left."""
    rows = [[printable(cell) for cell in row] for row in table]
    first, *widths, _ = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths, strict=True), marks]).rstrip()
        for name, *cells, marks in rows
    )


def escape(text: str) -> str:
    return html.escape(printable(text))


def as_html(table: list[list[str]]) -> str:
    def row(cells: list[str], tag: str) -> str:
        name, *rest = map(escape, cells)
        return f"<tr><th>{name}</th>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in rest) + "</tr>"

    body = "".join(row(cells, "td") for cells in table[1:])
    return f"<table><thead>{row(table[0], 'th')}</thead><tbody>{body}</tbody></table>"
