"""Formula-quoted cells and error values."""

import io
import zipfile

import pytest
import xlsxwriter

import adwhy
from adwhy.core.errors import InputError
from adwhy.readers.formats import delimited
from adwhy.readers.reader import read_table

HEADER = ["Ad name", "Headline", "Impressions", "Clicks", "Cost", "Purchases", "Revenue", "CPA"]
ROWS = [["Mug", "#SALE!", 1000, 10, 5.5, 1, 20, 5.5], ["Cup", "#1 cup", 2500, 30, 7, 2, 45, 3.5]]
ERROR_VALUES = [
    "#REF!",
    "#N/A",
    "#DIV/0!",
    "#VALUE!",
    "#NAME?",
    "#NUM!",
    "#NULL!",
    "#SPILL!",
    "#CALC!",
    "#GETTING_DATA",
]


def make_xlsx(header, old_xml, new_xml):
    """Return a workbook whose row 3 has an error cell under `header`, with `old_xml` replaced in its sheet."""
    original, output = io.BytesIO(), io.BytesIO()
    with xlsxwriter.Workbook(original) as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([HEADER, *ROWS]):
            sheet.write_row(index, 0, row)
        sheet.write_formula(2, HEADER.index(header), "=Z9", None, "#REF!")
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(output, "w") as target:
        for member in source.namelist():
            target.writestr(member, source.read(member).replace(old_xml.encode(), new_xml.encode()))
    return output.getvalue()


def get_cell_reference(message):
    """Return the row number, column and value that a message names."""
    return message.parameters["location"].parameters["row"], message.parameters["column"], message.parameters["value"]


def make_export(file_format, header, error_value):
    if file_format == "xlsx":
        return make_xlsx(header, "#REF!", error_value)
    rows = [
        HEADER,
        ROWS[0],
        [error_value if name == header else cell for name, cell in zip(HEADER, ROWS[1], strict=True)],
    ]
    return "\n".join(",".join(map(str, row)) for row in rows)


@pytest.mark.parametrize("file_format", ["xlsx", "csv"])
@pytest.mark.parametrize(("error_value", "header"), list(zip(ERROR_VALUES, HEADER[2:7] * 2, strict=True)))
def test_error_cell_in_metric_is_rejected_by_row(write_file, file_format, error_value, header):
    with pytest.raises(InputError) as error:
        adwhy.inspect(write_file(make_export(file_format, header, error_value)))
    assert error.value.message.code == "data.not_a_number"
    assert get_cell_reference(error.value.message) == (3, header, error_value)


def test_formula_without_value_is_rejected_by_row(write_file):
    content = make_xlsx("Cost", ' t="e"><f>Z9</f><v>#REF!</v>', "><f>Z9</f><v></v>")
    with pytest.raises(InputError) as error:
        adwhy.inspect(write_file(content))
    assert get_cell_reference(error.value.message) == (3, "Cost", "#UNCALCULATED!")


@pytest.mark.parametrize("file_format", ["xlsx", "csv"])
@pytest.mark.parametrize(("header", "expected"), [("Headline", ["#SALE!", ""]), ("CPA", ["#SALE!", "#1 cup"])])
def test_error_cell_outside_metrics_is_blank_with_notice(write_file, file_format, header, expected):
    table = read_table(write_file(make_export(file_format, header, "#NAME?")))
    assert table.get_texts("Headline").to_list() == expected
    assert table.parse_counts("Cost").sum() == 12.5
    (notice,) = table.notices
    assert (notice.code, get_cell_reference(notice)) == ("readers.error_cells_cleared", (3, header, "#NAME?"))


@pytest.mark.parametrize("min_fast_path_size", [0, 2**30])
@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("template", ['="{}"', '"=""{}"""'])
def test_formula_quoted_cells_are_unquoted(write_file, monkeypatch, min_fast_path_size, separator, template):
    monkeypatch.setattr(delimited, "_MIN_FAST_PATH_BYTE_COUNT", min_fast_path_size)
    rows = [
        ["Ad ID", "Ad name", "Impressions", "Cost"],
        ["7600000000000000001", "Mug, blue; large", "1,200", "3.50"],
        ["7600000000000000002", "Cup", "800", ""],
    ]
    table = read_table(write_file("\r\n".join(separator.join(map(template.format, row)) for row in rows)))
    assert table.cells.rows() == [(rows[1][0], rows[1][1], 1200, 3.5), (rows[2][0], "Cup", 800, 0)]


def test_formula_quote_inside_ordinary_cell_is_kept(write_file):
    table = read_table(write_file('Headline,Body\n"Set a,=""b"",c","=""a""&""b"""\n'), keep_all_rows=True)
    assert table.cells.row(0) == ('Set a,="b",c', '="a"&"b"')
