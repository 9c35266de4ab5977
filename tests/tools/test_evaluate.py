import io
import json
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.onnx_graphs import GraphBuilder

import tidl_ep

COLOURS = {"blue": (0, 0, 200), "green": (0, 200, 0), "red": (200, 0, 0)}
DECODER = """
import numpy as np

def boxes(outputs, size):
    for number, plane in enumerate(outputs["planes:0"][0]):
        rows, columns = np.nonzero(plane > 0.5)
        if len(rows):
            return [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1, 0.9, number]]
    return []
"""


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """Each photo is a coloured box on black. The models tell its colour, for the photo or for each pixel."""
    folder = tmp_path_factory.mktemp("evaluate")
    for number, (name, colour) in enumerate(COLOURS.items()):
        (folder / "photos" / name).mkdir(parents=True)
        (folder / "masks" / name).mkdir(parents=True)
        for index in range(2):
            image, mask = Image.new("RGB", (64, 32)), Image.new("L", (64, 32), 3)
            image.paste(colour, box := (8 + 8 * index, 8, 40, 24)), mask.paste(number, box)
            image.save(folder / f"photos/{name}/{index}<b>.png"), mask.save(folder / f"masks/{name}/{index}<b>.png")
    weights = np.vstack([np.eye(3)[::-1], np.zeros(3)]).reshape(4, 3, 1, 1)
    for model, batch in (("classifier", 4), ("segmenter", 1), ("twin", 1)):
        g = GraphBuilder()
        x = g.input([batch, 3, 32, 32])
        if model == "segmenter":
            outputs = [g.op("Conv", x, weights, [0, 0, 0, 0.3], name="planes")]
        else:
            outputs = [g.op("Flatten", g.op("GlobalAveragePool", g.op("Conv", x, 7.3 * weights[:3])), name="scores")]
            outputs += [g.op("Neg", outputs[0], name="opposite")] if model == "twin" else []
        onnx.save(g.model(*outputs), folder / f"{model}.onnx")
        images = tidl_ep.Preprocessing(scale=[1 / 255], resize="pad")
        tidl_ep.compile(folder / f"{model}.onnx", folder / "photos", folder / model, images=images)
    return folder


@pytest.fixture(autouse=True)
def _linked(compiled, tidl):
    for path in compiled.iterdir():
        Path(path.name).symlink_to(path)


def main_score(result):
    return result["scores"][0]["name"], result["scores"][0]["in_float"], result["scores"][0]["compiled"]


def test_classes_from_folders_and_lists(tidl):
    line = "evaluate classifier.onnx classifier --json --data"
    for flags in ("photos", "photos --labels photos"):
        result = tidl(f"{line} {flags}")
        assert (main_score(result), result["images"], result["labelled"]) == (("top-1", 100, 100), 6, True)
    assert result["scores"][0]["low"] < result["scores"][0]["difference"] == result["scores"][0]["high"] == 0
    Path("list.txt").write_text("photos/red/0<b>.png 2\nphotos/blue/0<b>.png 1\nphotos/green/0<b>.png\n")
    assert main_score(tidl(f"{line} list.txt")) == ("top-1", 50, 50) and "want of a label" in tidl.errors
    assert main_score(tidl(f"{line} photos --labels list.txt")) == ("top-1", 50, 50)
    Path("names.txt").write_text("red\ngreen\nblue\n")
    assert main_score(tidl(f"{line} photos --labels photos --classes names.txt"))[1] == pytest.approx(33.33, abs=0.01)
    assert not tidl(f"{line} photos/red")["labelled"]
    assert "labels hold mask" in tidl(f"{line} photos --labels masks", status=1)

    arrays = np.eye(3, dtype=np.float32)[[2, 1, 0, 0], :, None, None] * np.full((32, 32), 0.2)
    assert tidl_ep.evaluate("classifier.onnx", "classifier", arrays, [0, 1, 2, 1]).scores[0].compiled == 75


def test_masks_and_boxes_through_the_letterbox(tidl):
    line = "evaluate segmenter.onnx segmenter --data photos --json"
    assert main_score(tidl(f"{line} --labels masks")) == main_score(tidl(line)) == ("mIoU", 100, 100)
    assert "holds the class 4" in tidl(f"{line} --labels masks --label-map 1", status=1)

    Path("decoder.py").write_text(DECODER)
    files = sorted(Path("photos").glob("*/*.png"))
    images = [{"id": i, "file_name": f"{path.parent.name}/{path.name}"} for i, path in enumerate(files)]
    notes = [
        {"image_id": i, "category_id": 10 * (i // 2), "bbox": [8 + i % 2 * 8, 8, 32 - i % 2 * 8, 16]} for i in range(6)
    ]
    Path("coco.json").write_text(json.dumps({"images": images, "annotations": notes}))
    line += " --decoder decoder.py:boxes"
    assert main_score(tidl(f"{line} --labels coco.json")) == main_score(tidl(line)) == ("AP", 100, 100)
    assert "no function 'other'" in tidl(f"{line} --decoder decoder.py:other", status=1)


def test_the_gate_and_the_report(tidl):
    """Pixels far beyond the calibrated range are clipped, which makes grey of the brightest colours."""
    Image.new("RGB", (32, 32), (250, 200, 0)).save("<i>.png")
    line = "evaluate segmenter.onnx segmenter --data <i>.png --data photos --scale 1"
    result = tidl(f"{line} --max-loss 90 --json")
    assert result["passed"] and result["scores"][0]["difference"] < -1 and result["changed"][0]["name"] == "<i>.png"
    assert "--max-loss is 1" in tidl(f"{line} --max-loss 1 --html report.html", status=1)
    page = Path("report.html").read_text()
    assert page.count("data:image/jpeg") == 2 * len(result["changed"]) and "&lt;i&gt;.png" in page and "<i>" not in page
    Path("list.txt").write_text("0\n" * 7)
    assert "is an input" in tidl(f"{line} --labels list.txt --html list.txt", status=1)


def test_a_doubt_is_asked_on_a_terminal_only(tidl, monkeypatch):
    line = "evaluate twin.onnx twin --data photos --json"
    assert "classes:scores:0 (" in tidl(line, status=1)
    assert main_score(tidl(f"{line} --layout classes:scores:0")) == ("top-1", 100, 100)
    monkeypatch.setattr(sys, "stdin", type("Terminal", (io.StringIO,), {"isatty": lambda _: True})("7\n2\n"))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert main_score(tidl(line))[1] == 0 and "2  classes:opposite:0" in tidl.errors


def test_compile_aims_at_the_same_score(tidl):
    line = "compile segmenter.onnx --data photos --mean 3 --scale 1/500 -o aimed"
    for labels in ("--labels masks", ""):
        accuracy = tidl(f"{line} {labels} --max-loss 0.5 --json")["accuracy"]
        _, in_float, compiled = main_score(tidl(f"evaluate segmenter.onnx aimed --data photos {labels} --json"))
        assert (accuracy["float_score"], accuracy["score"]) == pytest.approx((in_float, compiled), abs=1e-3)
        assert compiled >= in_float - 0.5
    assert "--max-loss too" in tidl(f"{line} --labels masks", status=1)
