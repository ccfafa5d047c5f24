"""Keys of our own files. Each carries its reader and its JSON Schema, so the two cannot part."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from fleetfit.model.errors import Invalid
from fleetfit.model.spelling import did_you_mean
from fleetfit.model.units import MAX_COPIES, parse_count, parse_cpus, parse_size, quoted
from fleetfit.text.documents import Node, parse_flag

Schema = dict[str, Any]
Values = dict[str, Any]


class Key(NamedTuple):
    read: Callable[[Node], Any]  # never handed a null node
    schema: Schema
    flat: bool = False  # one piece of text can state it: a CSV cell, or `--set`
    term: str = ""  # the name under which the schema defines it once, for all its uses

    def called(self, term: str) -> "Key":
        return self._replace(term=term)

    def about(self, description: str) -> "Key":
        return self._replace(schema={"description": description, **self.schema})

    def then(self, convert: Callable[[Any], Any]) -> "Key":
        return self._replace(read=lambda node: node.build(convert, self.read(node)))


def read_keys(node: Node, keys: Mapping[str, Key], required: tuple[str, ...] = ()) -> Values:
    """The value of each key that `node` sets. Null is unset."""
    values = {}
    for name, child in node.mapping().items():
        if name not in keys:
            raise Invalid(unknown_key(name, keys), child.source)
        if child.value is not None:
            values[name] = keys[name].read(child)
    for name in required:
        if name not in values:
            raise node.error(f"{name} is missing, and is required")
    return values


def unknown_key(name: str, keys: Mapping[str, Key], what: str = "key") -> str:
    advice = did_you_mean(name, keys) or f"; use {', '.join(keys)}"
    return f"unknown {what} {quoted(name)}{advice}"


def flat(keys: Mapping[str, Key]) -> dict[str, Key]:
    return {name: key for name, key in keys.items() if key.flat}


def scalar(parser: Callable[[str], Any], *types: str, **schema: Any) -> Key:
    """A single value. Long tables repeat their cells, so each text is parsed once."""
    cached = lru_cache(maxsize=2**16)(parser)
    return Key(lambda node: node.parse(cached), {"type": list(types), **schema}, flat=True)


def record(keys: Mapping[str, Key], *required: str) -> Key:
    schema = {
        "type": "object",
        "properties": {n: k.schema if n in required else _or_null(k) for n, k in keys.items()},
        "additionalProperties": False,
    }
    return Key(
        partial(read_keys, keys=keys, required=required),
        schema | {"required": list(required)} if required else schema,
    )


def list_of(item: Key) -> Key:
    def read(node: Node) -> tuple[Any, ...]:
        if not all(node):
            raise node.error("the list has an empty item")
        return tuple(item.read(child) for child in node)

    return Key(read, {"type": "array", "items": item.schema})


def text_or(short: Key, long: Key) -> Key:
    """A short form as text, or a long form as a list or mapping."""
    return Key(
        lambda node: (short if isinstance(node.value, str) else long).read(node),
        {"anyOf": [short.schema, long.schema]},
        flat=short.flat,
    )


def one_of(*words: str) -> Key:
    def parse(text: str) -> str:
        if (word := text.strip().lower()) not in words:
            raise Invalid(f"{quoted(text)} is not one of {', '.join(words)}")
        return word

    return scalar(parse, "string", enum=list(words))


def whole(least: int = 0, most: int = MAX_COPIES) -> Key:
    def parse(text: str) -> int:
        if (number := parse_count(text, most)) < least:
            raise Invalid(f"must be at least {least}")
        return number

    key = scalar(parse, "integer", "string", minimum=least, maximum=most)
    return key.called(f"from-{least}-to-{most}")


def cpus(*, down: bool = False) -> Key:
    return scalar(partial(parse_cpus, down=down), "number", "string", minimum=0).called("cpus")


def size(*, gpu: bool = False, down: bool = False) -> Key:
    parser = partial(parse_size, gpu=gpu, down=down)
    pattern = r"^\s*(0+|[0-9.eE+-]+\s*([bB]|[kKmMgGtTpP][iI]?[bB]?))\s*$"
    return scalar(parser, "string", "integer", pattern=pattern, minimum=0, maximum=0).called("size")


def split_words(text: str) -> tuple[str, ...]:
    """`T4|L4` and `T4, L4` alike."""
    return tuple(word for part in re.split("[|,]", text) if (word := part.strip()))


def _or_null(key: Key) -> Schema:
    schema = dict(key.schema)
    if "anyOf" in schema:
        schema["anyOf"] = [*schema["anyOf"], {"type": "null"}]
    if kinds := schema.get("type"):
        schema["type"] = [*([kinds] if isinstance(kinds, str) else kinds), "null"]
    if "enum" in schema:
        schema["enum"] = [*schema["enum"], None]
    return schema | {"title": key.term} if key.term else schema


def _name(text: str) -> str:
    if not text.strip():
        raise Invalid("must not be empty")
    return text.strip()


_SCALARS = ["string", "number", "boolean"]
TEXT = Key(Node.text, {"type": _SCALARS}, flat=True, term="text")
NAME = Key(
    lambda node: node.parse(_name), {"type": _SCALARS, "minLength": 1}, flat=True, term="name"
)
FLAG = scalar(parse_flag, "boolean")
WORDS = text_or(scalar(split_words, *_SCALARS), list_of(NAME)).called("words")
PAIRS = Key(Node.pairs, {"type": "object", "additionalProperties": _or_null(TEXT)}, term="pairs")
NAMES = list_of(NAME).called("names")
ANYTHING = Key(lambda node: node, {})
