"""A report as GitHub's Markdown, for a pull-request comment."""

import re
from collections.abc import Iterable, Iterator

from fleetfit.report.blocks import Bullets, Commands, Part, Section, Table
from fleetfit.report.terminal import harmless

_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKUP = re.compile(
    r"[\\`*\[\]|~<>&]"
    r"|\$(?!\d)"  # before a digit it cannot close a formula
    r"|(?<![^\W_])_|_(?![^\W_])"  # inside a word, as in x86_64, it is text already
    r"|:(?=//)|(?<=www)\."  # a bare address would become a link
    r"|^[#=]|^[+-](?!\$\d)",  # a heading or a list
    re.IGNORECASE,
)
# GitHub finds mentions and issue numbers after it has read escapes. A zero-width space stops it.
_REFERENCE = re.compile(r"@(?=\w)|#(?=\d)")
_NUMBERED = re.compile(r"^(\d+)([.)](?: |$))")
_COMMAND = re.compile(r"\\`(fleetfit [a-z -]+)\\`")  # once it is escaped


def escape(text: str) -> str:
    plain = _MARKUP.sub(lambda m: _ENTITIES.get(m[0], "\\" + m[0]), harmless(text).strip())
    plain = _COMMAND.sub(r"`\1`", _NUMBERED.sub(r"\1\\\2", plain))
    return _REFERENCE.sub(r"\g<0>&#8203;", plain)


def page(sections: Iterable[Section]) -> str:
    return "\n\n".join(_blocks([section for section in sections if section.parts]))


def folded(summary: str, sections: Iterable[Section]) -> str:
    """Sections that a reader opens with a click. Nothing, if they are all empty."""
    body = "\n\n".join(_titled(section for section in sections if section.parts))
    return body and f"<details><summary>{escape(summary)}</summary>\n\n{body}\n\n</details>"


def _blocks(sections: list[Section]) -> Iterator[str]:
    (_, (headline, *lead), _), *rest = sections
    yield f"### {_part(headline)}"
    yield from map(_part, lead)
    yield from _titled(rest)


def _titled(sections: Iterable[Section]) -> Iterator[str]:
    for title, parts, _ in sections:
        if title:
            yield f"#### {escape(title)}"
        yield from map(_part, parts)


def _part(part: Part) -> str:
    if isinstance(part, Commands):
        text = "\n".join(map(harmless, part.items))
        fence = "```" + max(re.findall("`+", text), key=len, default="")
        return f"{fence}sh\n{text}\n{fence}"
    if isinstance(part, Bullets):
        return "\n".join(f"- {escape(item)}" for item in part.items)
    if isinstance(part, Table):
        headers, rows = part.filled()
        lines = [
            [escape(header.lstrip(">")) for header in headers],
            ["--:" if header.startswith(">") else "---" for header in headers],
            *([escape(cell) for cell in row] for row in rows),
        ]
        return "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return escape(part)
