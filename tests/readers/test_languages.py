"""Headers, words, numbers, currencies and dates in each interface language."""

import subprocess
import sys
from datetime import date

import pytest
from babel.dates import format_date
from babel.numbers import format_currency, format_decimal

import adwhy
from adwhy.data.dates import parse_date_range
from adwhy.readers.exports.column_roles import has_japanese_headers
from adwhy.readers.reader import read_table

# Currency, then Google's day, status, campaign, impressions, clicks, cost and conversions; a paused status; a total.
GOOGLE_EXPORTS = {
    "es": "EUR|Día|Estado de la campaña|Campaña|Impr.|Clics|Coste|Conversiones|En pausa|Total: Cuenta",
    "es_MX": "MXN|Día|Estado de la campaña|Campaña|Impr.|Clics|Costo|Conversiones|Detenida|Total: Cuenta",
    "pt": "BRL|Dia|Status da campanha|Campanha|Impr.|Cliques|Custo|Conversões|Pausada|Total: Conta",
    "de": "EUR|Tag|Kampagnenstatus|Kampagne|Impr.|Klicks|Kosten|Conversions|Pausiert|Gesamt: Konto",
    "fr": "EUR|Jour|État de la campagne|Campagne|Impr.|Clics|Coût|Conversions|Mise en veille|Total\u00a0: Compte",
    "it": "EUR|Giorno|Stato della campagna|Campagna|Impr.|Clic|Costo|Conversioni|In pausa|Totale: account",
    "id": "IDR|Hari|Status kampanye|Kampanye|Tayangan|Klik|Biaya|Konversi|Dijeda|Total: Akun",
    "ko": "KRW|일|캠페인 상태|캠페인|노출수|클릭수|비용|전환수|일시중지됨|전체: 계정",
    "zh_Hans": "CNY|日期|广告系列状态|广告系列|展示次数|点击次数|费用|转化次数|已暂停|总计：账号",
    "zh_Hant": "TWD|日期|廣告活動狀態|廣告活動|曝光|點擊|費用|轉換|已暫停|總計：帳戶",
}


@pytest.mark.parametrize("locale", GOOGLE_EXPORTS)
def test_google_export_is_read_in_each_language(write_file, locale):
    currency, *headers, paused, total = GOOGLE_EXPORTS[locale].split("|")
    symbol_locale = "es" if locale == "es_MX" else locale  # In Mexico a peso is a bare dollar sign.

    def format_row(labels, impressions, clicks, spend, conversions):
        metrics = [format_decimal(value, locale=locale) for value in (impressions, clicks, conversions)]
        money = format_currency(spend, currency, locale=symbol_locale)
        if locale in ("es_MX", "zh_Hant"):
            money = f"{currency} {format_decimal(spend, locale=locale)}"
        return "\t".join([*labels, *metrics[:2], money, metrics[2]])

    days = [format_date(date(2026, 8, day), "full", locale=locale) for day in (4, 5)]
    rows = [
        format_row([days[0], paused, "A"], 12400, 310, 12050, 2.5),
        format_row([days[1], paused, "B"], 900, 12, 400, 1),
        format_row(["", total, " --"], 99000, 999, 99000, 9),
    ]
    path = write_file("\n".join(["\t".join(headers), *rows]))
    result = adwhy.inspect(path)
    assert result.totals == {"impressions": 13300, "clicks": 322, "spend": 12450, "conversions": 3.5}
    assert (result.first_day, result.last_day, result.currency) == (date(2026, 8, 4), date(2026, 8, 5), currency)
    assert read_table(path).row_metadata["status"].to_list() == ["stopped"] * 2
    assert not has_japanese_headers(read_table(path))


@pytest.mark.parametrize(
    ("platform", "headers"),
    [
        ("Meta", "Nombre del anuncio,Impresiones,Clics (todos),Clics en el enlace,Importe gastado (EUR),Compras"),
        ("Meta", "nome_do_anuncio,impressoes,cliques_todos,cliques_no_link,valor_usado_brl,compras"),
        ("Meta", "Name der Anzeige,Impressionen,Klicks (alle),Link-Klicks,Ausgegebener Betrag (EUR),Käufe"),
        ("Meta", "Nom de la publicité,Impressions,Clics (tous),Clics sur un lien,Montant dépensé (EUR),Achats"),
        ("Meta", "Nome dell’inserzione,Impression,Clic (tutti),Clic sul link,Importo speso (EUR),Acquisti"),
        ("Meta", "Nama iklan,Impresi,Klik (Semua),Klik Tautan,Jumlah yang dibelanjakan (USD),Pembelian"),
        ("Meta", "广告名称,展示次数,点击量（全部）,链接点击量,已花费金额 (USD),购物次数"),
        ("TikTok", "Nombre del anuncio,Impresiones,Clics (todos),Clics (destino),Coste,Conversiones"),
        ("TikTok", "Anzeigenname,Impressionen,Klicks (alle),Klicks (Ziel),Kosten,Conversions"),
        ("TikTok", "광고 이름,노출수,클릭수(전체),클릭수(목적지),비용,전환수"),
        ("TikTok", "广告名称,展示量,点击量（全部）,点击量（目标页面）,消耗,转化量"),
    ],
)
def test_translated_headers_prefer_link_clicks(write_file, platform, headers):
    result = adwhy.inspect(write_file(f"{headers}\nMug,3100,95,40,52.15,3\n"))
    assert result.totals == {"impressions": 3100, "clicks": 40, "spend": 52.15, "conversions": 3}
    assert (result.platform, result.ads) == (platform, 1)


@pytest.mark.parametrize(
    "prefix",
    [
        "Sum of ",
        "SUM of ",
        "Suma de ",
        "Soma de ",
        "Summe von ",
        "Somme de ",
        "Somma di ",
        "Jumlah dari ",
        "합계 : ",
        "求和项:",
        "加總 - ",
        "合計 / ",
        "Sum - ",
    ],
)
def test_pivot_prefix_is_ignored(write_file, prefix):
    result = adwhy.inspect(write_file(f"Ad name,{prefix}Impressions,{prefix}Cost (EUR)\nMug,900,4.5\n"))
    assert (result.totals["impressions"], result.totals["spend"], result.currency) == (900, 4.5, "EUR")


@pytest.mark.parametrize(
    ("header", "currency"),
    [("cost (eur)", "EUR"), ("Cost (net)", None), ("Spend (CA$)", "CAD"), ("Spend ($)", None), ("costInUsd", "USD")],
)
def test_currency_is_read_from_the_spend_header(write_file, header, currency):
    assert adwhy.inspect(write_file(f"Ad name,Impressions,{header}\nMug,900,4.5\n")).currency == currency


def test_pivot_average_or_count_is_not_a_metric(write_file):
    result = adwhy.inspect(write_file("Ad name,Sum of Impressions,Average of Cost,Count of Clicks\nMug,900,4.5,2\n"))
    assert (result.totals["spend"], result.totals["clicks"]) == (None, None)


def test_ambiguous_header_needs_another_in_its_language(write_file):
    result = adwhy.inspect(write_file("Tag,Data,Ad name,Impressions\nsummer,none,Mug,900\n"))
    assert result.unused_columns == ("Tag", "Data")


def test_dot_groups_thousands_in_a_decimal_comma_language(write_file):
    text = "Nama iklan,Impresi,Jumlah yang dibelanjakan (IDR)\nMug,900,25.000\n"
    assert adwhy.inspect(write_file(text)).totals["spend"] == 25000
    assert adwhy.inspect(write_file(text + "Rug,100,1711.8\n")).totals["spend"] == 1736.8


@pytest.mark.parametrize("locale", [*GOOGLE_EXPORTS, "pt_PT", "en", "ja"])
@pytest.mark.parametrize("style", ["medium", "long", "full"])
def test_dates_round_trip_through_babel(locale, style):
    days = [date(2026, month, day) for month in range(1, 13) for day in (1, 17, 18, 19, 20, 21, 22, 23)]
    assert [parse_date_range(format_date(day, style, locale=locale), "dmy") for day in days] == [
        (day, day) for day in days
    ]


@pytest.mark.parametrize(
    "cell",
    ["mar., 19 de may. de 2026", "mar. 19/05/2026", "Mai 19, 2026", "19-mag-26", "19.05.26", "2026. 5. 19. (화)"],
)
def test_weekday_is_never_read_as_a_month(cell):
    assert parse_date_range(cell, "dmy") == (date(2026, 5, 19),) * 2


@pytest.mark.parametrize("cell", ["maio de 2026", "Mai 2026", "2026년 5월", "2026年5月"])
def test_month_name_gives_the_whole_month(write_file, cell):
    result = adwhy.inspect(write_file(f"Month,Ad name,Impressions\n{cell},Mug,900\n"))
    assert (result.first_day, result.last_day) == (date(2026, 5, 1), date(2026, 5, 31))


def test_english_export_does_not_import_babel(write_file):
    path = write_file('Report\n"May 18, 2026 - May 19, 2026"\nAd name,Impressions,Cost\nMug,"1,200",€4.50\n')
    script = "import sys, adwhy; adwhy.inspect(sys.argv[1]); sys.exit('babel' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script, path], check=False).returncode == 0
