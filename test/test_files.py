import codecs
import os
from pathlib import Path

import pytest

from corruption_injector.errors import InputError
from corruption_injector.files import read_text
from corruption_injector.messages.versioned import VersionedJson, read_lines

TEXTS = [
    "",
    "a",
    "é",
    "Ã",
    "°\N{EN DASH}/caméra",
    "Fußgänger 0.5",
    "€é€É",
    "# coding: latin-1\ntopic: /caméra",
]
SAVED_AS = {
    **{name: lambda text, name=name: text.encode(name) for name in ("utf-8", "utf-8-sig", "utf-16", "cp1252")},
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
}


class Note(VersionedJson):
    text: str


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "file").write_bytes(content)
        return tmp_path / "file"

    return save


@pytest.mark.parametrize("encoding", SAVED_AS)
def test_accents_survive_in_every_encoding_however_short_the_text(saved, encoding):
    assert [read_text(saved(SAVED_AS[encoding](text)), "file") for text in TEXTS] == TEXTS


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_large_file_survives(saved, encoding):
    text = "Car 0.5\n" * 1_300_000 + "é€"
    assert read_text(saved(text.encode(encoding)), "file")[-4:] == text[-4:]


def test_a_comment_in_another_code_page_does_not_stop_a_file(saved):
    assert read_text(saved("# 霧、\nseed: 1".encode("shift_jis")), "file").endswith("\nseed: 1")


def test_line_ends_spaces_and_minus_signs_become_plain(saved):
    typed = "a\r\nb\rc\N{NO-BREAK SPACE}\N{MINUS SIGN}1\n\x1a"
    assert read_text(saved(typed.encode()), "file") == "a\nb\nc -1\n"


def test_our_own_json_is_read_exactly(saved):
    note = Note(text="é\N{NO-BREAK SPACE}\N{MINUS SIGN}")
    assert Note.from_file(saved(note.model_dump_json().encode()), "note") == note


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_that_are_cut_at_any_byte_give_the_whole_ones(saved, end):
    line = '{"text": "é霧"}'.encode()
    for length in range(len(line)):
        path = saved(line + end.encode() + line[:length])
        assert list(read_lines(path, Note, "notes")) == [Note(text="é霧")]


def test_a_version_in_quotes_is_not_taken_for_a_later_one():
    with pytest.raises(InputError, match="version is '1', but should be 1"):
        Note.from_json('{"version": "1", "text": ""}')


def test_a_pipe_is_read_to_its_end():
    reader, writer = os.pipe()
    with os.fdopen(reader), os.fdopen(writer, "w") as pipe:
        pipe.write("seed: 1\n")
        pipe.close()
        assert read_text(Path(f"/dev/fd/{reader}"), "file") == "seed: 1\n"


def test_a_whole_line_with_damaged_bytes_is_refused(saved):
    with pytest.raises(InputError, match=r"line 2: .*not in UTF-8"):
        list(read_lines(saved(b'{"text": "a"}\n{"text": "\xe9"}\n'), Note, "notes"))
