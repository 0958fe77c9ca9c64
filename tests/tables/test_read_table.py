import csv
import gzip
import json
import zipfile
from datetime import date, time, timedelta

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
        ("unicode.txt", CSV.replace(",", "\t").replace("\n", "\r\n").encode("utf-16")),
        ("rows.json", json.dumps([list(ROWS[0]), *(list(row.values()) for row in ROWS)])),
        ("unmarked.csv", CSV.encode("utf-16-le")),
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


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (0.125, "0%", "13%"),
        (7, "000", "007"),
        (1234.5, '"$"#,##0.00', "$1,234.50"),
        (2.5, '0.0 "kg"', "2.5 kg"),
        (0.1 + 0.2, "General", "0.3"),
        (time(10, 30), "h:mm", "10:30"),
        (time(15, 5), "h:mm AM/PM", "3:05 PM"),
        (timedelta(hours=25), "[h]:mm", "25:00"),
        (date(2024, 3, 5), "d-mmm-yy", "5-Mar-24"),
        (date(2024, 3, 5), "mm-dd-yy", "2024-03-05"),
        (0.25, "# ?/?", None),
    ],
)
def test_a_cell_is_the_text_that_its_sheet_shows_or_is_named(tmp_path, value, number_format, shown):
    book = openpyxl.Workbook()
    book.active.append(["image", "answer", "unread"])
    book.active.append(["a", value, 0.5])
    book.active["B2"].number_format, book.active["C2"].number_format = number_format, "0.0E+00"
    book.save(tmp_path / "t.xlsx")
    if shown:
        assert read(tmp_path / "t.xlsx") == [{"image": "a", "answer": shown}]
    else:
        with pytest.raises(InputError, match="row 2: cell B2"):
            read(tmp_path / "t.xlsx")


def test_a_sheet_that_is_left_out_is_named(tmp_path, caplog):
    book = openpyxl.Workbook()
    book.active.append(["image", "answer"])
    book.create_sheet("Garden").append(["image", "reply"])
    book.save(tmp_path / "t.xlsx")
    assert read(tmp_path / "t.xlsx") == []
    assert "'Garden' is left out, since it has no column named 'answer'" in caplog.text


def test_open_document_cells_are_merged_repeated_and_shown(tmp_path):
    def cell(text, attributes=""):
        return f"<t:table-cell {attributes}><x:p>{text}</x:p></t:table-cell>"

    rows = [
        cell("image") + cell("answer"),
        cell("a", 't:number-rows-spanned="2"') + cell("50%"),
        "<t:covered-table-cell/>" + cell("<x:span>dark</x:span><x:s/>red"),
        cell("b", 't:number-columns-repeated="2"') + '<t:table-cell t:number-columns-repeated="999"/>',
    ]
    space = "urn:oasis:names:tc:opendocument:xmlns"
    body = "".join(f"<t:table-row>{row}</t:table-row>" for row in rows)
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr(
            "content.xml", f'<t:table xmlns:t="{space}:table:1.0" xmlns:x="{space}:text:1.0">{body}</t:table>'
        )
    assert [tuple(row.values()) for row in read(tmp_path / "t.ods")] == [("a", "50%"), ("a", "dark red"), ("b", "b")]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("l\u2019entrée du café", "cp1252"), ("20°C", "cp1252"), ("красный чайник на столе", "cp1251"), ("é", "utf-8")],
)
def test_excel_plain_csv_is_decoded_however_late_its_first_accent(tmp_path, text, encoding):
    content = "image,answer\n" + "a,plain\n" * 3000 + f"b,{text}\n"
    assert read(saved(tmp_path, "t.csv", content.encode(encoding)))[-1]["answer"] == text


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
        ("t.csv", "image,answer,notes\na,red, or blue\nb,no\n", "row 2: .*'red, or blue' may be cut in two"),
        ("t.csv", 'image,question,answer\na,A?,"\nb,B?,"\nc,C?,no\n', "row 2: has a quotation"),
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
