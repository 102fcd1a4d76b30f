import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from slideline.errors import SlidelineError
from slideline.tables import read_table, write_csv

CLEAN = "patient,score,days\n007,1.5,1200\nZoë,0.25,30\n1E5,,4\n"


def table_of(tmp_path, content, expect=(), name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, expect)


def assert_clean(table):
    assert table.text("patient") == ["007", "Zoë", "1E5"]
    assert table.numbers("score") == [1.5, 0.25, None]
    assert table.numbers("days") == [1200, 30, 4]


@pytest.mark.parametrize("expect", [(), ("patient", "score", "absent")])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", ",\n", "\n,,\n")),
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", ", ", "|")),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"').replace(",,", ",[Not Available],"),
        "Lung cohort,,\nExported,2024\n\n" + CLEAN + "Total,1.75,1234\n",
        "#Patient,Score,Time\n#STRING,NUMBER,NUMBER\n" + CLEAN.replace("patient", " PATIENT "),
    ],
)
def test_saved_forms_read_alike(tmp_path, content, expect):
    assert_clean(table_of(tmp_path, content, expect))


def test_the_sheet_with_the_wanted_columns_is_read(tmp_path):
    book = openpyxl.Workbook()
    for line in ("Read me", "first"):
        book.active.append([line])
    sheet = book.create_sheet("data")
    for row in (["Title"], [], ["patient", "score", "days"], ["007", 1.5, 1200], ["Zoë", 0.25, 30], ["1E5", "#N/A", 4]):
        sheet.append([None, *row])
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", ["patient"])
    assert_clean(table)
    assert (table.lines, table.notes) == ([4, 5, 6], ("Sheet 'data' was read.",))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id;days\na;1.234\nb;7\n", "line 2: '1.234'.*thousands"),
        ('id,days\na,"1,234"\nb,7\n', "line 2: '1,234'.*thousands"),
        ("id\tdays\na\t1.523\nb\t87\n", "line 2: '1.523'.*thousands"),
        ("id;days;code\na;1.523;34.1\nb;87;34.3\n", "line 2: '1.523'.*thousands"),
        ('id,days,blocks\na,"1,523","1,3"\nb,87,2\n', "line 2: '1,523'.*thousands"),
        ("id;days\na;1.5\nb;2.5\nc;7,5\n", "line 4: '7,5'"),
        ("id,days\na,3\nb,>60\n", "line 3: '>60'"),
        ("id,days\na,inf\n", "line 2: 'inf'"),
        ("id,days\na,3\nb,1,5\n", "line 3: there are more cells"),
        ("id,days,days\na,1,2\n", "2 columns are named"),
        ("id,dayz\na,1\n", "Did you mean 'dayz'"),
        ('id,days\n"a,1\nb,2\n', "cannot be read"),
        ('id\tdays\n"a\t1\nb\t2\n', "cannot be read"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text table"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(SlidelineError, match=message):
        table_of(tmp_path, content, ["id", "days"]).numbers("days")


def test_a_damaged_workbook_is_refused(tmp_path):
    with pytest.raises(SlidelineError, match=r"t\.xlsx: the table cannot be read"):
        table_of(tmp_path, CLEAN, name="t.xlsx")


def test_formulas_are_written_as_text_and_numbers_as_numbers(tmp_path):
    write_csv(tmp_path / "t.csv", [{"id": "=1+1", "@x": -2.5}, {"id": "-a", "@x": float("nan")}])
    assert (tmp_path / "t.csv").read_text().splitlines() == ["id,'@x", "'=1+1,-2.5", "'-a,"]


@given(st.lists(st.tuples(st.text('ab=-@;,"\n é0', min_size=1).map("{}x".format).map(str.strip), st.floats(-1e9, 1e9))))
def test_what_is_written_reads_back(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_csv(path, [{"id": name, "value": value} for name, value in rows], ["id", "value"])
    table = read_table(path, ["id", "value"])
    assert list(zip(table.text("id"), table.numbers("value"), strict=True)) == rows
