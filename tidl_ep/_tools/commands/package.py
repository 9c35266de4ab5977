"""Writes all that a board needs, with a frame to check it by."""

from dataclasses import dataclass
from pathlib import Path
from shlex import join
from typing import Annotated

from typer import Option, Typer

from ..._data.frames import Data
from ..._files import Error
from ..._importers.ti_folder import reading, writing
from ..._packages.archive import require_free, write_folder, write_zip
from .. import flags, terminal
from ..one_file import with_artifacts
from ..output_files import files_read, paths_in, refuse_overwriting
from ..packing import Packer
from ..sessions import FilePath, Runtime
from ..views import Command, View, abridged, counted
from ..workflow import Images, frames_for, image_rule, inputs_of


@dataclass(frozen=True)
class Package:
    path: Path
    frame: str  # the one whose outputs `verify` expects
    files: dict[str, int]  # with their sizes in bytes


def package(
    model: FilePath,
    artifacts: FilePath | None,
    data: Data,
    output: FilePath,
    *,
    model_folder: bool = False,
    task: str | None = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
) -> Package:
    """Pack the model with the first frame of `data`, as a ZIP file or as one of TI's model folders.

    Such a folder names its `task`, unless `model` is one already and has it.
    """
    origin, target = reading.model_folder(Path(model)), Path(output)
    model, artifacts = with_artifacts(model, artifacts)
    task = task or (origin.task if origin and model_folder else None)
    if bool(task) != model_folder:
        raise Error("--model-folder and --task go together, as in: --model-folder --task classification")
    if model_folder:
        require_free(target)
    else:
        refuse_overwriting(target, [*files_read(model, artifacts, paths_in(data)), origin.path if origin else None])
    frame, rule = frames_for(model, data, images, artifacts)[0], image_rule(images, artifacts)
    feed = frame.load()
    packer, described = Packer(model, artifacts, feed, runtime), {}
    if task:
        shipped = writing.Shipped(packer.sample.model, packer.compiled.record.options, feed, packer.outputs)
        described = writing.description(task, shipped, inputs_of(model), rule, origin)
    files = packer.finished(rule, described)
    (write_folder if model_folder else write_zip)(target, files)
    return Package(target, frame.name, {name: len(content) for name, content in files.items()})


def _view(result: Package) -> View:
    contents = f"{counted(len(result.files), 'file')} of {abridged(sum(result.files.values()))} bytes in all"
    sentence = f"Wrote {result.path}: {contents}, with the outputs of {result.frame}. On the board:"
    return View(summary=[sentence, Command(join(["tidl-ep", "verify", result.path.name]))])


cli = Typer()


@cli.command("package")
@flags.with_groups
def _command(
    model: flags.Model,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The package, which is a ZIP file.")],
    artifacts: flags.OptionalArtifacts = None,
    data: flags.Data = None,
    model_folder: Annotated[
        bool, Option("--model-folder", help="Write one of TI's model folders, with param.yaml, instead.")
    ] = False,
    task: Annotated[
        str | None, Option(metavar="TYPE", help="For that: classification, detection, segmentation or another.")
    ] = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Write one file with the model, its artifacts, its preprocessing and a frame with its expected outputs."""
    result = package(
        model,
        artifacts,
        flags.required(data),
        output,
        model_folder=model_folder,
        task=task,
        images=images,
        runtime=runtime,
    )
    terminal.show_result(result, _view(result), as_json)
