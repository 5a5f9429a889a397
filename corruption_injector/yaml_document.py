"""YAML read as plain text values, within limits, with errors that name their line."""

from collections.abc import Iterator
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from .errors import InputError
from .validation import KeyPath, explain, first_cause

MAX_BYTES = 256 << 10
MAX_DEPTH = 8
MAX_VALUES = 20_000

Model = TypeVar("Model", bound=BaseModel)


class Document:
    """A YAML file's content. Scalars stay strings, so that the schema decides what `010` or `no` means."""

    def __init__(self, text: str, origin: str, named_by_user: tuple[str, ...] = ()) -> None:
        """Keys are read in any letter case, except under the top-level keys in `named_by_user`."""
        self._origin = origin
        try:
            self._root, self.content = _load(text, named_by_user)
        except _Refusal as refusal:
            raise self._error_at(refusal.problem_mark, str(refusal.problem)) from None
        except yaml.MarkedYAMLError as error:
            raise self._error_at(
                error.problem_mark, f"Not valid YAML ({error.problem}). {_hint(error)}"
            ) from error
        except yaml.YAMLError as error:
            raise self._error_at(None, "It is not a text file. Name a YAML file.") from error

    def validated(self, model: type[Model], example: str = "", context: Any = None) -> Model:
        """The content as a `model`. An error in its shape shows the `example`."""
        try:
            return model.model_validate({} if self.content is None else self.content, context=context)
        except ValidationError as error:
            problem = first_cause(error)
            message = explain(problem, model)
            if example and problem["type"] in ("missing", "model_type"):
                message += f" It should look like {example}"
            raise self.error(problem["loc"], message) from error

    def error(self, path: KeyPath, message: str) -> InputError:
        """An error that names the line of `path`, or of as much of it as the file has."""
        node, mark = self._root, self._root and self._root.start_mark
        for part in path:
            if part not in (children := _children(node)):
                break
            mark, node = children[part]
        return self._error_at(mark, message)

    def _error_at(self, mark: Any, message: str) -> InputError:
        return InputError(f"{self._origin}{f', line {mark.line + 1}' if mark else ''}: {message}")


class _Refusal(yaml.MarkedYAMLError):
    """Valid YAML that breaks one of our rules."""

    def __init__(self, message: str, node: yaml.Node | None = None) -> None:
        super().__init__(problem=message, problem_mark=node.start_mark if node else None)


class _Loader(yaml.SafeLoader):
    """PyYAML's loader with no scalar types but null, and with keys that are checked and lower-cased."""

    yaml_constructors = {"tag:yaml.org,2002:null": yaml.SafeLoader.construct_yaml_null}  # noqa: RUF012

    def __init__(self, text: str, named_by_user: tuple[str, ...]) -> None:
        super().__init__(text)
        self._named_by_user = named_by_user
        self._depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self._depth > MAX_DEPTH:
            raise _Refusal(f"It nests deeper than the limit of {MAX_DEPTH} levels.")
        is_new_mapping = self.check_event(yaml.MappingStartEvent)
        self._depth += 1
        node: Any = super().compose_node(parent, index)
        self._depth -= 1
        if is_new_mapping:
            key = index.value.strip().lower() if isinstance(index, yaml.ScalarNode) else None
            node.value = _checked_pairs(node, keep_case=self._depth == 1 and key in self._named_by_user)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return {key: value for key, value in super().construct_mapping(node, deep).items() if value is not None}


def _load(text: str, named_by_user: tuple[str, ...]) -> tuple[yaml.Node | None, Any]:
    if len(text) > MAX_BYTES:
        raise _Refusal(f"It is over the limit of {MAX_BYTES >> 10} KiB.")
    loader = _Loader("\n".join(line.rstrip() for line in text.split("\n")), named_by_user)
    root = loader.get_single_node()
    if any(count >= MAX_VALUES or depth > MAX_DEPTH for count, depth in enumerate(_depths(root))):
        raise _Refusal(f"It expands past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels.")
    return root, root and loader.construct_document(root)


def _checked_pairs(mapping: yaml.MappingNode, *, keep_case: bool) -> list[tuple[yaml.Node, yaml.Node]]:
    pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _Refusal("A key should be a single word.", key)
        name = key.value.strip() if keep_case else key.value.strip().lower()
        if name in pairs:
            raise _Refusal(f"The key '{name}' is given twice. Remove one.", key)
        if value.value == "" and name != "params":
            raise _Refusal(f"{name} has no value. Give it one, or remove it.", key)
        tag = "tag:yaml.org,2002:merge" if name == "<<" else "tag:yaml.org,2002:str"
        pairs[name] = yaml.ScalarNode(tag, name, key.start_mark), value
    return list(pairs.values())


def _children(node: yaml.Node | None) -> dict[str | int, tuple[Any, yaml.Node]]:
    """By key or index: where each child starts, and the child."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: (key.start_mark, value) for key, value in node.value}
    items = node.value if isinstance(node, yaml.SequenceNode) else []
    return {index: (item.start_mark, item) for index, item in enumerate(items)}


def _depths(node: yaml.Node | None, depth: int = 0) -> Iterator[int]:
    """The depth of each value, with aliases expanded."""
    yield depth
    for _, child in _children(node).values():
        yield from _depths(child, depth + 1)


def _hint(error: yaml.MarkedYAMLError) -> str:
    if "\\t" in str(error.problem):
        return "Use spaces, not tabs."
    if "alias" in f"{error.problem} {error.context}":
        return "Put quotes round a glob that starts with *."
    return "Check the indentation and brackets."
