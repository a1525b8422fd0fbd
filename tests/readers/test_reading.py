"""Reading one file: its cells, its rows and its errors."""

import gzip
import io
import zipfile
from datetime import date

import polars as pl
import pytest
import xlsxwriter

import adwhy
from adwhy import InputError
from adwhy.core.messages import Message, use_interface
from adwhy.data.dates import parse_date_range
from adwhy.data.role_resolution import is_identifier_header
from adwhy.readers import limits
from adwhy.readers.formats import delimited
from adwhy.readers.reader import read_table

HEADER = "Day,Ad name,Impressions,Clicks,Cost\n"
ROW = "2026-03-01,Mug,100,2,1.50\n"


def assert_message(message, expected_code, **expected_parameters):
    """Assert the code and some parameters, among which those of a nested `location` count."""
    location = message.parameters.get("location")
    parameters = {**message.parameters, **(location.parameters if location else {})}
    assert (message.code, {name: parameters.get(name) for name in expected_parameters}) == (
        expected_code,
        expected_parameters,
    )


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,200.50", "$3", "(4.25)", "−1"], [1200.5, 3, -4.25, -1]),
        (["1.200", "0,40 €", "1 018,00", "50 %"], [1200, 0.4, 1018, 0.5]),
        (["１，２００円", "\\3,050", "12,34,567.5"], [1200, 3050, 1234567.5]),
        (["1.5E+03", " --", "n/a", "CHF 1'200.5"], [1500, None, None, 1200.5]),
    ],
)
def test_numbers_are_parsed_in_any_notation(cells, expected):
    assert read_table(pl.DataFrame({"x": cells})).parse_numbers("x").to_list() == expected


@pytest.mark.parametrize(
    "cell",
    [
        *(
            "2026/3/4",
            "2026年3月4日(水)",
            "令和8年3月4日",
            "２０２６．０３．０４",
            "20260304",
            "46085",
            "4.3.2026",
            "4-Mar-26",
        ),
        *("Wed, March 4th, 2026", "4 Mar. 2026", "2026-03-04 23:00:00+09:00", "3/4/26"),
    ],
)
def test_dates_are_parsed_in_any_notation(cell):
    assert parse_date_range(cell, "mdy") == (date(2026, 3, 4),) * 2


def test_day_order_comes_from_title_or_option_and_is_never_guessed(write_file):
    body = HEADER + "03/04/2026,Rug,100,2,1\n"
    assert adwhy.inspect(write_file("1 April 2026 - 7 April 2026\n" + body)).first_day == date(2026, 4, 3)
    assert adwhy.inspect(write_file(body), day_order="mdy").first_day == date(2026, 3, 4)
    with pytest.raises(InputError) as error:
        read_table(write_file(body)).parse_dates("Day")
    assert error.value.message.code == "data.ambiguous_day_order"


@pytest.mark.parametrize(
    ("content", "expected_impressions"),
    [
        ("Ad name,Impressions\nTotal Gym,300\nMug,100\nRug,150\n", 550),
        ("Ad name,Impressions\nMug,100\nTotal,100\n", 200),
        ("Ad name,Impressions\nMug,100\nRug,50\nTotal,150\n", 150),
        ("Ad name,Impressions\nMug,100\nTotal,100\nRug,50\nTotal,250\n", 250),
        ("Ad name,Impressions\n,170\nMug,100\nRug,50\n", 150),
        ("Ad name,Impressions\nMug,100\nRug,50\nTotal,170\n", 150),
        ("Ad name,Impressions\nMug,100\n,20\nRug,50\n", 170),
        ("Headline,Impressions\nTotal comfort,150\nMug,100\nRug,50\n", 300),
        ("Day,Ad name,Impressions\n2026-03-01,Total care,150\n2026-03-01,Mug,100\n2026-03-01,Rug,50\n", 300),
        ("Day,Ad name,Impressions\n2026-03-01,Total: Recall,150\n2026-03-01,Mug,100\n", 250),
        ("Day,Ad name,Impressions\n2026-03-01,Mug,100\n2026-03-01,Total: Account,900\n,Total: Search,700\n", 100),
        ("Campaign,Ad name,Impressions\nA,Mug,1\nA,Rug,2\nA,Total,3\nB,Mug,4\nB,Total,4\nTotal,,7\n", 7),
        ("Ad name,Age,Impressions\nMug,All,30\nMug,18-24,10\nMug,25-34,20\nRug,All,5\nRug,18-24,5\n", 35),
        ("Ad name,Gender,Impressions\nMug,All,30\nRug,All,30\nCup,female,30\n", 90),
        ("Campaign,Impr.\nTotal Wine,100\nB,100\nTotal: Smart,30\nTotal: Account,300\n", 200),
        ("Ad status,Campaign,Impressions\nEnabled,A,10\nPaused,B,20\nTotal: Experiments,--,0\n", 30),
    ],
)
def test_total_rows_are_distinguished_from_ads(write_file, content, expected_impressions):
    assert adwhy.inspect(write_file(content)).totals["impressions"] == expected_impressions


def test_cells_that_affect_totals_give_notices(write_file):
    path = write_file(HEADER + ",,900,9,9\n" + ROW + "2026-03-02,Mug,100,n/a,-1\n")
    assert adwhy.inspect(path).files[0].matches_platform is False
    notices = {notice.code: notice.parameters for notice in read_table(path).notices}
    assert str(notices["readers.total_mismatch"]["differences"][0]) == "impressions 200 against 900"
    placeholder = notices["readers.placeholder_counted_as_zero"]
    assert (placeholder["location"].parameters["row"], placeholder["column"], placeholder["value"]) == (
        4,
        "Clicks",
        "n/a",
    )
    assert notices["readers.negative_amount_counted"]["column"] == "Cost"


def test_role_takes_best_column_with_values(write_file):
    header = "Ad name,Campaign type,Interactions,Purchases,Leads,Cost\n"
    inspection = adwhy.inspect(write_file(header + "Mug,Search,7,,3,\n"))
    assert inspection.totals == {"impressions": None, "clicks": 7, "spend": None, "conversions": 3}
    assert adwhy.inspect(write_file(header + "Mug,Video,7,,3,\n")).totals["clicks"] is None


def test_rounded_ids_fall_back_to_names(write_file):
    template = "Ad ID,Ad name,Impressions\n{0},Mug,1\n{0},Rug,2\n"
    for rounded_id in ("1.202E+17", "120212345678901000"):
        inspection = adwhy.inspect(write_file(template.format(rounded_id)))
        assert (inspection.ads, "rounded" in inspection.notices[0]) == (2, True)


@pytest.mark.parametrize("use_fast_path", [False, True])
@pytest.mark.parametrize(
    ("content", "expected_code", "expected_parameters"),
    [
        (HEADER + ROW + "2026-03-02,Mug,10", "readers.truncated_row", {"row": 3, "cell_count": 3, "column_count": 5}),
        (HEADER + "2026-03-02,Mug,10\n" + ROW, "readers.truncated_row", {"row": 2, "cell_count": 3}),
        (HEADER + ROW + "2026-03", "readers.truncated_row", {"row": 3, "cell_count": 1}),
        (HEADER + ROW + "2026-03-02,Mug, large,10,1,1\n", "readers.too_many_cells", {"row": 3, "cell_count": 6}),
        (HEADER + ROW + '2026-03-02,"Mug,10,1,1\n' + ROW, "readers.unclosed_quote", {"row": 3}),
        (
            "Report\n\n" + HEADER + "\n" + ROW.replace("100", "#VALUE!"),
            "data.not_a_number",
            {"row": 5, "column": "Impressions", "value": "#VALUE!"},
        ),
        (HEADER + ROW.replace("03-01", "02-30"), "data.not_a_date", {"row": 2, "column": "Day", "value": "2026-02-30"}),
        (HEADER + "13/01/2026,Mug,1,1,1\n01/13/2026,Mug,1,1,1\n", "data.not_a_date", {"row": 3, "column": "Day"}),
        ("Ad name;Cost\nMug;1.200\n", "data.ambiguous_decimal_mark", {}),
        ('{"clicks": 1}\n{"clicks": 2\n', "readers.invalid_json", {"row": 2}),
        (gzip.compress((HEADER + ROW * 99).encode(), mtime=0)[:-20], "readers.unreadable_file", {}),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "readers.unknown_encoding", {}),
        ("<!DOCTYPE html><p>Log in</p>", "readers.document_not_table", {}),
        (b"%PDF-1.7\n" + bytes(range(256)), "readers.document_not_table", {}),
        (b"", "readers.no_rows", {}),
    ],
)
def test_damaged_file_error_names_file_and_cause(
    write_file, monkeypatch, content, expected_code, expected_parameters, use_fast_path
):
    monkeypatch.setattr(delimited, "_MIN_FAST_PATH_BYTE_COUNT", 0 if use_fast_path else 2**30)
    path = write_file(content, "ads.csv")
    with pytest.raises(InputError) as error:
        adwhy.inspect(path)
    assert_message(error.value.message, expected_code, source=path, **expected_parameters)
    assert str(error.value).startswith("ads.csv")


def compress_zip(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("report.csv", content)
    return buffer.getvalue()


def test_zipped_report_is_read_with_explicit_encoding(write_file):
    content = (HEADER + ROW.replace("Mug", "Кружка")).encode("cp1251")
    assert read_table(write_file(compress_zip(content)), encoding="cp1251").get_texts("Ad name").to_list() == ["Кружка"]
    with pytest.raises(InputError) as error:
        read_table(write_file(content), encoding="utf-8")
    assert_message(error.value.message, "readers.decoding_failed", encoding="utf-8")


def test_input_over_size_limit_is_rejected(write_file, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "_MIN_DECOMPRESSED_SIZE_LIMIT", 2**20)
    monkeypatch.setattr(limits, "MAX_ROW_COUNT", 1000)
    with xlsxwriter.Workbook(tmp_path / "sparse.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "Day"), sheet.write("XFD1048576", 1)
    pl.DataFrame({"x": range(1001)}).write_parquet(tmp_path / "long.parquet")
    expected_limits = {
        write_file(gzip.compress(b"0" * 2**23)): (2**20, "decompressed_bytes"),
        write_file(compress_zip(b"0" * 2**23)): (2**20, "decompressed_bytes"),
        write_file(HEADER + ROW * 1001): (1000, "rows"),
        write_file("x," * 6000 + "\n1\n"): (limits.MAX_COLUMN_COUNT, "columns"),
        tmp_path / "long.parquet": (1000, "rows"),
        tmp_path / "sparse.xlsx": (100_000_000, "sheet_cells"),
    }
    for path, (max_size, unit) in expected_limits.items():
        with pytest.raises(InputError) as error:
            read_table(path)
        assert_message(
            error.value.message, "readers.limit_exceeded", max_size=max_size, unit=Message(f"readers.unit_{unit}")
        )


def test_cell_over_length_limit_is_rejected(write_file):
    with pytest.raises(InputError) as error:
        read_table(write_file(HEADER + ROW.replace("Mug", "x" * 1_000_001)))
    assert_message(error.value.message, "readers.cell_too_long", row=2, max_length=1_000_000)


@pytest.mark.parametrize(
    ("interface", "expected_hint"),
    [("python", "`sheet`"), ("cli", "--sheet"), ("web", "Data page"), ("report", "'May', 'June'.")],
)
def test_ambiguous_sheet_hint_depends_on_interface(tmp_path, interface, expected_hint):
    with xlsxwriter.Workbook(tmp_path / "ads.xlsx") as workbook:
        for sheet in map(workbook.add_worksheet, ("May", "June")):
            sheet.write_row(0, 0, ["Ad name", "Impressions", "Clicks"])
            sheet.write_row(1, 0, ["Mug", 100, 2])
    with pytest.raises(InputError) as error:
        read_table(tmp_path / "ads.xlsx")
    with use_interface(interface):
        assert expected_hint in str(error.value)
        assert (str(tmp_path) in str(error.value)) == (interface == "cli")


@pytest.mark.parametrize(
    ("content", "expected_headlines"),
    [
        ('Headline\nTotal\n\nNA\n""\nBuy now, save\nNA\n\n', ["Total", "", "NA", "", "Buy now, save", "NA"]),
        ("Ideas\n\nHeadline,Age\nTotal: Ads,\n,\n\n Hi ,30\n Hi ,30\n,\n", ["Total: Ads", "", " Hi ", " Hi "]),
        ("Headline,Impressions\nTotal care,\nTotal,\n,\nMug,\n", ["Total care", "Total", "", "Mug"]),
        ("Ad ID,Headline,Clicks\n1,Total,3\n2,Mug,1\n2,Mug,2\nTotal,,6\n", ["Total", "Mug", "Mug"]),
    ],
)
def test_keep_all_rows_preserves_drafts_as_typed(write_file, content, expected_headlines):
    path = write_file(content)
    assert read_table([path, path], keep_all_rows=True).get_texts("Headline").to_list() == expected_headlines * 2


def test_known_header_in_data_cell_is_not_a_header(write_file):
    table = read_table(write_file(",utterance,intent\n0,what day is it,date\n1,hello,greeting\n"))
    assert table.get_texts("intent").to_list() == ["date", "greeting"]


def test_saved_mapping_reads_unsupported_language(run_cli, write_file, tmp_path):
    header = "Raportti\nPäivä;Mainos;Näyttökerrat;Klikkaukset;Hinta\n"
    first_path, second_path = (
        write_file(header + "03/04/2026;Sofa;1.200;3;0,40\n"),
        write_file(header + "05/04/2026;Bett;900;1;2,00\n"),
    )
    assert "no column is" in run_cli("inspect", first_path)[1].lower()
    role_options = ("--date", "Päivä", "--impressions", "Näyttökerrat", "--clicks", "Klikkaukset", "--spend", "Hinta")
    options = (
        *role_options,
        "--column",
        "ad_name=Mainos",
        "--day-order",
        "dmy",
        "--save-mapping",
        tmp_path / "fi.toml",
    )
    assert run_cli("inspect", first_path, *options)[0] == 0
    inspection = adwhy.inspect([first_path, second_path], mapping=tmp_path / "fi.toml")
    assert (inspection.ads, inspection.last_day, inspection.totals["spend"]) == (2, date(2026, 4, 5), 2.4)
    assert "Did you mean campaign?" in run_cli("inspect", first_path, "--column", "campain=Päivä")[2]
    assert "Did you mean 'Mainos'?" in run_cli("inspect", first_path, "--column", "ad_name=Maino")[2]
    assert "would be lost" in run_cli("inspect", first_path, "--save-mapping", first_path)[2]


def test_public_tables_match_polars_reader(public_data):
    for path in public_data.glob("*/*.csv*"):
        expected = pl.read_csv(path, infer_schema=False).fill_null("")
        assert read_table(path, keep_all_rows=True).cells.fill_null("").equals(expected), path


def test_readiness_to_explain_copy_requires_enough_ads_for_model():
    for ad_count, is_enough in ((6, False), (60, True)):
        uses = {use.job: use.enough for use in adwhy.inspect(adwhy.simulate_account(ads=ad_count).daily).uses}
        assert uses["Explain the copy"] == uses["Predict click rates"] == is_enough


def test_readiness_counts_duplicate_creatives_once():
    texts = [convert_case(f"Buy now {number}") for number in range(7) for convert_case in (str.upper, str.lower)]
    ads = pl.DataFrame({"Ad ID": map(str, range(14)), "Headline": texts, "Impressions": 1000, "Clicks": range(14)})
    assert adwhy.inspect(ads).uses[0].reason.startswith("7 different")


@pytest.mark.parametrize("convert_case", [str.lower, str.upper, str.title])
def test_identifier_header_is_detected_in_any_case(convert_case):
    assert all(is_identifier_header(convert_case(header)) for header in ("id", "user_id", "Ad ID", "userid"))
    assert not any(is_identifier_header(convert_case(header)) for header in ("amount_paid", "max_bid", "valid"))
    assert all(map(is_identifier_header, ("広告ID", "shopId", "shopID")))
