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
    ],
)
def test_saved_forms_give_the_clean_result(load, content):
    assert load(content).rates("m", "", None) == Rates(2.5, 10, 0.25, None)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("model,input\n", "only a header"),
        ("model;input\nm;2,5\n", "row 1: .* semicolons"),
        ("model\tinput\nm\t2\n", "row 1: .* tabs"),
        ("My prices,,\n" + CLEAN, "row 1: 'My prices' is no header"),
        ("model,input,cache_reed\nm,1,2\n", "'cache_reed' .* Rename it to cache_read"),
        ("model,input,Input\nm,1,2\n", "input is there twice"),
        ("input,output\n1,2\n", "model is missing"),
        ("model\nm\n", "no column of rates"),
        ("model,input\n\nm,2,5\n", "row 3: there are too many cells"),
        ("model,input,\nm,2,5\n", "row 2: there are too many cells"),
        ('model,input\nm,"2,5"\n', "row 2: input is '2,5', whose comma"),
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
