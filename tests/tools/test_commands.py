from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PIL import Image
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.tool_models import HOSTILE_NAMES, hostile_names, small_classifier

import tidl_ep


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classifier")
    g, model = small_classifier()
    onnx.save(model, folder / "m.onnx")
    (folder / "photos").mkdir()
    for index in range(4):
        Image.fromarray(g.rng.integers(0, 256, (32, 32, 3), np.uint8)).save(folder / f"photos/{index}.png")
    tidl_ep.compile(folder / "m.onnx", folder / "photos", folder / "art", images=tidl_ep.Preprocessing(scale=[1 / 255]))
    return folder


@pytest.fixture
def classifier(compiled, tidl):
    for path in compiled.iterdir():
        Path(path.name).symlink_to(path)
    return onnx.load("m.onnx")


def test_check_names_what_stays_behind_and_writes_nothing(classifier, tidl):
    before = set(Path().iterdir())
    result = tidl("check m.onnx --json")
    (odd,) = [node for node in result["nodes"] if node["subgraph"] is None]
    assert (odd["name"], result["subgraphs"], result["offloaded_share"]) == ("odd", 2, 1)
    assert odd["reason"] in tidl("check m.onnx") and odd["remedy"]
    assert "1 of" in tidl("check m.onnx --strict", status=1)
    assert set(Path().iterdir()) == before


def test_check_foretells_the_compilation_and_obeys_options(classifier, tidl):
    assert tidl("check m.onnx --json") == tidl("inspect art --json")["placement"]
    denied = tidl("check m.onnx --option deny_list:layer_name=head --json")
    work = {node["name"]: node["multiply_accumulates"] for node in denied["nodes"]}
    assert work["head"] == 16 * 16 * 32 * 16 * 9
    assert denied["offloaded_share"] == pytest.approx(1 - work["head"] / sum(work.values()))
    assert "99.9%" in tidl("check m.onnx --option deny_list:layer_name=scores")


def test_run_saves_outputs_and_ranks_classes(classifier, tidl):
    result = tidl("run m.onnx art --data photos --scale 1/255 -o out/y.npz --top 3 --json")
    saved = np.load("out/y.npz")["scores:0"]
    pixels = np.asarray(Image.open("photos/2.png"), np.float32).transpose(2, 0, 1)[None] / 255
    (expected,) = run_on_cpu(classifier, {"x0": pixels})
    assert saved.shape == (4, 1, 10)
    np.testing.assert_allclose(saved[2], expected, atol=0.03 * np.abs(expected).max())
    assert result["classes"][2]["classes"] == np.argsort(-saved[2, 0])[:3].tolist()


def test_image_flags_are_stored_and_given_ones_win(classifier, tidl):
    def scores(flags, folder="art"):
        return tidl(f"run m.onnx {folder} --data photos/0.png --top 3 {flags} --json")["classes"][0]["scores"]

    assert scores("") == scores("--scale 1/255") != scores("--scale 1")
    assert scores("--bgr") == scores("--bgr --scale 1/255") != scores("")
    assert tidl("compare m.onnx art --data photos --json") == tidl(
        "compare m.onnx art --data photos --scale 1/255 --json"
    )
    (stored,), (plain,) = (
        tidl_ep.run("m.onnx", "art", "photos/0.png", images=x) for x in (None, tidl_ep.Preprocessing())
    )
    assert stored["scores:0"].max() == pytest.approx(scores("")[0]) != plain["scores:0"].max()

    tidl("compile m.onnx --data photos --scale 1/255 --bgr --resize-to 40 -o bgr --option accuracy_level=0")
    assert tidl("inspect bgr --json")["images"] == {"scale": [1 / 255], "bgr": True, "resize_to": [40, 40]}
    assert scores("", "bgr") == scores("--bgr --resize-to 40", "bgr") != scores("--rgb", "bgr")


def test_arrays_neither_store_image_flags_nor_mind_stored_ones(classifier, tidl):
    np.save("x.npy", np.random.default_rng(0).random((2, 3, 32, 32), np.float32))
    tidl("run m.onnx art --data x.npy --top 1")
    assert "--scale" in tidl("run m.onnx art --data x.npy --top 1 --scale 1/255", status=1)
    tidl("compile m.onnx --data x.npy -o arrays --option accuracy_level=0")
    assert "images" not in Path("arrays/onnxrtMetaData.txt").read_text()


def test_compile_takes_bits_options_and_a_number_of_frames(classifier, tidl):
    line = "compile m.onnx --data photos --frames 2 --bits 16 --option accuracy_level=0 --json"
    assert (tidl(line)["frames"], "using 2 of the 4 frames" in tidl.errors) == (2, True)
    result = tidl("inspect m.onnx.tidl --json")
    assert (result["options"]["accuracy_level"], result["calibration_frames"]) == ("0", 2)
    assert "uint8" not in {layer["stored_type"] for layer in result["layers"]}


def test_inspect_counts_work_and_memory(classifier, tidl):
    result = tidl("inspect art --json")
    (layer,) = [layer for layer in result["layers"] if layer["tensor"] == "block1.relu:0"]
    assert (layer["kind"], layer["shape"], layer["nodes"]) == ("conv", [1, 16, 16, 16], ["block1.conv1", "block1.relu"])
    assert layer["multiply_accumulates"] == 16**4 * 9
    assert 16 * 16 * 9 <= layer["weight_bytes"] <= 16 * 16 * 9 * 2 + 256
    assert layer["traffic_bytes"] >= layer["weight_bytes"] + 2 * 16**3
    assert result["arena_bytes"] >= 2 * 16**3 and result["version"] == tidl_ep.__version__
    assert "block1.relu:0" in tidl("inspect art")


def test_bench_times_both_providers_and_every_layer(classifier, tidl):
    result = tidl("bench m.onnx art --runs 3 --json")
    assert (result["threads"], tidl("bench m.onnx art --runs 1 --threads 2 --json")["threads"]) == (1, 2)
    assert [x["tensor"] for x in result["layers"]] == [x["tensor"] for x in tidl("inspect art --json")["layers"]]
    assert all(0 < result[side]["least_ms"] <= result[side]["median_ms"] for side in ("offloaded", "cpu_provider"))
    assert "times the CPU provider's speed" in tidl("bench m.onnx art --runs 1")


def test_bench_names_the_machine(classifier, tidl, monkeypatch):
    monkeypatch.setenv("TIDL_EP_ISA", "scalar")
    machine = tidl("bench m.onnx art --runs 1 --json")["machine"]
    assert (machine["kernel_family"], machine["tidl_ep"]) == ("scalar", tidl_ep.__version__)
    assert all(machine[name] for name in ("architecture", "processor", "onnxruntime"))


def test_open_sizes(tidl):
    g = GraphBuilder()
    onnx.save(g.model(g.conv(g.input([1, 3, 8, 8], declared=["n", 3, "h", "w"]), 3, 2, name="file")), "m.onnx")
    for width in (8, 12):
        Image.fromarray(g.rng.integers(0, 256, (6, width, 3), np.uint8)).save(f"{width}.png")
    tidl("compile m.onnx --data 8.png --size 16x16 -o art")
    assert tidl("inspect art --json")["multiply_accumulates"] is None
    assert tidl("inspect art --shape x0=1x3x5x7 --json")["multiply_accumulates"] == 5 * 7 * 2 * 27
    assert "leaves open" in tidl("bench m.onnx art", status=1)
    assert tidl("run m.onnx art --data 8.png --data 12.png -o y.npz --overlay masks --json")["arrays"] == {
        "file:0": [2, 1, 2, 16, 16]
    }
    result = tidl("run m.onnx art --data 8.png --data 12.png -o y.npz --overlay masks --size none --json")
    assert result["arrays"] == {"file:0/0": [1, 2, 6, 8], "file:0/1": [1, 2, 6, 12]}
    changed = (np.asarray(Image.open("masks/1_12.png")) != np.asarray(Image.open("12.png"))).any(2)
    np.testing.assert_array_equal(changed, np.load("y.npz")["file:0/1"][0].argmax(0) == 1)


def test_no_result_replaces_a_file_that_the_command_reads(tidl):
    g = GraphBuilder()
    onnx.save(g.model(g.conv(g.input([1, 3, 8, 8]), 3, 16)), "m.onnx", save_as_external_data=True, location="m.data")
    Path("frames").mkdir()
    np.savez("frames/x.npz", **g.feeds())
    tidl("compile m.onnx --data frames -o art")
    for command in ("run m.onnx art --data frames -o", "compare m.onnx art --data frames --html"):
        for path in ("m.data", "art/onnxrtMetaData.txt", "frames/x.npz"):
            assert "is an input of this command" in tidl(f"{command} {path}", status=1)
    for _ in range(2):
        tidl("compare m.onnx art --data frames --html frames/report.html")


def test_an_output_that_is_no_tensor_is_named(tidl):
    g = GraphBuilder()
    onnx.save(g.model(g.op("SplitToSequence", g.conv(g.input([1, 3, 8, 8]), 3, 4), name="parts")), "m.onnx")
    Image.new("RGB", (8, 8), "red").save("a.png")
    tidl("compile m.onnx --data a.png -o art")
    for flags in ("--top 1", "--overlay masks", "-o y.npz"):
        assert "'parts:0' is not a tensor of numbers" in tidl(f"run m.onnx art --data a.png {flags}", status=1)


def test_names_stay_text_on_the_terminal(tidl):
    g, model = hostile_names()
    onnx.save(model, "m.onnx")
    np.savez("x.npz", **g.feeds())
    tidl("compile m.onnx --data x.npz -o art")
    for line in ("check m.onnx", "inspect art", "compare m.onnx art --data x.npz", "bench m.onnx art --runs 1"):
        out = tidl(line)
        assert "[bold red]{{ 7*7 }}[/]" in out and r"up\x1b[2J\n\u202eright" in out and "\x1b" not in out


def test_the_pictures_in_the_artifacts_are_well_formed_and_name_everything(tidl):
    g, model = hostile_names()
    onnx.save(model, "m.onnx")
    tidl_ep.compile("m.onnx", g.feeds(), "art")
    for name in ("runtimes_visualization.svg", "subgraph_0_tidl_net.bin.svg"):
        picture = ElementTree.parse(f"art/tempDir/{name}").getroot()
        assert {element.tag.partition("}")[2] for element in picture.iter()} == {
            "svg",
            "g",
            "path",
            "title",
            "rect",
            "text",
        }
        assert all(name in "".join(picture.itertext()) for name in HOSTILE_NAMES[:3])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check ghost.onnx", "cannot read the model ghost.onnx"),
        ("check photos/0.png", "not an ONNX model"),
        ("check m.onnx --option tensor_bits", "takes KEY=VALUE"),
        ("check m.onnx --html m.onnx", "is an input of this command"),
        ("run m.onnx art --data list.txt -o photos/0.png", "is an image"),
        ("check m.onnx --html photos", "is a folder"),
        ("check m.onnx --custom-ops ghost.so", "ghost.so"),
        ("compile m.onnx", "--data is needed"),
        ("compile m.onnx --data photos --bits 7", "tensor_bits"),
        ("compile m.onnx --data photos --scale 1/0", "--scale takes finite numbers"),
        ("compile m.onnx --data photos --mean nan", "--mean takes finite numbers"),
        ("compile m.onnx --data photos --size big", "--size takes a width"),
        ("compile m.onnx --data photos -o m.onnx", "m.onnx"),
        ("run m.onnx art --data photos", "say what to do"),
        ("run m.onnx photos --data photos --top 1", "photos"),
        ("run m.onnx art --data photos --scale 1/255 --overlay masks", "is not a mask"),
        ("inspect ghost", "ghost"),
        ("inspect art --shape x0=1x3x9x9", "does not fit"),
        ("import ghost.txt", "cannot read ghost.txt"),
        ("import ghost.txt --numFrames", "needs a value"),
    ],
)
def test_an_error_is_one_line(line, message, classifier, tidl):
    (error,) = tidl(line, status=1).splitlines()
    assert error.startswith("error: ") and message in error


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tidl_ep.Preprocessing(mean=[np.nan]), "mean must be finite"),
        (lambda: tidl_ep.Preprocessing(scale="1/255"), "scale must be finite numbers"),
        (lambda: tidl_ep.Preprocessing(resize_to=256), "a width and a height"),
        (lambda: tidl_ep.Runtime(threads=-1), "threads must be 0 to"),
        (lambda: tidl_ep.Runtime(custom_op_libraries="ops.so"), "a list of paths"),
        (lambda: tidl_ep.run("m.onnx", "art", [Image.new("RGB", (32, 32))]), "an object of the type Image"),
    ],
)
def test_python_arguments_are_checked_as_flags_are(call, message, classifier):
    with pytest.raises(tidl_ep.Error, match=message):
        call()


def test_a_mean_and_a_scale_may_be_arrays():
    given = tidl_ep.Preprocessing(np.array([1, 2, 3]).reshape(3, 1, 1), [1])
    assert given == tidl_ep.Preprocessing((1.0, 2.0, 3.0))
