"""A price list as people save it gives the clean result, or a message that names the cause."""

import pytest

from hermes_orm.errors import BadInput
from hermes_orm.prices import Rates, load_prices

CLEAN = "model,input,output,cache_read,cache_write\nm,2.5,10,0.25,\n"


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "prices.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_prices(str(path))

    return load


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(CLEAN, id="clean"),
        pytest.param("\ufeff" + CLEAN.replace("\n", "\r\n"), id="excel"),
        pytest.param(CLEAN.replace("\n", "\r"), id="old-mac"),
        pytest.param(' Model , INPUT,Output,Cache Read,cache-write\n M , "2.5" ,10, .25, \n', id="typed"),
        pytest.param("\n,,\n" + CLEAN.replace("\n", "\n \n,,,,\n"), id="blank-rows"),
        pytest.param(CLEAN.replace("\n", ",,\n"), id="empty-columns-after"),
        pytest.param(",model,input,output,cache_read\n,m,2.5,10,0.25", id="empty-column-before"),
        pytest.param("output,model,input,cache_read,cache_write\n$10.00 ,m,$ 2.50,US$0.25", id="dollars-short-row"),
        pytest.param(CLEAN.replace(",", ";"), id="semicolons"),
        pytest.param(CLEAN.replace(",", "\t"), id="tabs"),
        pytest.param(CLEAN.replace(",", " | "), id="bars"),
        pytest.param("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), id="decimal-commas"),
        pytest.param('model,input,output,cache_read\nm,"2,50 $",10,"0,250"', id="quoted-decimal-commas"),
        pytest.param("Model\nRates, per 1M tokens; by us\nAs of;2026-06-01\n\n" + CLEAN.replace(",", ";"), id="titles"),
        pytest.param("# Ours\n" + CLEAN + "# Old, and wrong\n#m,1,1,1,1\n", id="comments"),
        pytest.param(CLEAN + CLEAN, id="header-twice"),
        pytest.param("|model|input|output|cache_read|\n|:--|--:|---|---|\n|m|2.5|10|.25|", id="markdown"),
        pytest.param(CLEAN.replace("\n", "\n,$/1M,$/1M\n", 1), id="row-of-units"),
        pytest.param('Who,model,input,output,cache_read,Notes\n#1,m,2.5,10,.25,"one, two\nJune 1, 2026"', id="remarks"),
        pytest.param("model,input,output,cache_read,Bemerkung\nm,2.5,10,.25,good, cheap", id="unquoted-remark"),
        pytest.param("model,input,output,cache_read,Context,currency\nm,2.5,10,.25,200000,usd", id="harmless-columns"),
        pytest.param(",model,input,output,cache_read\n0,m,2.5,10,0.25", id="index-of-pandas"),
        pytest.param("model,Input ($/1M tokens),Output price,cacheRead\nm,2.5,10,0.25", id="units-in-headers"),
        pytest.param("model,provider,input,output,cache_read,cache_write\nm,-,2.5,10,0.25,N/A", id="marks-for-blanks"),
    ],
)
def test_saved_forms_give_the_clean_result(load, content):
    assert load(content).rates("m", "", None) == Rates(2.5, 10, 0.25, None)


@pytest.mark.parametrize(
    "since",
    [
        *("2026/06/15", "2026.6.15", "15 Jun 2026", "15-Jun-26", "June 15, 2026", "Monday, 15th of June 2026"),
        *("15/06/2026", "6/15/26", "15.06.2026", "6/15/2026 12:00:00 AM", "2026-06-15 00:00:00 UTC"),
    ],
)
def test_a_date_that_has_one_reading_is_that_day(load, since):
    prices, midnight = load(f"model;since;input\nm;{since};2\n"), 1781481600
    assert [prices.rates("m", "", midnight - 1), prices.rates("m", "", midnight)] == [None, Rates(2)]


@pytest.mark.parametrize("row", ["Total,,2", "Grand total:,,2", "AVERAGE,,#DIV/0!", "Sum,,2000000", ",Subtotal,2"])
def test_a_row_that_sums_up_the_others_is_no_model(load, row):
    assert load(f"model,provider,input\nm,,2\n{row}\n").digest == load("model,input\nm,2\n").digest


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_the_fence_around_a_list_that_was_copied_from_a_chat_is_no_model(load, fence):
    assert [row.model for row in load(f"{fence}csv\nmodel,input\nm,2\n{fence}\n").rows] == ["m"]


def test_a_model_or_a_remark_can_hold_the_word_total(load):
    prices = load("model,input,notes\ntotal-7b,2,\nm,3,Total\n")
    assert [prices.rates("total-7b", "", None), prices.rates("m", "", None)] == [Rates(2), Rates(3)]


def test_beside_decimal_commas_a_dotted_date_begins_with_the_day(load):
    prices, june = load("model;since;input\nm;01.06.2026;0,5\n"), 1780272000
    assert [prices.rates("m", "", june - 1), prices.rates("m", "", june)] == [None, Rates(0.5)]


@pytest.mark.parametrize(
    ("rate", "expected"), [("1,500.25", 1500.25), ("1.500,25", 1500.25), ("1 500", 1500), ("1.500", 1.5)]
)
def test_thousands_are_read_where_nothing_else_can_be_meant(load, rate, expected):
    assert load(f"model;input\nm;{rate}\n").rates("m", "", None).input == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("model,input\n", "only a header"),
        (CLEAN + "n;2;8\n", "row 3: its cells are not separated as in the header"),
        ("m,2,5\n", "row 1: 'm' is no header"),
        ("a,1,2\n" + CLEAN, "row 1: this row has rates, but is above the header"),
        ("Rates in EUR\n" + CLEAN, "row 1: .* says 'EUR'"),
        ("USD per 1000 tokens\n" + CLEAN, "row 1: .* says 'per 1000'"),
        (CLEAN + "All rates per token\n", "row 3: .* says 'per token'"),
        ("model,input,output\n,$/1K,$/1K\nm,1,2\n", "row 2: .* says '/1K'"),
        ("model,input,Output (€)\nm,1,2\n", "says '€'"),
        ("model,input,output_cost_per_token\nm,1,2\n", "says 'per token'"),
        ("model,input,currency\nm,1,NOK\n", "the currency is 'NOK'"),
        ("model,input,unit\nm,1,1K tokens\n", "says 'per 1K'"),
        ("modle,input\nm,1\n", "'modle' .* Rename it to model"),
        ("model,provder,input\nm,x,1\n", "'provder' .* Rename it to provider"),
        ("model,Vendor,input\nm,x,1\n", "'Vendor' .* Rename it to provider"),
        ("model,Valid from,input\nm,,1\n", "'Valid from' .* Rename it to since"),
        ("model,input,ouptut\nm,1,\n", "'ouptut' .* Rename it to output"),
        ("model,input,completion\nm,1,2\n", "'completion' .* holds numbers or dates"),
        ("model,input,until\nm,1,2026-06-01\n", "'until' .* holds numbers or dates"),
        ("model,input,output,notes\nm,2,5,8\n", "row 2: there are too many cells"),
        ('model,input,notes\nm,2,"cheap\nn,3,"dear\n', "row 2: a quotation mark is not closed"),
        ("model;input;output\nm;1,500;0,5\n", "row 2: input is '1,500', whose comma .* 1,5000 .* 1500"),
        ("model;input;output\nm;1.500;0,5\n", "row 2: input is '1.500', whose point"),
        ("model,input\nm,1.2.3\n", "not a number"),
        ("model,since,input\nm,01.06.2026,2\n", "could be 2026-01-06 or 2026-06-01"),
        ("model,since,input\nm,25/06/26,2\n", "could be 2025-06-26 or 2026-06-25"),
        ("model,since,input\nm,Jun-26,2\n", "no date"),
        ("model,since,input\nm,31 Jun 2026,2\n", "no date"),
        ("model,since,input\nm,46174,2\n", "no date"),
        pytest.param("model,input," + "x," * 200, "more than 200 columns", id="wide"),
        ("model,input,cache_reed\nm,1,2\n", "'cache_reed' .* Rename it to cache_read"),
        ("model,input,Input\nm,1,2\n", "input is there twice"),
        ("input,output\n1,2\n", "model is missing"),
        ("model\nm\n", "no column of rates"),
        ("model,input\n\nm,2,5\n", "row 3: there are too many cells"),
        ("model,input,\nm,2,5\n", "row 2: there are too many cells"),
        ('model,input\nm,"1,500"\n', "row 2: input is '1,500', whose comma"),
        ("model,input\nm,€2\n", "another currency"),
        ("model,input\nm,2 EUR\n", "another currency"),
        ("model,input\nm,CA$2\n", "another currency"),
        ("model,input\nm,-$2\n", "negative"),
        ("model,input\nm,($2.00)\n", "negative"),
        ("model,input\nm,NaN\n", "not a number"),
        ("model,input\nm,inf\n", "not a number"),
        ("model,input\nm,1_0\n", "not a number"),
        ("model,input\nm,1e999\n", "more than 1,000,000"),
        ("model,input\n,2\n", "row 2: model is blank"),
        ("model,input\nm\u200b,2\n", "invisible character"),
        ("model,provider,input,output\nm,2,8\n", "provider is '2', which is no name"),
        ("model,since,input\nm,01/02/2026,2\n", "row 2: since is '01/02/2026'.*YYYY-MM-DD"),
        ('model,input\n"m,2\nn,3\n', "row 2: a quotation mark is not closed"),
        pytest.param("model,input\n" + "m" * 200_000, "row 2: field larger", id="long-cell"),
        pytest.param(CLEAN + "\n" * 1_000_000, "larger than 1,000,000 bytes", id="large-file"),
        pytest.param(CLEAN.encode("utf-16"), "UTF-16", id="utf-16"),
        pytest.param("model,input\ncafé,2\n".encode("cp1252"), "row 2: the text is not UTF-8", id="windows-1252"),
        pytest.param(b"PK\x03\x04\x14\0", "workbook", id="xlsx"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(load, content, message):
    with pytest.raises(BadInput, match=rf"prices\.csv.*{message}"):
        load(content)


@pytest.mark.parametrize("name", ["absent.csv", "."])
def test_a_path_that_is_no_file_is_bad_input(tmp_path, name):
    with pytest.raises(BadInput, match=r'cannot be read .* "published"'):
        load_prices(tmp_path / name)
