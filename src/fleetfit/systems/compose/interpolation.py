"""Variables in a Compose file, and the `.env` files that give their values."""

import io
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from fleetfit.model.errors import Invalid
from fleetfit.model.notes import Source
from fleetfit.model.units import MIB, quoted
from fleetfit.text.documents import Node
from fleetfit.text.files import SourceFile, open_source

MAX_NESTING = 50
MAX_FILLED_CHARS = 32 * MIB  # of variables' values, over one project

_NAME = "[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:(\$)|({_NAME})|\{{({_NAME})(\}}|:?[-?+])|\{{)")
_BRACE = re.compile("[{}]")

# Under these keys, and in `.env`, a `$` may be part of a password that was meant as it stands.
_PRIVATE = re.compile(
    "environment|command|entrypoint|healthcheck|labels|annotations|build|logging|options"
    "|driver_opts|post_start|pre_stop|develop|x-.*"
)
_CONVENTIONAL = re.compile("[A-Z_]{2}[A-Z0-9_]*")

_COLON_FORM = re.compile(r"^([ \t]*[\w.-]+)[ \t]*:[ \t]*", re.MULTILINE)


class Filled(Node):
    """A value that variables went into. They may be secrets, so errors show it as written."""

    written: str = ""

    def error(self, message: str) -> Invalid:
        value = self.text() or ""
        advice = "" if value else "; it comes out empty, so set the variable"
        return super().error(message.replace(quoted(value), quoted(self.written)) + advice)


class Interpolator:
    """Fills variables in, and remembers those that were not set."""

    def __init__(self) -> None:
        self.unset: dict[str, Source] = {}  # by name, or by line where the name may be a secret
        self._filled = 0

    def tree(self, node: Node, variables: Mapping[str, str], private: bool = False) -> Node:
        """A copy of `node` with its values filled in. Keys never are."""
        value = node.value
        if isinstance(value, dict):
            value = {
                key: self.tree(child, variables, private or bool(_PRIVATE.fullmatch(key)))
                for key, child in value.items()
            }
        elif isinstance(value, list):
            value = [self.tree(child, variables, private) for child in value]
        elif value and "$" in value:
            text = node.build(self.text, value, variables, node.source, private or "://" in value)
            return Filled(text, node.file, node.line, node.key, node.tag, written=value)
        else:
            return node
        return Node(value, node.file, node.line, node.key, node.tag)

    def text(
        self,
        text: str,
        variables: Mapping[str, str],
        source: Source,
        private: bool = True,
        depth: int = 0,
    ) -> str:
        if depth > MAX_NESTING:
            raise Invalid(f"variables are nested more than {MAX_NESTING} deep")
        parts, position = [], 0
        while match := _REFERENCE.search(text, position):
            parts.append(text[position : match.start()])
            position = match.end()
            name, operator = match[2] or match[3], match[4]
            if match[1]:
                parts.append("$")
            elif not name:
                raise Invalid("${ is not followed by a name and }; write $$ for a plain $")
            elif operator in (None, "}"):
                if name not in variables and _may_be_secret(match, private):
                    self.unset.setdefault(f"a variable on line {source.line}", source)
                elif name not in variables:
                    self.unset.setdefault(name, source)
                parts.append(self._counted(variables.get(name, "")))
            else:
                end = _closing_brace(text, position)
                word, position = text[position:end], end + 1
                value = _chosen(variables.get(name), operator)
                if value is None and operator[-1] == "?":
                    which = (
                        "a variable" if _may_be_secret(match, private) else f"the variable {name}"
                    )
                    why = f" ({quoted(word)})" if word and not private else ""
                    raise Invalid(f"{which} is required{why}; set it, or put it in .env")
                if value is None:
                    parts.append(self.text(word, variables, source, private, depth + 1))
                else:
                    parts.append(self._counted(value))
        return "".join(parts) + text[position:]

    def _counted(self, value: str) -> str:
        self._filled += len(value)
        if self._filled > MAX_FILLED_CHARS:
            raise Invalid(f"variables expand to more than {MAX_FILLED_CHARS // MIB} MiB")
        return value


def _may_be_secret(reference: re.Match[str], private: bool) -> bool:
    """Whether the variable's name could be the part of a password that follows its `$`."""
    start = reference.start()
    mid_word = reference.string[start - 1 : start].isalnum()
    if bare := reference[2]:
        return private or (mid_word and not _CONVENTIONAL.fullmatch(bare))
    return private and (mid_word or not _CONVENTIONAL.fullmatch(reference[3]))


def _chosen(value: str | None, operator: str) -> str | None:
    """What `${name<operator>word}` comes to, or None where that is the word."""
    present = bool(value) if operator[0] == ":" else value is not None
    if operator[-1] == "+":
        return None if present else ""
    return value if present else None


def _closing_brace(text: str, start: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    # With more braces opened than closed, Compose takes the last one.
    if (last := text.rfind("}", start)) < 0:
        raise Invalid("${ has no closing }; write $$ for a plain $")
    return last


def with_env_files(
    environment: Mapping[str, str], paths: Iterable[Path], folder: Path, interpolator: Interpolator
) -> dict[str, str]:
    """The variables of `paths`, else of `folder`'s `.env`, under those of `environment`."""
    files = [open_source(path) for path in paths]
    if not files and (folder / ".env").is_file():
        files = [open_source(folder / ".env")]
    stated: dict[str, str] = {}
    visible = ChainMap(dict(environment), stated)
    for file in files:
        for name, value, literal, source in _bindings(file):
            try:
                stated[name] = value if literal else interpolator.text(value, visible, source)
            except Invalid as error:
                raise Invalid(f"{name}: {error.message}", source) from None
    return dict(visible)


def _bindings(file: SourceFile) -> Iterator[tuple[str, str, bool, Source]]:
    """Each name and value, and whether single quotes keep the value as it is."""
    from dotenv.parser import parse_stream

    for binding in parse_stream(io.StringIO(file.text)):
        written = binding.original.string.lstrip()
        blank_lines = binding.original.string.removesuffix(written).count("\n")
        source = Source(file.name, binding.original.line + blank_lines)
        if _COLON_FORM.match(written):
            written = _COLON_FORM.sub(r"\1=", written, count=1)
            binding = next(parse_stream(io.StringIO(written)))
        if binding.error:
            raise Invalid("this line is not NAME=VALUE, or has a quote that is not closed", source)
        if binding.key and binding.value is not None:
            quote = written.partition("=")[2].lstrip()[:1]
            value = binding.value.replace("\\$", "$$") if quote == '"' else binding.value
            yield binding.key, value, quote == "'", source
