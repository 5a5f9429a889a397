"""YAML read as plain text values with line numbers, within limits."""

from typing import Any

import yaml

from .errors import InputError

MAX_BYTES = 256 << 10
MAX_DEPTH = 8
MAX_VALUES = 20_000

KeyPath = tuple[str | int, ...]


class Document:
    """Scalars stay strings, so that the schema and not YAML's guesses decides what `010` or `no` means."""

    def __init__(self, text: str, origin: str, named_by_user: tuple[str, ...] = ()) -> None:
        """Keys are read in any letter case, except under the top-level keys in `named_by_user`."""
        self._origin, self._named_by_user = origin, [(key,) for key in named_by_user]
        self._lines: dict[KeyPath, int] = {}
        if len(text) > MAX_BYTES:
            raise self.error((), f"It is over the limit of {MAX_BYTES >> 10} KiB.")
        root = self._compose("\n".join(line.rstrip() for line in text.split("\n")))
        self.content = None if root is None else self._plain(root, ())

    def error(self, path: KeyPath, message: str) -> InputError:
        while path and path not in self._lines:
            path = path[:-1]
        return self._error_at(self._lines.get(path), message)

    def _error_at(self, line: int | None, message: str) -> InputError:
        return InputError(f"{self._origin}{'' if line is None else f', line {line + 1}'}: {message}")

    def _compose(self, text: str) -> yaml.Node | None:
        try:
            self._check_depth(text)
            return yaml.compose(text, Loader=yaml.SafeLoader)
        except yaml.MarkedYAMLError as error:
            problem = str(error.problem)
            hint = "Check the indentation and brackets."
            if "\\t" in problem:
                hint = "Use spaces, not tabs."
            elif "alias" in problem or "alias" in str(error.context):
                hint = "Put quotes round a glob that starts with *."
            line = error.problem_mark.line if error.problem_mark else None
            raise self._error_at(line, f"Not valid YAML ({problem}). {hint}") from error
        except yaml.YAMLError as error:
            raise self._error_at(None, "It is not a text file. Name a YAML scenario.") from error

    def _check_depth(self, text: str) -> None:
        """Checked on the event stream, because composing recurses."""
        depth = 0
        for event in yaml.parse(text, Loader=yaml.SafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise self._error_at(None, f"It nests deeper than the limit of {MAX_DEPTH} levels.")

    def _plain(self, node: yaml.Node, path: KeyPath) -> Any:
        self._lines.setdefault(path, node.start_mark.line)
        if len(path) > MAX_DEPTH or len(self._lines) > MAX_VALUES:
            raise self._error_at(
                None, f"It expands past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels."
            )
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(item, (*path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        return None if node.tag.endswith(":null") else node.value

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line
            if not isinstance(key_node, yaml.ScalarNode):
                raise self._error_at(line, "A key should be a single word.")
            key = key_node.value.strip() if path in self._named_by_user else key_node.value.strip().lower()
            if key in mapping:
                raise self._error_at(line, f"The key '{key}' is given twice. Remove one.")
            if value_node.value == "" and key != "params":
                raise self._error_at(line, f"{key} has no value. Give it one, or remove it.")
            self._lines[(*path, key)] = line
            mapping[key] = self._plain(value_node, (*path, key))
        merged = mapping.pop("<<", None)
        defaults = merged if isinstance(merged, list) else [merged] if merged else []
        if not all(isinstance(default, dict) for default in defaults):
            raise self.error((*path, "<<"), "'<<' should merge a mapping.")
        for default in defaults:
            mapping = {**default, **mapping}
        return {key: value for key, value in mapping.items() if value is not None}
