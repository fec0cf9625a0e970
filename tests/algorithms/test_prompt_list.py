import csv
import io

import pytest
from comfyui_tiara.tools.prompt_list import read_prompts

PROMPTS = ["a fox", "0s: a café, at dawn | 5s: 一只狐狸", '"Go," says Mara', 'Mara says "Go"', "0s: an owl\n4s: a cat"]


def from_excel(rows, dialect="excel", **options):
    text = io.StringIO()
    csv.writer(text, dialect, **options).writerows(rows)
    return text.getvalue()


def read(tmp_path, name, text, encoding="utf-8-sig"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    return read_prompts(tmp_path / name)


@pytest.mark.parametrize("name, dialect", [("a.csv", "excel"), ("A.CSV", "unix"), ("a.txt", "excel-tab")])
def test_a_spreadsheets_column(tmp_path, name, dialect):
    rows = [[text] for text in ["Prompt", "# mine, all mine", *PROMPTS]]
    assert read(tmp_path, name, from_excel(rows, dialect)) == PROMPTS


def test_empty_columns_and_rows_are_no_prompts(tmp_path):
    rows = [[text, "", ""] for text in ["", *PROMPTS, ""]]
    assert read(tmp_path, "a.csv", from_excel(rows)) == PROMPTS
    assert read(tmp_path, "a.txt", from_excel(rows, "excel-tab")) == PROMPTS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_typed_lines_stay_as_typed(tmp_path, encoding, end):
    assert read(tmp_path, "a.txt", end.join(["# mine", "", *PROMPTS[:4]]), encoding) == PROMPTS[:4]


@pytest.mark.parametrize(
    "name, text, encoding, named",
    [
        ("a.txt", "a fox\r\nan owl\r\na café\r\n", "cp1252", "a.txt: Line 3 is not UTF-8.*Notepad"),
        ("a.txt", "a fox\r\n", "utf-16", "Line 1 is not UTF-8"),
        ("a.csv", "a fox\r\n一只狐狸\r\n", "gbk", "Line 2 is not UTF-8.*CSV UTF-8"),
        ("a.txt", "a fox\n\n48: a box\n", "utf-8", r"a.txt: Line 3 \(48: a box\).*48s or 48f"),
        ("a.csv", from_excel([[PROMPTS[4]], ["0s: a fox\n9-5s: a box"]]), "utf-8-sig", r"Line 4 \(9-5s"),
        ("a.csv", from_excel([["a fox"], ["an owl, asleep", "7"]]), "utf-8-sig", "Line 2 has more than one column"),
        ("a.txt", "a fox\n2\tan owl\n", "utf-8", "Line 2 has more than one column"),
    ],
)
def test_mistakes_are_named_with_their_line(tmp_path, name, text, encoding, named):
    with pytest.raises(ValueError, match=named):
        read(tmp_path, name, text, encoding)
