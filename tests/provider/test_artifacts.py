"""The folder holds one whole compilation, or is refused."""

import errno
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from support.sessions import COMPILE, FRAMES, Refusal, open_session

from tidl_ep import _engine
from tidl_ep._compiler.write.artifacts import MANIFEST, read_artifacts, write_files

NEEDED = [MANIFEST, "subgraph_0_tidl_io_1.bin", "subgraph_0_tidl_net.bin"]


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def other(compiled_once, tmp_path_factory):
    """The files and the result of another compilation of the same model, with two subgraphs."""
    job = replace(compiled_once, folder=tmp_path_factory.mktemp("other"))
    job.compile({"deny_list:layer_name": "middle"})
    return contents(job.folder), job.run()


def test_compiling_twice_gives_the_same_bytes(job, compiled_once):
    job.compile()
    assert contents(job.folder) == contents(compiled_once.folder)


def test_a_moved_read_only_folder_loads_without_temp_dir(compiled, tmp_path):
    before = compiled.run()
    shutil.rmtree(compiled.folder / "tempDir")
    (compiled.folder / MANIFEST).write_bytes((compiled.folder / MANIFEST).read_bytes().replace(b"\n", b"\r\n"))
    folder = compiled.folder.rename(tmp_path / "板 ü")
    folder.chmod(0o555)
    files, changed = contents(folder), folder.stat().st_mtime_ns
    session = open_session(compiled.model.rename(tmp_path / "renamed.onnx"), folder)
    np.testing.assert_array_equal(session.run(None, compiled.frames[0])[0], before)
    assert (contents(folder), folder.stat().st_mtime_ns) == (files, changed)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_that_an_editor_saved_again_loads(compiled, encoding):
    before, path = compiled.run(), compiled.folder / MANIFEST
    path.write_text(path.read_text(), encoding, newline="\r\n")
    np.testing.assert_array_equal(compiled.run(), before)


@pytest.mark.parametrize("name", NEEDED)
@pytest.mark.parametrize("damage", ["remove", "empty", "cut", "flip", "swap"])
def test_a_damaged_file_is_named(compiled, other, name, damage):
    path = compiled.folder / name
    data = path.read_bytes()
    flipped = data[:20] + bytes([data[20] ^ 1]) + data[21:]
    path.write_bytes({"cut": data[:-9], "flip": flipped, "swap": other[0][name]}.get(damage, b""))
    if damage == "remove":
        path.unlink()
    with pytest.raises(Refusal, match=name):
        compiled.open()


@pytest.mark.parametrize(
    ("text", "verdict"), [("numGraphNodes=5\n0:numInputs=1\n", "TI's own tools"), ("tidlEpFormat=2\n", "newer tidl-ep")]
)
def test_foreign_artifacts_are_recognised(compiled, text, verdict):
    (compiled.folder / MANIFEST).write_text(text)
    with pytest.raises(Refusal, match=verdict):
        compiled.open()


def test_an_unfinished_calibration_says_how_far_it_came(job, capfd):
    with pytest.raises(Refusal, match="cannot open the artifacts folder"):
        job.open()
    job.compile({FRAMES: 5})
    assert "stopped after 3 of 5" in capfd.readouterr().err
    with pytest.raises(Refusal, match="3 of 5"):
        job.open()


def test_an_unfinished_calibration_keeps_earlier_artifacts(compiled, capfd):
    before = compiled.run()
    compiled.compile({FRAMES: 5, "tensor_bits": 16})
    session = compiled.open()
    assert "only 3 of 5" in capfd.readouterr().err
    np.testing.assert_array_equal(session.run(None, compiled.frames[0])[0], before)


def test_compiling_again_removes_only_our_own_files(compiled, other):
    ours, theirs = contents(compiled.folder), {"param.yaml": b"1", "tempDir/notes.svg": b"2"}
    write_files(compiled.folder, other[0] | theirs)
    compiled.compile()
    assert contents(compiled.folder) == ours | theirs


def test_stopping_before_any_rename_never_leaves_a_mixture_that_loads(compiled, other, monkeypatch):
    (new_files, new), old = other, compiled.run()
    seen = []

    def one_at_a_time(folder, source, names, move=_engine.move_into_folder):
        for name in names:
            try:
                seen.append("old" if np.array_equal(compiled.run(), old) else "mixture")
            except Refusal:
                seen.append("refused")
            move(folder, source, [name])

    monkeypatch.setattr(_engine, "move_into_folder", one_at_a_time)
    write_files(compiled.folder, new_files)
    assert set(seen) == {"old", "refused"}
    np.testing.assert_array_equal(compiled.run(), new)


def test_a_full_disk_loses_neither_the_old_artifacts_nor_the_work(compiled, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before, compiler = compiled.run(), compiled.open({FRAMES: 1, "tensor_bits": 16}, provider=COMPILE)
    with monkeypatch.context() as patch, pytest.raises(Refusal, match="No space left on device; free some space"):
        patch.setattr(os, "fsync", full)
        compiler.run(None, compiled.frames[0])
    np.testing.assert_array_equal(compiled.run(), before)
    compiler.run(None, compiled.frames[0])
    assert read_artifacts(compiled.folder).record.options["tensor_bits"] == "16"


def test_a_folder_that_cannot_be_written_is_refused_before_calibrating(job):
    job.folder.touch()
    with pytest.raises(Refusal, match="cannot write to the artifacts folder"):
        job.open(provider=COMPILE)


def test_readers_see_whole_compilations_while_writers_race(compiled, other):
    versions, results = [contents(compiled.folder), other[0]] * 6, [compiled.run(), other[1]]
    with ThreadPoolExecutor(2) as pool:
        writes = [pool.submit(write_files, compiled.folder, files) for files in versions]
        for result in (compiled.run() for _ in versions):
            assert any(np.array_equal(result, known) for known in results)
    assert not any(write.exception() for write in writes)


def test_the_text_files_have_the_forms_that_users_parse(other):
    text = {name: data.decode(errors="replace") for name, data in other[0].items()}
    assert text["allowedNode.txt"].split() == ["2", "2", "0", "1", "2", "3", "4"]
    manifest = dict(line.split("=") for line in text[MANIFEST].splitlines())
    assert (manifest["numGraphNodes"], manifest["1:outDataNames"]) == ("5", "last:0")
    assert re.search(r"^2 middle Conv .*diagInfo UNSUPPORTED: .*deny list", text["tempDir/graphvizInfo.txt"], re.M)
    log = text["tempDir/subgraph_1_tidl_net.bin_netLog.txt"]
    rows = [[cell.strip() for cell in line.split("|")] for line in log.splitlines() if "|" in line]
    (conv,) = (row for row in rows if row[1] == "conv")
    assert (conv[2], *conv[8:11]) == ("last:0", "1 8 10 12", "1 4 10 12", str(10 * 12 * 4 * 8 * 9))
    assert "Total Giga Macs : " in log


def test_the_tools_get_the_onnx_names_back(compiled):
    (graph,) = read_artifacts(compiled.folder).subgraphs
    middle = next(layer for layer in graph.layers if "middle" in layer.nodes)
    assert "middle:0" in [*middle.onnx_names, middle.outputs[0].onnx_name]
    assert middle.outputs[0].layout == (0, 2, 3, 1)
