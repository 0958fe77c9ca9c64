import csv
import gzip
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hf_vqa.errors import InputError
from hf_vqa.files.tables import read_table

ROWS = [{"image": "a.jpg", "answer": "007"}, {"image": "b.jpg", "answer": "1.0"}, {"image": "c.jpg", "answer": "NA"}]
CSV = "image,answer\na.jpg,007\nb.jpg,1.0\nc.jpg,NA\n"


def read(path, optional=()):
    return [row for _, row in read_table(path, ["image", "answer"], optional)]


def saved(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.csv", CSV),
        ("excel.CSV", "\ufeffsep=;\r\n" + CSV.replace(",", ";").replace("\n", ";\r\n")),
        ("tabs.csv", CSV.replace(",", "\t")),
        ("mac.txt", CSV.replace("\n", "\r")),
        (
            "titled.csv",
            "My photos, 2024\n\n" + CSV.replace("image,answer", " File Name , ANSWER").replace("\nb", "\n,\n\nb"),
        ),
        ("joined.csv", CSV.replace("\nb", "\nimage,answer\nb")),
        ("packed.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("list.json", "\ufeff" + json.dumps(ROWS).replace('"1.0"', "1.0")),
        ("lines.jsonl", "\n\n".join(map(json.dumps, ROWS)).replace('"1.0"', "1.0")),
        ("lines.json", "\n".join(map(json.dumps, ROWS))),
        ("wrapped.json", json.dumps({"tags": ["x"], "data": ROWS}, indent=1)),
        ("by_id.json", json.dumps(dict(enumerate(ROWS)))),
        ("pandas.json", json.dumps({key: dict(enumerate(row[key] for row in ROWS)) for key in ROWS[0]})),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 15 else "",
)
def test_every_form_gives_the_same_text(tmp_path, name, content):
    assert read(saved(tmp_path, name, content)) == ROWS


def test_parquet_keeps_lists_and_makes_numbers_text(tmp_path):
    pq.write_table(pa.table({"Image": ["a", "b"], "answer": [[1, 2], None]}), tmp_path / "t.parquet")
    assert read(tmp_path / "t.parquet") == [{"image": "a", "answer": ["1", "2"]}, {"image": "b", "answer": ""}]


def test_workbook_rows_are_numbered_and_shown_as_in_excel(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet("Data")
    for cells in [[], [None, "Title"], [None, "Image", "Answer"], [None, "a", 2, "a note"], [], [None, "b", "007"]]:
        sheet.append(cells)
    sheet.append([None, None, "merged"])
    sheet.merge_cells("B6:B7")
    book.save(tmp_path / "t.xlsx")
    assert list(read_table(tmp_path / "t.xlsx", ["image", "answer"], ["sheet"])) == [
        (4, {"image": "a", "answer": "2", "sheet": "Data"}),
        (6, {"image": "b", "answer": "007", "sheet": "Data"}),
        (7, {"image": "b", "answer": "merged", "sheet": "Data"}),
    ]


def test_an_unclosed_quote_in_tab_separated_text_swallows_nothing(tmp_path):
    path = saved(tmp_path, "t.tsv", 'image\tanswer\na\t"6 inch\nb\tno\n')
    assert read(path) == [{"image": "a", "answer": '"6 inch'}, {"image": "b", "answer": "no"}]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "title\nimage;reply\na;b\n", "no column named 'answer' .found 'image', 'reply'"),
        ("t.csv", "", "is empty"),
        ("t.csv", "image,answer,Answer\na,b,c\n", "two columns named 'answer'"),
        ("t.csv", 'image,answer\na,red, white\nb,"open\nc,no\n', "(?s)row 2: has more cells.*row 3: has a quotation"),
        ("t.csv", CSV.encode("utf-16"), "Save it as UTF-8"),
        ("t.csv", "image,answer\na,café\n".encode("cp1252"), "Save it as UTF-8"),
        ("t.json", json.dumps(ROWS).encode("utf-16"), "Save it as UTF-8"),
        ("t.json", json.dumps(ROWS)[:-9], "truncated"),
        (
            "t.jsonl",
            json.dumps(ROWS[0]) + '\n{"image": \n3\n',
            "(?s)row 2: is not valid JSON.*row 3: is not an object",
        ),
        pytest.param("t.json", f"[{'9' * 5000}]", "integer overflow", id="huge number"),
        ("t.xlsx", "text", "not a readable workbook"),
        ("t.parquet", "text", "not a readable Parquet file"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message) as raised:
        read(saved(tmp_path, name, content))
    assert name in str(raised.value)


@given(st.lists(st.text('ab1 ,;\t|"\né'), min_size=1), st.sampled_from(",;\t|"))
def test_whatever_a_csv_writer_saves_is_read_back(tmp_path_factory, answers, separator):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("image", "answer"), *(("a", text) for text in answers)])
    assert [row["answer"] for row in read(path)] == [text.strip() for text in answers]
