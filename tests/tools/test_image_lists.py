import csv
from pathlib import Path

import numpy as np
import pytest

from tidl_ep import Error
from tidl_ep._data.image_lists import read_image_list
from tidl_ep._data.inputs import Input

ODD = 'c, "d"; e.png'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.png", "b 2.png", ODD, "x,a.png", "bare", "a.xml"):
        Path(name).touch()
    Path("cat").mkdir()


def read(text=None, inputs=("x",)):
    if text is not None:
        Path("list.csv").write_text(text)
    pictures = read_image_list(Path("list.csv"), [Input(name, np.dtype("f"), None) for name in inputs])
    return [(*map(str, picture.paths), picture.label) for picture in pictures]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
@pytest.mark.parametrize("delimiter", ",;\t| ")
@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("inputs", [["x"], ["x", "y"]])
def test_each_way_to_save_a_table(inputs, header, delimiter, quoting, encoding, caplog):
    rows = [(*[name, "a.png"][: len(inputs)], label) for label, name in enumerate(["a.png", "b 2.png", ODD])]
    with Path("list.csv").open("w", encoding=encoding, newline="") as file:
        heading = [*["File name"] * len(inputs), "Class"]
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([heading] * header + rows)
    assert read(inputs=inputs) == rows
    assert not caplog.text


@pytest.mark.parametrize(
    "text",
    [
        ",path,label\n0,a.png,3\n",
        "0,a.png,3\n",
        "label,image\n3,a.png\n",
        "image,width,class_name,class_id\na.png,640,cat,3\n",
        "image,boxes,label\na.png,a.xml,3\n",
        'file,remark,label\na.png,"two\nlines",3\n',
        "file;label;\n;;\na.png;3,0;\n\n",
        "file,label\na.png,3\nfile,label\n",
        '"a.png" , "3"\n',
        "'a.png', '3'\n",
        "a.png,3.0",
        "a.png 3.000000e+00",
    ],
)
def test_the_class_is_found_among_other_columns(text, caplog):
    assert read(text) == [("a.png", 3)]
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "label", "note"),
    [
        ("Export of 01/02/2024\n\nfile,label\na.png,3", 3, "'Export of 01/02/2024' names no image"),
        ("sep=;\nDatei;Klasse\na.png;3", 3, "skipped as a heading"),
        ("ghost 4\na.png 3", 3, "'ghost 4' names no image"),
        ("a.png,cat", None, "no class is read from 'cat'"),
        ("a.png,640,480", None, "no class is read from '640, 480'"),
        ("a.png;1.000", None, "no class is read from '1.000'"),
        ("3,a.png", None, "no class is read from '3'"),
    ],
)
def test_what_is_passed_over_draws_a_note(text, label, note, caplog):
    assert read(text) == [("a.png", label)]
    assert note in caplog.text


def test_a_path_with_a_comma_or_without_a_suffix_needs_no_quotes():
    assert read("x,a.png,3\nbare,4\nb 2.png") == [("x,a.png", 3), ("bare", 4), ("b 2.png", None)]


def test_an_accent_matches_in_both_of_its_spellings():
    for name in ("\u00e9.png", "o\u0308.png"):
        Path(name).touch()
    assert read("e\u0301.png\n\u00f6.png") == [("\u00e9.png", None), ("o\u0308.png", None)]


def test_columns_that_are_named_after_the_inputs_are_matched():
    assert read("right,left\na.png,b 2.png", ["left", "right"]) == [("b 2.png", "a.png", None)]


@pytest.mark.parametrize(
    ("text", "inputs", "message"),
    [
        ("ghost.png,3\na.png,4", "x", "line 1: there is no image 'ghost.png'"),
        ('file,label\n"ghost.png","3"\na.png,4', "x", "line 2: there is no image 'ghost.png'"),
        ("old a.png", "x", "there is no image 'old a.png'"),
        ("ghost.png cat", "x", "there is no image 'ghost.png'"),
        ("a.png\nghost", "x", "line 2: there is no image 'ghost'"),
        ("some words\nand more", "x", "line 1: there is no image 'some words'"),
        ('a.png,"3\na.png,4\n', "x", "line 1: .*quote"),
        ("a.png,b 2.png", "x", "model's 1 inputs, but found 2"),
        ("a.png,3", "xy", "model's 2 inputs, but found 1"),
        ("a.png,ghost.png", "xy", "there is no image 'ghost.png'"),
        ("caf\ufffd.png", "x", "not in UTF-8"),
    ],
)
def test_a_line_that_cannot_be_read_is_named(text, inputs, message):
    with pytest.raises(Error, match=message):
        read(text, inputs)
