"""Each public class says what it is, under a name that no other has."""

import ast
from collections import defaultdict

import pytest
from samples import ROOT


@pytest.fixture(scope="module")
def classes():
    """The public classes of both packages, each with its file."""
    packages = (ROOT / "corruption_injector", ROOT / "robustness_monitor")
    found = [
        (str(path.relative_to(ROOT)), node)
        for package in packages
        for path in sorted(package.rglob("*.py"))
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    ]
    assert {"Engine", "Monitor"} <= {node.name for _, node in found}
    return found


def test_every_public_class_has_a_docstring(classes):
    assert [f"{path}: {node.name}" for path, node in classes if not ast.get_docstring(node)] == []


def test_no_public_class_name_is_defined_twice(classes):
    paths = defaultdict(list)
    for path, node in classes:
        paths[node.name].append(path)
    assert {name: found for name, found in paths.items() if len(found) > 1} == {}
