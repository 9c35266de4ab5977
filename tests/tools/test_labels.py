import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tidl_ep import Error
from tidl_ep._data.images import Picture
from tidl_ep._data.labels.masks import read_mask
from tidl_ep._data.labels.matching import Labels
from tidl_ep._data.labels.sources import read_labels
from tidl_ep._data.labels.tables import read_class_names, read_label_map
from tidl_ep._tools.evaluation.numbering import choose_numbering

PICTURES = [Picture((Path("val", name),)) for name in ("a.jpg", "b 2.jpg", "é.png")]


@pytest.fixture(autouse=True)
def _empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def written(name, text, encoding="utf-8"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding)
    return Path(name)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "text",
    [
        "a.jpg 3\nb 2.jpg 1\né.png 2\nother.jpg 7\n",
        'Test set\r\n\r\nfile;width;label\r\n"é.png";64;2,0\r\n;;\r\nA.JPG;32;3\r\nb 2.jpg;8;1\r\nTotal;;\r\n',
        ",id,class_name,class_id\n0,a,cat,3\n1,b 2,dog,1\n2,e\u0301,emu,2\n",
        "# by class\n3\tC:\\data\\val\\a.jpg\n1\tC:\\data\\val\\b 2.jpg\n2\tC:\\data\\val\\é.png\n",
        "label\n3\n1\n2\n",
        "file,width,label\n,px,\na.jpg,9,3\nb 2.jpg,9,1\né.png,9,2\n",
    ],
)
def test_lists_of_classes(text, encoding):
    assert read_labels(written("labels.csv", text, encoding), PICTURES).truths == {0: 3, 1: 1, 2: 2}


def test_names_json_and_arrays():
    named = read_labels(written("names.txt", "a.jpg sea lion\nz.jpg ant\né.png cat\n"), PICTURES)
    assert (named.truths, named.order) == ({0: "sea lion", 2: "cat"}, ["ant", "cat", "sea lion"])
    np.save("y.npy", np.array([[3], [1], [2]]))
    for source in ("y.npy", [3, 1, 2], written("y.json", '{"a": 3, "b 2.jpg": "1", "é.png": 2}')):
        assert read_labels(source, PICTURES).truths == {0: 3, 1: 1, 2: 2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,3\nb 2.jpg,1.234\né.png,2\n", "line 2"),
        ("a.jpg,3,4\n", "which cell"),
        ("file,width,label\na.jpg,3,\n", "none of"),
        ("a.jpg 3\na.jpg 4\n", "twice"),
        ("3\n1\n", "2 entries for 3"),
    ],
)
def test_doubtful_lists_are_refused(text, message):
    with pytest.raises(Error, match=message):
        read_labels(written("labels.csv", text), PICTURES)


def test_equal_names_in_several_folders():
    pictures = [Picture((Path(folder, "1.jpg"),)) for folder in ("cat", "dog")]
    assert read_labels({"x/dog/1.jpg": 1, "cat/1.jpg": 0, "emu/1.jpg": 2}, pictures).truths == {0: 0, 1: 1}
    with pytest.raises(Error, match="several images"):
        read_labels({"1.jpg": 0}, pictures)


def test_boxes_in_each_format():
    note = {"image_id": 7, "category_id": 3, "bbox": [10, 10, 40, 20]}
    content = {"images": [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 50}], "annotations": [note]}
    written("coco/_annotations.json", json.dumps(content), "utf-8-sig")
    written("yolo/a.txt", "3 0,3 0,4 0,4 0,4\r\n\r\n")
    written("outline/a.txt", "3.0 0.1 0.2 0.5 0.3 0.2 0.6\n")
    box = "<bndbox><xmin>10</xmin><ymin>10</ymin><xmax>50.0</xmax><ymax>30</ymax></bndbox>"
    size = "<size><width>100</width><height>50</height></size>"
    written("voc/a.xml", f"<annotation>{size}<object><name>3</name>{box}</object></annotation>")
    for folder in ("coco", "yolo", "outline", "voc"):
        found = read_labels(folder, PICTURES).truths[0]
        np.testing.assert_allclose(np.divide(found.corners, found.extent * 2), [[0.1, 0.2, 0.5, 0.6]])
        assert found.keys == [3]
    assert read_labels("yolo", PICTURES).truths[2].keys == []
    written("yolo/é.txt", "\n0 30 20 40 20\n")
    with pytest.raises(Error, match=r"line 2.*fractions"):
        read_labels("yolo", PICTURES)
    del note["bbox"]
    with pytest.raises(Error, match="lacks 'bbox'"):
        read_labels(written("bad.json", json.dumps(content)), PICTURES)


def test_masks():
    Path("masks").mkdir()
    Image.fromarray(np.uint8([[0, 255]])).convert("RGB").save("masks/a_mask.png")
    Image.fromarray(np.uint8([[0, 1, 255]])).convert("P").save("masks/é.png")
    Image.new("RGB", (2, 2), "red").save("masks/b 2.png")
    paths = read_labels("masks", PICTURES).truths
    assert (read_mask(paths[0], True).tolist(), read_mask(paths[0], False).tolist()) == ([[0, 1]], [[0, -1]])
    assert read_mask(paths[2], True).tolist() == [[0, 1, -1]]
    with pytest.raises(Error, match="in colour"):
        read_mask(paths[1], False)


def test_class_names_and_maps():
    for name, text in {
        "a.txt": "cat\r\nsea lion\r\n",
        "b.txt": "{0: 'cat',\n 1: 'sea lion'}",
        "c.csv": "id,name\n0,cat\n1,sea lion\n",
        "config.json": '{"id2label": {"1": "sea lion", "0": "cat"}}',
    }.items():
        assert read_class_names(written(name, text)) == {0: "cat", 1: "sea lion"}
    assert read_label_map(written("map.csv", "label;class\n7;0\nsea lion;1\n")) == {7: 0, "sea lion": 1}
    assert read_label_map(written("map.csv", "Our map\n\nclass,label\n0,7\n")) == {7: 0}


def test_numberings():
    def chosen(labels, count, pairs=(), names=None, given=None):
        return choose_numbering(labels, names or {}, given, count, lambda: pairs).classes

    numbers = Labels("classes", {}, [3, 5])
    assert chosen(numbers, 10, [(3, 4), (3, 0), (5, 1), (5, 2)]) == {3: 3, 5: 5}
    assert chosen(numbers, 1001) == chosen(numbers, 10, [(3, 4), (5, 6), (5, 6)]) == {3: 4, 5: 6}
    assert chosen(numbers, 1001, [(3, 3)] * 3) == chosen(numbers, 1001, given=0) == {3: 3, 5: 5}
    assert chosen(numbers, 10, given={5: 0}) == {5: 0}
    coco = Labels("boxes", {}, [1, 9], order=[1, 4, 9])
    assert (chosen(coco, 3), chosen(coco, 10)) == ({1: 0, 9: 2}, {1: 1, 9: 9})
    yolo, people = Labels("boxes", {}, [0, 11, 79]), [(0, 0)] * 9
    assert chosen(yolo, None, [*people, (11, 12), (79, 89), (79, 89)]) == {0: 0, 11: 12, 79: 89}
    assert chosen(yolo, 91, [(0, 1), (11, 13), (79, 90)]) == {0: 1, 11: 13, 79: 90}
    folders = Labels(
        "classes", {}, ["Sea_lion", "n01440764"], {x: x for x in ("Sea_lion", "n01440764")}, ["Sea_lion", "n01440764"]
    )
    assert chosen(folders, 9, names={2: "n01440764 tench", 7: "sea lion, seal"}) == {"Sea_lion": 7, "n01440764": 2}
    with pytest.raises(Error, match="--classes"):
        chosen(folders, 9)
    with pytest.raises(Error, match="from 3 to 5"):
        chosen(numbers, 4)
