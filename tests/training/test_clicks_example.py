"""examples/clicks.py, on files in which only a cross of two columns predicts the label."""

import gzip
import importlib
import re
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

HEADER = ["site", "ad", "noise", "split", "label"]


def table(count=500):
    values = np.random.default_rng(0).integers(0, [2, 2, 5], (count, 3))
    return [
        [f"café {a}", f"ad{b}", str(c), "test" if number % 5 == 0 else "train", str(a ^ b)]
        for number, (a, b, c) in enumerate(values, 1)
    ]


def text_of(rows, delimiter=",", newline="\n"):
    return "".join(delimiter.join(row) + newline for row in rows)


ROWS = [HEADER, *table()]
TEXT = text_of(ROWS)


@pytest.fixture
def clicks(monkeypatch, capsys, tmp_path):
    """Runs the script on a file with this content, and gives what it prints."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)

    def run(content, *flags, name="data.csv", split=("--split-column", "split")):
        if content is not None:
            Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        monkeypatch.setattr("sys.argv", ["clicks.py", name, "--bits", "12", *split, *flags])
        importlib.import_module("clicks").main()
        return capsys.readouterr().out

    return run


def test_it_learns_a_cross(clicks):
    printed = clicks(TEXT, "--epochs", "4", "--learning-rate", "0.5")
    assert re.fullmatch(r"28 steps on 3 columns\ntest AUC 1.0000, .* 100 rows\n", printed)
    assert (
        float(
            re.search(r"AUC ([\d.]+)", clicks(TEXT, "--learning-rate", "0.5", "--ignore", "ad"))[1]
        )
        < 0.7
    )


def test_the_three_ways_to_split_agree(clicks):
    expected = clicks(TEXT)
    assert clicks(TEXT, "--ignore", "split", split=()) == expected
    train, test = ([row[:3] + row[4:] for row in ROWS if row[3] != x] for x in ("test", "train"))
    Path("test.csv").write_text(text_of(row[::-1] for row in test), encoding="utf-8")
    assert clicks(text_of(train), split=("--test", "test.csv")) == expected


def test_it_resumes(clicks):
    clicks(TEXT, "--checkpoints", "saved")
    assert clicks(TEXT, "--checkpoints", "saved", "--epochs", "2") == clicks(TEXT, "--epochs", "2")


SAME = {
    "bom and crlf": "\ufeff" + text_of(ROWS, newline="\r\n"),
    "cr": text_of(ROWS, newline="\r"),
    "semicolons": "sep=;\n" + text_of(ROWS, ";"),
    "tabs": text_of(ROWS, "\t"),
    "padded": text_of(ROWS, " , "),
    "quoted": text_of([f'"{cell}"' for cell in row] for row in ROWS),
    "title and blank rows": "Clicks,,,,\n\n" + text_of(ROWS, newline="\n,,,,\n\n"),
    "unnamed columns": text_of([str(i or ""), *row, ""] for i, row in enumerate(ROWS)),
    "capitals": TEXT.replace("label", "Label").replace("test", "TEST"),
    "decomposed accents": TEXT.replace("é", "e\u0301", 100),
    "invisible": TEXT.replace(",3,", ",\u200b3\0,", 20),
    "numbers": TEXT.replace(",3,", ",3.0,", 20).replace(",4,", ",4.00E+00,", 20),
    "booleans": TEXT.replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
}


@pytest.mark.parametrize("form", SAME)
def test_spreadsheet_forms_give_the_same_result(clicks, form):
    assert clicks(SAME[form]) == clicks(TEXT)


def test_gzip_and_other_encodings(clicks):
    expected = clicks(TEXT)
    assert clicks(gzip.compress(TEXT.encode()), name="data.csv.gz") == expected
    assert clicks(TEXT.encode("utf-16"), "--encoding", "utf-16") == expected
    with pytest.raises(SystemExit, match="cannot read"):
        clicks(gzip.compress(TEXT.encode())[:-20], name="data.csv.gz")


REFUSED = {
    "cannot read data.csv": None,
    "save it as CSV UTF-8": TEXT.encode("cp1252"),
    "header with a column 'label'": TEXT.replace("label", "clicked"),
    "needs one column 'ad'": TEXT.replace("noise", "ad"),
    "needs one column 'split'": TEXT.replace("split", "fold"),
    "no rows under its header": text_of([HEADER]),
    "no test rows": TEXT.replace("test", "train"),
    "must have both labels": TEXT.replace("test,1", "test,0"),
    "line 502: has 2 cells, but the header has 5": TEXT + "a,b\n",
    "line 504: 'label' must be .*, but is ''": TEXT + 'a,"b,\nc",d,train,1\na,b,c,train,\n',
    "line 502: 'split' must be .*, but is ''": TEXT + "Total,,,,250\n",
    "line 502: .*check its quotes": TEXT + 'a,"b,c,train,1\n' + TEXT,
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(clicks, message):
    with pytest.raises(SystemExit, match=message):
        clicks(REFUSED[message])


def test_memory_does_not_grow_with_the_file(clicks):
    peaks = []
    for count in (500, 500, 5000):  # the first run imports
        rows = ([f"user {i}", *row[1:]] for i, row in enumerate(table(count)))
        Path("data.csv").write_text(text_of([HEADER, *rows]))
        tracemalloc.start()
        clicks(None)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 100_000


def test_shards_without_ray_say_what_to_install(clicks, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "opwright.ray", raising=False)
    with pytest.raises(SystemExit, match=r"error: opwright.ray needs Ray"):
        clicks(TEXT, "--shards", "2")
