import re
from typing import Annotated

import pytest
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from corruption_injector.errors import InputError
from corruption_injector.validation import explain_error
from corruption_injector.yaml_document import MAX_BYTES, Document


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid")

    length: float
    place: tuple[float, float] = (0, 0)


class Machine(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Annotated[int, Field(le=1)] = 1
    parts: dict[str, Part | None]
    spares: list[Part] = []


def doubling(form):
    return "a0: &a0 {x: y}\n" + "".join(
        f"a{n + 1}: &a{n + 1} {form.replace('@', f'*a{n}')}\n" for n in range(40)
    )


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("", None),
        (
            "[010, no, 1e3, 2020-01-01, !!int 3, =, ~, 'null']",
            ["010", "no", "1e3", "2020-01-01", "3", "=", None, "null"],
        ),
        ("{A: null, Null: B, params: }", {"null": "B"}),
        ("Parts: {Arm: {Parts: {X: Y}}}", {"parts": {"Arm": {"parts": {"x": "Y"}}}}),
        ("[&a {X: 1, y: 2}, {<<: [*a, {x: 3, z: 4}], Y: null}]", [{"x": "1", "y": "2"}, {"x": "1", "z": "4"}]),
    ],
)
def test_content_is_plain_text_under_lower_case_keys(text, content):
    assert Document(text, "file", named_by_user=("parts",)).content == content


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nA: 2", "file, line 2: The key 'a' is given twice"),
        ("a: 1\n[b]: 2", "line 2: A key should be a single word"),
        ("a: 1\n<<: b", "line 2: Not valid YAML (expected a mapping"),
        ("\0", "file: It is not a text file. Name a YAML file."),
        ("#" * (MAX_BYTES + 1), "over the limit"),
        ("[" * 5000, "nests deeper"),
        ("&a {<<: *a}", "expands past"),
        (doubling("[@, @, @, @, @, @, @, @, @]"), "expands past"),
        (doubling("{<<: [@, @]}"), "expands past"),
        ("", "file: The key 'parts' is missing. It should look like EXAMPLE"),
        ("parts:\n  length:\n    lenght: 1", "line 3: Unknown key 'lenght'. Did you mean 'length'?"),
        ("parts: {}\nspares:\n- length: 1\n- zzz: 1", "line 4: Unknown key 'zzz'. Choose from: length, place."),
        ("parts: {}\nspares: [a]", "line 2: An entry of spares is 'a', but should be a mapping"),
        ("parts:\n  a: {length: 1, place: [1]}", "line 2: place is ['1'], but should have more values."),
        ("parts:\n  a:\n    <<:\n      length: x", "line 4: length is 'x', but should be a valid number"),
        ("new_key: 1\nversion: 2", "line 2: This release reads version 1, not '2'"),
    ],
    ids=range(16),
)
def test_a_mistake_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        Document(text, "file").validated(Machine, "EXAMPLE")


def test_without_a_line_the_whole_path_is_named():
    with pytest.raises(ValidationError) as caught:
        Machine.model_validate({"parts": {}, "spares": [{"length": 1}, {}]})
    assert explain_error(caught.value) == "The key 'spares[1].length' is missing."
