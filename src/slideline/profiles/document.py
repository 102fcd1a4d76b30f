"""YAML in which every value remembers its file and line."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from slideline.errors import SlidelineError

MAX_BYTES = 1_000_000
MAX_VALUES = 100_000


@dataclass
class Node:
    path: Path
    line: int
    content: dict[str, Node] | list[Node] | str | None
    verbatim: bool = False
    """Whether text must stay text."""

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"

    def value(self) -> Any:
        """Plain data. A scalar is a number only if it would be printed so; else it is text for its field to read.

        YAML's own rules would turn the patient 010 into 8, and the event code `no` into False.
        """
        if isinstance(self.content, dict):
            return {key: node.value() for key, node in self.content.items()}
        if isinstance(self.content, list):
            return [node.value() for node in self.content]
        if self.content is None or self.verbatim:
            return self.content
        for number in int, float:
            with suppress(ValueError):
                if repr(number(self.content)) == self.content:
                    return number(self.content)
        return self.content

    def child(self, key: str | int) -> Node | None:
        if isinstance(self.content, list) and isinstance(key, int) and key < len(self.content):
            return self.content[key]
        return self.content.get(str(key)) if isinstance(self.content, dict) else None

    def over(self, base: Node | None) -> Node:
        """This node, with the keys that only `base` has."""
        if base is None or not isinstance(self.content, dict) or not isinstance(base.content, dict):
            return self
        own = {key: node.over(base.child(key)) for key, node in self.content.items()}
        return Node(self.path, self.line, base.content | own)


def read_document(path: Path) -> Node:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise SlidelineError(f"{path}: it is over {MAX_BYTES // 10**6} MB. Give a profile.")
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        if not isinstance(root, yaml.MappingNode):
            raise SlidelineError(f"{path}, line 1: it has no settings. Write lines such as `task: nuclei`.")
        return _convert(root, 1, path, count())
    except OSError as error:
        raise SlidelineError(f"{path}: {error.strerror}. Give the path of a profile.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = "Indent with spaces, close each bracket, and quote text that holds a colon."
        raise SlidelineError(f"{path}, line {line}: {error.problem}. {remedy}") from error
    except yaml.YAMLError as error:
        raise SlidelineError(f"{path}: it is not UTF-8 text. Save it as UTF-8.") from error
    except RecursionError as error:
        raise SlidelineError(f"{path}: it is nested too deeply, or an alias holds itself. Write it out.") from error


def _convert(node: yaml.Node, line: int, path: Path, counter: count[int]) -> Node:
    if next(counter) > MAX_VALUES:
        raise SlidelineError(f"{path}: it has over {MAX_VALUES:,} values. Use fewer aliases.")
    if isinstance(node, yaml.ScalarNode):
        return Node(path, line, None if node.tag.endswith(":null") else node.value.strip(), bool(node.style))
    if isinstance(node, yaml.SequenceNode):
        return Node(path, line, [_convert(item, item.start_mark.line + 1, path, counter) for item in node.value])
    children: dict[str, Node] = {}
    for key, value in node.value:
        name, child = str(key.value).strip(), _convert(value, key.start_mark.line + 1, path, counter)
        if name in children:
            raise SlidelineError(f"{child.place}: {name!r} is also set on line {children[name].line}. Keep one.")
        children[name] = child
    merged = children.pop("<<", None)
    if merged and not isinstance(merged.content, dict):
        raise SlidelineError(f"{merged.place}: << takes one section. Give a single alias.")
    return Node(path, line, children).over(merged)
