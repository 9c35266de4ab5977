"""Fuzzes the readers of users' files with Atheris; see scripts/support/fuzz_python.sh.

A reader may refuse its input with its own error. Any other exception, a numeric warning or a hang is a finding.
"""

import logging
import math
import os
import re
import sys
import tempfile
import warnings
from contextlib import suppress
from pathlib import Path

import atheris
import numpy as np
import onnx
from PIL import Image

with atheris.instrument_imports(
    include=[
        "tidl_ep._data",
        "tidl_ep._importers",
        "tidl_ep._packages",
        "tidl_ep._compiler.quantize.range_file",
        "tidl_ep._compiler.detect",
        "tidl_ep._protobuf",
    ]
):
    from support.caffe_models import NETWORKS, CaffeNet
    from support.detectors import FAMILIES, detector
    from support.lowering import lower_whole
    from support.onnx_graphs import GraphBuilder
    from support.tflite_models import CASES, network

    from tidl_ep import Error
    from tidl_ep._compiler.detect.description import NotObeyedError, describe
    from tidl_ep._compiler.detect.tail import replace_tail
    from tidl_ep._compiler.graph import ir
    from tidl_ep._compiler.graph.engine import Executable
    from tidl_ep._compiler.options import Options
    from tidl_ep._compiler.quantize.range_file import RangeFile
    from tidl_ep._data.image_lists import read_image_list
    from tidl_ep._data.images import Picture
    from tidl_ep._data.inputs import Input, model_inputs
    from tidl_ep._data.labels.sources import read_labels
    from tidl_ep._data.labels.tables import read_class_names, read_label_map
    from tidl_ep._engine import Error as EngineError
    from tidl_ep._importers.caffe.convert import convert_caffe
    from tidl_ep._importers.interface import Request
    from tidl_ep._importers.tflite.convert import convert_tflite
    from tidl_ep._importers.ti_config import keys
    from tidl_ep._importers.ti_config.prepare import prepare
    from tidl_ep._importers.ti_folder import reading
    from tidl_ep._packages.manifest import Manifest, Sample

SUBJECT = Path("subject")
NUMBERS = [b"0", b"1", b"2", b"3", b"4", b"6", b"-1", b"-2", b"256", b"16384", b"16777216", b"0.5", b"1e-40", b"1e29"]
NUMBERS += [b"3e38", b"-3e38", b"1e300", b"1e-320", b"inf", b"nan", b"1 1", b"1 2 3"]
WORDS = [*range(-3, 10), 255, 1 << 15, 1 << 20, (1 << 31) - 1, -(1 << 31), 0x7FC00000]


def import_config():
    g = GraphBuilder()
    onnx.save(g.model(g.op("Relu", g.conv(g.input([1, 3, 8, 8]), 3, 4, name="c"), name="r")), "m.onnx")
    Image.new("RGB", (9, 7)).save("a.png")
    Path("list.txt").write_text("a.png 1\na.png\n")
    Path("raw.bin").write_bytes(bytes(768))
    files = 'inputNetFile = "m.onnx"\noutputNetFile = net.bin # comment\noutputParamsFile = io_\n'
    data = "inData = list.txt", "inData = raw.bin\ninFileFormat = 1", "inFileFormat = 4", "sampleInData = a.png"
    seeds = [f"{files}{source}\n{key} = 1\n" for source in data for key in keys.KEYS]
    seeds.append(
        f"{files}{data[0]}\ninDataNamesList = x0\noutDataNamesList = c:0,r:0\ninDataNorm = 1\ninMean = 1 2 3\n"
    )

    def read(content):
        if re.search(rb"(?<![A-Za-z0-9])[/\\]|\.\.", content.replace(b"\0", b"")):
            return  # stay in the scratch folder
        with suppress(Error):
            prepared = prepare(keys.read_config(SUBJECT, {"modelType": "onnx"}))
            shapes = [target.shape or () for target in model_inputs(prepared.model)]
            if all(math.prod(filter(None, shape)) < 1e5 for shape in [*shapes, prepared.images.resize_to or ()]):
                prepared.frames[0].load()

    return seeds, read


def image_list():
    for name in ("a.png", "b 2.png", "c,d.png", "bare"):
        Path(name).touch()
    seeds = ["# photos\na.png 1\nb 2.png\nc,d.png,3\nbare\n", 'a.png "b 2.png" 4\n']
    table = 'Title\n,x,y,remark,label\n0,a.png,"b 2.png","two\nlines","3"\n,,,,\n1,"c,d.png",bare,,4.0\n'
    seeds += [table.replace(",", delimiter) for delimiter in ",;\t| "]

    def read(_):
        for names in ("x", "xy"):
            with suppress(Error):
                for picture in read_image_list(SUBJECT, [Input(name, np.dtype("f"), None) for name in names]):
                    assert len(picture.paths) == len(names) and all(path.exists() for path in picture.paths)

    return seeds, read


def labels():
    pictures = [Picture((Path(name),)) for name in ("a.png", "b 2.png")]
    forms = [Path(name) for name in ("labels.json", "yolo/a.txt", "voc/a.xml")]
    for path in forms:
        path.parent.mkdir(exist_ok=True)
        path.symlink_to(SUBJECT.absolute())
    box = "<bndbox><xmin> 1</xmin><ymin> 1</ymin><xmax> 5</xmax><ymax> 3</ymax></bndbox>"
    seeds = [
        "a.png 1\nb 2.png 3\n",
        'Title\nfile;size;label\n"a.png"; 4;cat\nb 2; 5;sea lion\n',
        "1\n2\n",
        "0: cat\n1: dog\n",
        "0 0.5 0.5 0.2 0.2\n1 0.1 0.2 0.5 0.3 0.2 0.6\n",
        '{"a": 1,\n"b 2": 2}',
        '{"images": [{"id": 1, "file_name": "a.png", "width": 9, "height": 9}],\n"categories": [{"id": 2}],\n'
        '"annotations": [{"image_id": 1, "category_id": 2, "iscrowd": 0, "bbox": [1, 2, 3, 4]}]}',
        f"<annotation>\n<size><width> 9</width></size>\n<object><name>cat</name>{box}</object>\n</annotation>",
    ]

    def read(_):
        for source in (SUBJECT, forms[0], forms[1].parent, forms[2].parent):
            with suppress(Error):
                assert read_labels(source, pictures).truths.keys() <= {0, 1}
        for reader in (read_class_names, read_label_map):
            for source in (SUBJECT, forms[0]):
                with suppress(Error):
                    assert reader(source)

    return seeds, read


def caffe():
    seeds, every = [], CaffeNet()
    for build in NETWORKS.values():
        start = len(every.text)
        build(every)
        seeds.append(f'input: "data"\ninput_dim: [1, 4, 11, 14]\n{every.text[start:]}')
    first = 'layer {\nname: "in" type: "Input" top: "data"\ninput_param { shape { dim: 1 dim: 4 dim: 5 dim: 5 } }\n}\n'
    for rest in (
        '"ArgMax" argmax_param { axis: 1 top_k: 1 }',
        '"Upsample" upsample_param { scale: 2 stride_h: 3 }',
        '"Pooling" top: "m" pooling_param { kernel_size: 2 stride: 2 } }\n'
        'layer { type: "Upsample" bottom: "a" bottom: "m" top: "b" upsample_param { upsample_h: 5 pad_out_w: true }',
        '"Axpy" bottom: "data" bottom: "data"',
        '"Bias" bottom: "data" bias_param { axis: 0 num_axes: -1 }',
        '"Clip" clip_param { min: 0 max: 1 } include { phase: TEST } exclude { stage: "a" }',
        '"Reshape" reshape_param { axis: 1 num_axes: 2 shape { dim: -1 } }',
        '"Flatten" flatten_param { axis: 1 end_axis: 2 }',
    ):
        seeds.append(f'{first}layers {{ name: "a" bottom: "data" top: "a" type: {rest} }}\n')
    every.blobs = {name: blobs for name, blobs in every.blobs.items() if blobs}
    _, weights = every.save(Path())

    def read(_):
        with suppress(Error):
            onnx.checker.check_model(convert_caffe(SUBJECT, weights))

    return seeds, read


def tflite():
    def read(_):
        with suppress(Error):
            onnx.checker.check_model(convert_tflite(Request(SUBJECT)))

    return [network(name).save(SUBJECT).read_bytes() for name in CASES], read


def ranges():
    tensors = [ir.Tensor(name, (1, 2)) for name in "ab"]
    graph = ir.Graph([], tensors, [ir.Layer("conv", "layer", [], tensors)])
    formats = (
        ir.Quantization(np.dtype("uint8"), np.float32([0.5, 0.25]), np.int32([3, 0])),
        ir.Quantization(np.dtype("int16"), np.float32([0.125]), np.int32([0])),
    )
    RangeFile(SUBJECT).write(graph, dict(zip(tensors, formats, strict=True)), symmetric=False)

    def read(_):
        try:
            stored = RangeFile(SUBJECT).read(tensors)
        except ValueError as error:
            assert "quant_params_proto_path" in str(error)
            return
        for span, _ in stored.values():
            assert np.isfinite([span.low, span.high]).all() and (span.low <= 0).all() and (span.high >= 0).all()

    return [SUBJECT.read_text()], read


def model_folder():
    g = GraphBuilder()
    onnx.save(g.model(g.conv(g.input([1, 3, 8, 8]), 3, 4)), "m.onnx")
    Path("subject.yaml").symlink_to(SUBJECT)
    session = (
        "session:\n  model_path: model/m.onnx\n  artifacts_folder: a\n  input_mean: [1, 2, 3]\n  input_scale: 0.5\n"
    )
    options = f"  runtime_options:\n    a: &a {{b: 1}}\n    {reading.RANGES_OPTION}: r\n    c: !!python/tuple [1, x]\n"
    steps = (
        "resize: 9\n  crop: [8, 8]",
        "resize_with_pad: [true, corner]\n  pad_color: [1, 2, 3]",
        "reverse_channels: no",
    )
    seeds = [f"task_type: x\n{session}{options}  input_optimization: false\npreprocess:\n  {step}\n" for step in steps]

    def read(_):
        with suppress(Error):
            folder = reading.model_folder(Path("subject.yaml"))
            assert folder.artifacts and all(isinstance(value, str) for value in folder.options().values())
            assert folder.preprocessing() and folder.task != 0

    return seeds, read


def package():
    sample = Sample("model/m.onnx", "a", {"x": "s/0.npy"}, {"y": "s/1.npy"})
    files = dict.fromkeys(["model/m.onnx", "a/onnxrtMetaData.txt", "s/0.npy", "s/1.npy"], "0")
    seeds = [Manifest("1", {}, 1, int(bool(alone)), sample, alone, files).encode().decode() for alone in (None, sample)]

    def read(content):
        with suppress(Error):
            contents = Manifest.decode(content)
            for name in (*contents.files, contents.sample.model, contents.sample.artifacts):
                assert (
                    Path(os.path.normpath(Path("inside", name))).is_relative_to("inside") and b"\0" not in name.encode()
                )

    return seeds, read


def detector_prototxt():
    cases = [detector(family) for family in FAMILIES]
    options = Options.parse({"object_detection:meta_layers_names_list": SUBJECT})

    def read(_):
        try:
            description = describe(options, str)
        except (EngineError, NotObeyedError):
            return
        for case in (case for case in cases if f'"{description.heads[0].boxes.tensor}"' in case.prototxt):
            try:
                rewritten = replace_tail(case.model, description, str).model
            except (EngineError, NotObeyedError):
                continue
            Executable(lower_whole(rewritten))  # what the reader accepts, the engine must load

    return [case.prototxt for case in cases], read


def mutator(seeds):
    """Changes of bytes seldom keep a file readable, so most changes are to whole numbers and lines."""
    lines = sorted({line for seed in seeds for line in seed.encode().splitlines(keepends=True)})

    def mutate(content, limit, seed):
        rng, own = np.random.default_rng(seed), content.splitlines(keepends=True)
        numbers, kind = list(re.finditer(rb"(?<=[ \[])-?\d[\d.e-]*", content)), rng.integers(3)
        if kind == 0 and numbers:
            start, end = numbers[rng.integers(len(numbers))].span()
            return (content[:start] + NUMBERS[rng.integers(len(NUMBERS))] + content[end:])[:limit]
        if kind == 1:
            own.insert(rng.integers(len(own) + 1), lines[rng.integers(len(lines))])
            return b"".join(own)[:limit]
        return atheris.Mutate(content, limit)

    return mutate


def mutate_in_place(content, limit, seed):
    """A FlatBuffer is held together by offsets, so most changes keep its length and replace a byte or a word."""
    rng = np.random.default_rng(seed)
    if len(content) < 12 or rng.integers(8) == 0:
        return atheris.Mutate(content, limit)
    words = np.frombuffer(content, "<i4", len(content) // 4).copy()
    small = np.flatnonzero(np.abs(words.astype(np.int64)) < 1 << 12)  # sizes, indices and options, but no weights
    for _ in range(rng.integers(1, 4)):
        if small.size and rng.integers(3):
            words[rng.choice(small)] = rng.choice(WORDS)
        else:
            words.view(np.uint8)[rng.integers(8, words.nbytes)] = rng.integers(rng.choice([8, 256]))
    return words.tobytes()


def main():
    targets = {target.__name__: target for target in (import_config, image_list, labels, caffe, tflite, ranges)}
    targets |= {"model_folder": model_folder, "package": package, "detector_prototxt": detector_prototxt}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(f"name a fuzzer: {', '.join(targets)}")
    folder = Path("build/fuzz", sys.argv[1]).resolve()
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    os.chdir(tempfile.mkdtemp(dir=folder))
    seeds, read = targets[sys.argv[1]]()
    binary = isinstance(seeds[0], bytes)
    for index, seed in enumerate(seeds):
        (corpus / f"seed{index}").write_bytes(seed if binary else seed.encode())
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)

    def test_one(content):
        SUBJECT.write_bytes(content)
        read(content)

    flags = [
        "-max_total_time=600",
        f"-max_len={8192 if binary else 4096}",
        "-timeout=20",
        "-print_final_stats=1",
        f"-artifact_prefix={folder}/",
    ]
    mutate = mutate_in_place if binary else mutator(seeds)
    atheris.Setup([sys.argv[0], *flags, *sys.argv[2:], str(corpus)], test_one, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
