"""The marks that deployment tools fill in before ECS sees a task definition."""

import json
import re

from fleetfit.model.errors import Invalid
from fleetfit.systems.notes import Notes
from fleetfit.text.documents import Node, load_documents
from fleetfit.text.files import SourceFile

_MARK = re.compile(r"\{\{|\$[{(A-Za-z_]|#\{|<%|<[\w -]++>|^(?:__\w+__|%\w+%|@\w+@)$")
_BRACES = r"\{\{[^{}\n]*+\}\}"
_WHOLE = rf"{_BRACES}|\$\{{[^{{}}\n]*+\}}|\$\([^()\n]*+\)|#\{{[^{{}}\n]*+\}}#?|<%[^<>\n]*+>"
_STRING_OR_BARE = re.compile(
    rf'"(?:{_BRACES}|\\.|[^"\\\n])*+"?|(?P<bare>(?:{_WHOLE})(?:{_WHOLE}|[\w./@:-])*+)'
)


def is_placeholder(text: object) -> bool:
    return isinstance(text, str) and _MARK.search(text) is not None


def refuse_placeholder(node: Node) -> Node:
    """For what a figure depends on."""
    if is_placeholder(node.value):
        raise node.error("this is a placeholder; fill in the template first")
    return node


def documents_of(file: SourceFile) -> list[Node]:
    """`"hostPort": ${PORT}` is no JSON, so there each placeholder is first made a string."""
    try:
        return file.documents
    except Invalid:
        if not re.match(r"\s*[{\[]", file.text):
            raise
        text = _STRING_OR_BARE.sub(_as_string, file.text)
        if text == file.text:
            raise
    try:
        return load_documents(text, file.name)
    except Invalid as error:
        message = f"{error.message}; if this is a template, fill it in first"
        raise Invalid(message, error.source) from None


def _as_string(match: re.Match[str]) -> str:
    if match["bare"]:
        return json.dumps(match[0])
    return re.sub(_BRACES, lambda mark: re.sub(r'(?<!\\)"', r'\\"', mark[0]), match[0])


class TaskNotes(Notes):
    def known(self, node: Node) -> Node:
        """For what bears on fit and is no figure: a placeholder is named, and reads as null."""
        if not is_placeholder(node.value):
            return node
        self.warn(node, "ecs.placeholder", key=node.key or "an entry")
        return Node(None, node.file, node.line, node.key)

    def known_items(self, node: Node) -> list[Node]:
        return [item for item in self.known(node) if self.known(item)]
