import math

import pytest

from hdm_data import DataError
from hdm_data.escaping import printable, safe_cell
from hdm_data.text import parse_number, read_sheet, read_text


def sheet_of(tmp_path, text):
    (path := tmp_path / "table.csv").write_text(text, "utf-8")
    return read_sheet(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(tmp_path, encoding, newline):
    (path := tmp_path / "text").write_bytes(f"café €{newline}b{newline}".encode(encoding))
    assert read_text(path) == "café €\nb\n"


@pytest.mark.parametrize(("content", "message"), [(b" \n", "is empty"), (b"a\0\1", "is not text")])
def test_what_is_not_text_is_named(tmp_path, content, message):
    (path := tmp_path / "text").write_bytes(content)
    with pytest.raises(DataError, match=f"text {message}"):
        read_text(path)


@pytest.mark.parametrize(
    "text",
    [
        "n,x,y\na,1.5,2\n",
        "n;x;y\na;1,5;2\n",
        "n\tx\ty\na\t1,5\t2\n",
        "n  x  y\n a 1.5   2\n",
        'n,x,y\n"a","1,5","2"\n',
        '"n,x,y"\n"a,1.5,2"\n',
        "A title\n\nn, x, y\n,,\na, 1.5, 2\n\n",
        "sep=;\nn;x;y\na;1.5;2",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    sheet = sheet_of(tmp_path, text)
    assert sheet.header(len(sheet.rows) - 1).cells == ["n", "x", "y"]
    assert [sheet.number(sheet.rows[-1], column) for column in (1, 2)] == [1.5, 2]


@pytest.mark.parametrize("text", ['a,"1,234",2', "a;1.234;2,5", "a,one,2", "a,inf,2", "a,1_0,2"])
def test_a_doubtful_number_is_refused_with_its_place(tmp_path, text):
    sheet = sheet_of(tmp_path, "\n" + text)
    with pytest.raises(DataError, match="line 2, column 2"):
        sheet.number(sheet.rows[0], 1)


def test_gaps_and_spellings(tmp_path):
    sheet = sheet_of(tmp_path, "a,,NA,nan")
    assert all(math.isnan(sheet.number(sheet.rows[0], column)) for column in (1, 2, 3))
    assert list(map(parse_number, ["+.5", "1E2", "\N{MINUS SIGN}3", "1e999"])) == [0.5, 100, -3, None]


def test_text_is_made_safe():
    assert printable("é\x1b[0m\n") == "é\\x1b[0m\\n"
    assert list(map(safe_cell, ["=1+1", "@a", "-1.5", "a", -2])) == ["'=1+1", "'@a", "-1.5", "a", -2]
    assert printable("a\u202eb\x9b") == "a\\u202eb\\x9b"


@pytest.mark.parametrize("text", ["\u0645\u06cc\u200c\u0631\u0648\u0645", "👩\u200d🔬", "1\u00a0kg", "山\u3000川"])
def test_joiners_and_wide_spaces_stay(text):
    assert safe_cell(text) == text
