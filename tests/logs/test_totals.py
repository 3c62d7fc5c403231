import gzip
import sys

import pytest

from satcore import logs
from support import data_file

CLEAN = "variant,views,clicks\n007,1200,30\n7,50,2\ncafé,10,0\n007,300,5\n"
EXPECTED = {"007": (1500, 35), "7": (50, 2), "café": (10, 0)}


@pytest.fixture
def read(tmp_path):
    def read(content, name="totals.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        columns = {"arm": "variant", "count": "views", "reward": "clicks"}
        totals = logs.read_totals(path, **{**columns, **options})
        return dict(zip(totals.arms, zip(totals.counts, totals.sums, strict=True), strict=True))

    return read


SAVED_AS = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.rstrip(),
    "byte order mark": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title rows": "Clicks by variant, March\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n7,", "\n\n,,\n7,") + ",,\n\n",
    "unseen characters": CLEAN.replace("variant,views", "va\xadri\u200bant,\uff56iews"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("variant,views", "Variant,VIEWS"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "thousands": CLEAN.replace("1200", '"1,200"'),
    "floats": CLEAN.replace("1200", "1.2e3").replace(",50,", ",50.0,"),
    "decimal commas": CLEAN.replace(",", ";").replace("1200", "1.200,0"),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(read, form):
    assert read(SAVED_AS[form]) == EXPECTED


def test_compression_encodings_and_odd_file_names(read):
    assert read(gzip.compress(CLEAN.encode()), "totals.csv.gz") == EXPECTED
    assert read(CLEAN, "it's [1].csv" if sys.platform == "win32" else "it's [1]*.csv") == EXPECTED
    for encoding in ("utf-16-le", "utf-16-be", "utf-8"):
        marked = f"\ufeff東京\n{CLEAN}".encode(encoding)
        assert read(marked) == read(gzip.compress(marked), "totals.csv.gz") == EXPECTED
    for encoding in ("cp1252", "utf-16-le", "utf-32"):
        assert read(CLEAN.encode(encoding), encoding=encoding) == EXPECTED
        with pytest.raises(ValueError, match="name its encoding"):
            read(CLEAN.encode(encoding))


def test_names_stay_text(read):
    column = 'x"); DROP TABLE cells; --'
    text = '"x""); DROP TABLE cells; --",views,clicks\n#1,1,0\nNULL,2,0\n"a,""b""\nc",3,0\n'
    assert read(text, arm=column) == {"#1": (1, 0), "NULL": (2, 0), 'a,"b"\nc': (3, 0)}


def test_two_spellings_of_an_accent_are_one_arm(read):
    assert read(CLEAN + "cafe\u0301,5,1\n")["café"] == (15, 1)


def test_integer_arms(read):
    text = CLEAN.replace("café", str(2**63 - 1))
    assert read(text, arm_type=int) == {7: (1550, 37), 2**63 - 1: (10, 0)}
    with pytest.raises(ValueError, match=r"row 3 .*'café'.* no integer"):
        read(CLEAN, arm_type=int)


def test_without_a_count_a_row_counts_once(read):
    assert read("variant,clicks\na,TRUE\na,false\nb,-2.5\n", count=None) == {
        "a": (2, 1),
        "b": (1, -2.5),
    }


def test_an_ambiguous_mark_needs_the_option(read):
    text = "variant;views;clicks\na;10;1,234\n"
    with pytest.raises(ValueError, match=r"row 1 .*1,234.*decimal option"):
        read(text)
    assert read(text, decimal=",") == {"a": (10, 1.234)}
    assert read(text, decimal=".") == {"a": (10, 1234)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("variant,views,clicks\n", "no rows"),
        ("variant,shown,clicks\n", "no column 'views'; the columns are 'variant', 'shown', 'cl"),
        ("variant,views,clicks,views\na,1,1,1\n", "more than one column is named 'views'"),
        (CLEAN + ",1,1\n", "row 5 .* no arm"),
        (CLEAN + "x,,1\n", "row 5 .* empty count"),
        (CLEAN + "x,n/a,1\n", "row 5 .* no number: 'n/a'"),
        (CLEAN + "x,1,nan\n", "row 5 .* no number: 'nan'"),
        (CLEAN + "x,-1,0\n", "row 5 .* negative"),
        (CLEAN + "x,0,1\n", "row 5 .* count of 0"),
        (CLEAN + "x,1\n", "line 6 has fewer fields"),
        (CLEAN + "x,y,1,1\n", "line 6 has more fields"),
        (CLEAN + '"x,1,1\ny,1,1\n', "line 6 has a quotation mark"),
    ],
)
def test_bad_files(read, text, message):
    with pytest.raises(ValueError, match=f"totals.csv: .*{message}"):
        read(text)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"none\.csv"):
        logs.read_totals(tmp_path / "none.csv", arm="a", reward="b")


def test_the_caption_contest():
    path = data_file("captions/651_summary_KLUCB.csv")
    totals = logs.read_totals(path, arm="target_id", count="count", reward="funny")
    assert len(totals.arms) == 9250
    assert (totals.sums / totals.counts > 0.15).sum() == 151


@pytest.mark.parametrize(
    "words", ["Ja Nein", "WAHR FALSCH", "VRAI FAUX", "Sí No", "Sim Não", "DOĞRU YANLIŞ", "Да Нет"]
)
def test_yes_and_no_in_other_languages(words, tmp_path):
    yes, no = words.split()
    (path := tmp_path / "log.csv").write_text(f"arm,reward\na,{yes}\na,{no}\nb,{no}\n", "utf-8")
    assert logs.read_totals(path, arm="arm", reward="reward").sums.tolist() == [1, 0]


def test_a_feature_in_such_words_keeps_its_categories(tmp_path):
    (path := tmp_path / "log.csv").write_text("arm,reward,language\na,1,ja\nb,0,ne\n")
    assert logs.read(path, features="language").features["language"].tolist() == ["ja", "ne"]


def test_other_columns_settle_the_decimal_mark_unless_they_disagree(tmp_path):
    def counts(first, second):
        rows = f"arm;n;reward;x;y\na;30.000;5;2.809,54;{first}\nb;900;7;{second};1\n"
        (path := tmp_path / "daily.csv").write_text(rows)
        return logs.read_totals(path, arm="arm", count="n", reward="reward").counts.tolist()

    assert counts("1", "1.200,00") == [30_000, 900]
    for cells in (("0.5", "1.200,00"), ("1", "1,200.00"), ("1,2", "3,4")):
        with pytest.raises(ValueError, match="set the decimal option"):
            counts(*cells)
