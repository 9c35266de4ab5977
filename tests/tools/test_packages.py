"""`package` and `verify`."""

import io
import json
import shutil
import stat
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from support.networks import residual_network
from support.programs import command_line, finished
from support.tool_models import small_classifier

import tidl_ep
from tidl_ep._packages.archive import digests


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    folder, (g, split) = tmp_path_factory.mktemp("packages"), small_classifier()
    onnx.save(residual_network()[0], folder / "whole.onnx")
    onnx.save(split, folder / "split.onnx", save_as_external_data=True, location="weights")
    Image.fromarray(g.rng.integers(0, 256, (32, 32, 3), np.uint8)).save(photo := folder / "photo.png")
    for name in ("whole", "split"):
        model, images = folder / f"{name}.onnx", tidl_ep.Preprocessing(scale=[1 / 255])
        tidl_ep.compile(model, photo, images=images, one_file=folder / f"{name}_one.onnx")
        tidl_ep.package(model, None, photo, folder / f"{name}.zip")
    return folder


@pytest.fixture(autouse=True)
def made(made_once, tidl, monkeypatch):
    shutil.copytree(made_once, ".", dirs_exist_ok=True)
    Path("scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("scratch").absolute()))


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    return json.loads(files.pop("package.json")), files


def forge(manifest, files, method=zipfile.ZIP_STORED):
    """With checksums that fit."""
    with zipfile.ZipFile("forged.zip", "w", method) as archive:
        names = {getattr(name, "filename", name): content for name, content in files.items()}
        archive.writestr("package.json", json.dumps({**manifest, "files": digests(names)}))
        for name, content in files.items():
            archive.writestr(name, content)


def npy(array):
    np.save(buffer := io.BytesIO(), array)
    return buffer.getvalue()


def refusal(tidl):
    before = set(Path().rglob("*"))
    message = tidl("verify forged.zip --runs 1", status=1)
    assert set(Path().rglob("*")) == before
    return message


@pytest.mark.parametrize(("model", "subgraphs"), [("whole", 1), ("split", 2), ("whole_one", 1), ("split_one", 2)])
def test_a_package_holds_all_that_it_needs(tidl, model, subgraphs):
    (expected,) = tidl_ep.run(f"{model}.onnx", None, "photo.png")[0].values()
    assert "tidl-ep verify p.zip" in tidl(f"package {model}.onnx --data photo.png -o board/p.zip")
    for path in Path().glob("[ws][hep]*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    result = tidl("verify board/p.zip --runs 2 --threads 2 --json")
    assert (result["subgraphs"], result["inexact_outputs"], result["runs"]) == (subgraphs, [], 2)
    manifest, files = unzipped("board/p.zip")
    assert manifest["preprocessing"]["scale"] == [1 / 255] and files["sample/output_0.npy"] == npy(expected)
    shutil.unpack_archive("board/p.zip", "unzipped")
    assert "the same bits" in tidl("verify unzipped --runs 1")


def test_verifying_needs_only_the_run_path_and_other_commands_say_so():
    done = finished(command_line("verify", "split.zip", light=True), TIDL_EP_ISA="scalar")
    assert (done.returncode, done.stderr) == (0, "") and "the same bits" in done.stdout and " ms " in done.stdout
    done = finished(command_line("inspect", "split.onnx.tidl", light=True))
    assert done.returncode == 1 and "is missing" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("package", "file", "factor", "verdict"),
    [
        ("whole", "sample/output_0.npy", 1 + 2e-7, "must give the same bits"),
        ("split", "sample/subgraphs/output_1.npy", 1 + 2e-7, "must give the same bits"),
        ("split", "sample/output_0.npy", 1.5, "the cause is among the nodes on"),
        ("split", "sample/output_0.npy", 1 + 2e-7, None),
    ],
)
def test_only_the_cpu_provider_may_round_differently(tidl, package, file, factor, verdict):
    manifest, files = unzipped(f"{package}.zip")
    forge(manifest, files | {file: npy(np.load(io.BytesIO(files[file])) * np.float32(factor))})
    assert verdict in refusal(tidl) if verdict else "close but not the same" in tidl("verify forged.zip --runs 1")


def test_names_stay_within_the_temporary_folder(tidl):
    manifest, files = unzipped("whole.zip")
    for name in ("../../escaped", str(Path("escaped").absolute()), "a/../../../escaped", "..\\escaped", "a//b"):
        forge(manifest, files | {name: b"x"})
        assert "no path within a package" in refusal(tidl)
    link = zipfile.ZipInfo("link")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    forge(manifest, files | {link: bytes(Path.cwd()), "link/escaped": b"x"})
    assert "cannot use the package" in refusal(tidl)
    for key, place in (("model", "whole.onnx"), ("artifacts", "whole.onnx.tidl")):
        forge(manifest | {"sample": manifest["sample"] | {key: str(Path(place).absolute())}}, files)
        assert "lacks the file" in refusal(tidl)


def test_a_model_cannot_have_files_written(tidl, monkeypatch):
    manifest, files = unzipped("whole.zip")
    model = onnx.load("whole.onnx")
    settings = {"session_options": {"enable_profiling": 1, "optimized_model_filepath": "escaped"}}
    onnx.helper.set_model_props(model, {"ort_config": json.dumps(settings)})
    monkeypatch.setenv("ORT_LOAD_CONFIG_FROM_MODEL", "1")
    forge(manifest, files | {"model/whole.onnx": model.SerializeToString()})
    before = set(Path().rglob("*"))
    with suppress(tidl_ep.Error):  # some versions of ONNX Runtime refuse to ignore the variable
        tidl_ep.verify("forged.zip", runs=1)
    assert set(Path().rglob("*")) == before


def test_hostile_contents_are_errors(tidl):
    manifest, files = unzipped("whole.zip")
    forge(manifest, files | {"zeros": bytes(65 << 20)}, zipfile.ZIP_DEFLATED)
    assert "times its size" in refusal(tidl)
    vast = files["sample/input_0.npy"].replace(b"(1, 3, 10, 12), }" + b" " * 12, b"(1, 3, 10, 12000000000000), }")
    for content in (npy(np.array([{}])), vast, b"", npy(np.array(["text"])), npy(np.zeros(3, "f"))):
        forge(manifest, files | {"sample/input_0.npy": content})
        assert "forged.zip fails" in refusal(tidl)
    for name in ("model/whole.onnx", "artifacts/subgraph_0_tidl_net.bin"):
        forge(manifest, files | {name: files[name][:-9]})
        assert "forged.zip fails" in refusal(tidl)
    for key in manifest.keys() - {"files"}:
        forge(manifest | {key: [2]}, files)
        assert f"no valid '{key}'" in refusal(tidl)
    forge(manifest | {"format": 2}, files)
    assert "upgrade" in refusal(tidl)
    forge(manifest | {"subgraphs": 0}, files)
    assert "were offloaded" in refusal(tidl)


def test_damage_is_an_error_or_harmless():
    whole, rng, refused = Path("whole.zip").read_bytes(), np.random.default_rng(0), 0
    for trial in range(150):
        content = bytearray(whole[: rng.integers(len(whole))] if trial % 10 == 0 else whole)
        content[-1 - rng.integers(len(content) if trial % 2 else min(600, len(content)))] ^= rng.integers(1, 256)
        Path("damaged.zip").write_bytes(content)
        try:
            tidl_ep.verify("damaged.zip", runs=1, threads=1)
        except tidl_ep.Error as error:
            assert "cannot use the package" in str(error)
            refused += 1
    assert refused > 75 and not list(Path("scratch").iterdir())


def test_mistakes(tidl):
    assert "is an input" in tidl("package split.onnx --data photo.png -o weights", status=1)
    assert "do not fit this model" in tidl("package whole.onnx split.onnx.tidl --data photo.png -o p", status=1)
    assert "go together" in tidl("package whole.onnx --data photo.png -o p --model-folder", status=1)
    assert "there is no package" in tidl("verify p", status=1)
    assert "no ZIP file" in tidl("verify whole.onnx", status=1)
    assert "no package.json" in tidl("verify whole.onnx.tidl", status=1)
