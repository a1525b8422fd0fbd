"""Exports whose only non-ASCII text is a few ad names."""

import json

import pytest

from adwhy.core.errors import InputError
from adwhy.readers.reader import read_table

HEADER = "Day,Campaign name,Ad set name,Ad name,Ad ID,Impressions,Link clicks,Amount spent (JPY)\n"
NAMES_BY_ENCODING = {
    "cp932": [
        "夏_A 動画_B",
        "バナーA バナーB",
        "新規_訴求A",
        "ﾊﾞﾅｰ1 動画",
        "①キャンペーン 髙橋",
        "商品A 商品B",
        "女性_20代",
    ],
    "euc-jp": ["バナーA 動画_B"],
    "cp949": ["여름_A 영상_B", "배너A 배너B", "이미지"],
    "gb18030": ["夏季_A 视频_B", "新客户优惠", "双十一活动"],
    "cp950": ["夏季_A 影片_B", "橫幅廣告A 促銷B", "週年慶活動"],
    "cp1252": [
        *("Café Été", "Größe Für", "Promoção Verão", "Niño ¡Oferta!", "20€", "It’s", "£5", "Brand® “Best”", "Più"),
        *("Mug™", "Men’s Women’s", "Noël", "Straße", "São", "Küche", "Año", "Anúncio PROMOÇÃO", "A–B", "Crème brûlée"),
    ],
    **{
        encoding: ["Café", "夏_A 🎁"]
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
    },
}


def make_export(names, encoding, days=range(1, 10)):
    rows = (
        f"2026-09-{day:02},Autumn sale,Broad,{name},{101 + index},1000,10,500\n"
        for day in days
        for index, name in enumerate(names)
    )
    return (HEADER + "".join(rows)).encode(encoding)


def read_names(*paths, **options):
    return set(read_table(list(paths), **options).get_texts("Ad name"))


@pytest.mark.parametrize(
    ("encoding", "names"), [(encoding, names) for encoding, cases in NAMES_BY_ENCODING.items() for names in cases]
)
def test_encoding_is_detected_from_few_names(write_file, encoding, names):
    assert read_names(write_file(make_export(names.split(), encoding))) == set(names.split())


@pytest.mark.parametrize("unicode_encoding", ["utf-8-sig", "utf-8", "utf-16"])
def test_explicit_encoding_leaves_unicode_files_readable(write_file, unicode_encoding):
    paths = write_file(make_export(["秋"], "cp932")), write_file(make_export(["夏_A"], unicode_encoding, [11]))
    assert read_names(*paths, encoding="cp932") == {"秋", "夏_A"}


@pytest.mark.parametrize("encoding", ["cp1250", "koi8-r", "iso2022_jp", "utf-7"])
def test_explicit_encoding_may_be_any_codec(write_file, encoding):
    name = "Łódź" if encoding == "cp1250" else "Кружка"
    assert read_names(write_file(make_export([name], encoding)), encoding=encoding) == {name}


def test_file_encoding_applies_to_that_file_alone(write_file, run_cli):
    russian, japanese = (
        write_file(make_export(["Кружка"], "cp1251")),
        write_file(make_export(["バナーA"], "cp932", [11])),
    )
    assert read_names(russian, japanese, encoding={russian: "cp1251"}) == {"Кружка", "バナーA"}
    assert read_names(russian, japanese, encoding=["cp1251", f"{japanese}=cp932"]) == {"Кружка", "バナーA"}

    _, stdout, _ = run_cli("inspect", russian, japanese, "--encoding", f"{russian}=cp1251", "--json")
    assert json.loads(stdout)["totals"]["impressions"] == 10_000
    exit_code, _, stderr = run_cli("inspect", russian, japanese, "--encoding", f"{japanese}=ascii")
    assert exit_code == 2
    assert f"{japanese} cannot be read as ascii" in stderr


@pytest.mark.parametrize(
    ("encoding", "expected_code", "expected_text"),
    [
        ("missing.csv=cp932", "readers.encoding_file_not_found", "missing.csv"),
        (["cp932", "cp1252"], "readers.several_default_encodings", "cp932, cp1252"),
        ("cp0", "readers.decoding_failed", "unknown encoding"),
    ],
)
def test_invalid_encoding_option_is_rejected(write_file, encoding, expected_code, expected_text):
    with pytest.raises(InputError, match=expected_text) as error:
        read_names(write_file(make_export(["Mug"], "ascii")), encoding=encoding)
    assert error.value.message.code == expected_code
