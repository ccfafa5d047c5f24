import gzip
import io
import os
import sys

import pytest

from fleetfit.text import files
from fleetfit.text.files import open_source, walk
from tests.systems.inputs import refusal, write

TEXT = "name,cpus\ncafé € ©½,1\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_way_of_saving_gives_the_same_text(tmp_path, encoding, ending, pack):
    (path,) = write(tmp_path, {"a": pack(TEXT.replace("\n", ending).encode(encoding))})
    assert open_source(path).text == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_first_character_does_not_sway_the_encoding(tmp_path, encoding):
    for first in '#{[-"/ \n1é':
        (path,) = write(tmp_path, {"a": (first + TEXT).encode(encoding)})
        assert open_source(path).text == first + TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_file(tmp_path, encoding):
    text = "a,1\n" * 3_000_000 + "é"
    assert open_source(*write(tmp_path, {"a": text.encode(encoding)})).text[-3:] == "1\né"


def test_standard_input_and_pipes(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a\r\n")))
    assert open_source("-") == files.SourceFile("<stdin>", "a\n")
    out, into = os.pipe()
    os.write(into, b"b")
    os.close(into)
    assert "not a regular file" in refusal(open_source, f"/dev/fd/{out}", pipes=False)
    assert open_source(f"/dev/fd/{out}") == files.SourceFile(f"/dev/fd/{out}", "b")
    os.close(out)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"PK\x03\x04\x00\x00", "save the sheet as CSV"),
        (b"\x7fELF\x00\x81", "not a text file"),
        (gzip.compress(b"abc" * 20)[:-9], "damaged gzip"),
        (b"a" * 101, "larger than the limit"),
        (gzip.compress(b"a" * 101), "larger than the limit"),
    ],
)
def test_what_is_not_text_or_too_large_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 100)
    assert cause in refusal(open_source, *write(tmp_path, {"a": content}))


def test_what_is_no_file_is_refused(tmp_path):
    assert "no such file" in refusal(open_source, tmp_path / "gone")
    assert "is a folder" in refusal(open_source, tmp_path)
    assert "not a regular file" in refusal(open_source, "/dev/zero")


def test_walk_is_ordered_and_leaves_out_hidden_files_and_packages(tmp_path):
    write(tmp_path, dict.fromkeys(["b", "a/z", "a/.env", ".git/x", "node_modules/y", "a/c/d"], ""))
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [os.path.relpath(path, tmp_path) for path in walk(tmp_path)] == ["b", "a/z", "a/c/d"]
