"""Runs a compiled model on frames."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option, Typer

from ..._data.frames import Data, at_most
from ..._files import Error
from .. import flags, terminal
from ..one_file import with_artifacts
from ..output_files import files_read, numbers_in, refuse_overwriting, write_npz
from ..postprocess import Classes, top_classes, write_overlays
from ..sessions import FilePath, Runtime
from ..views import Table, View, counted
from ..workflow import Images, frames_for, image_rule, inputs_of, run_frames


def run(
    model: FilePath,
    artifacts: FilePath | None,
    data: Data,
    *,
    options: Mapping[str, object] | None = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
) -> list[dict[str, np.ndarray]]:
    """The outputs of each frame, by name. `artifacts` may be None for a one-file model, or for `<model>.tidl`."""
    model, artifacts = with_artifacts(model, artifacts)
    return list(run_frames(model, artifacts, frames_for(model, data, images, artifacts), options or {}, runtime))


def classes_view(results: Sequence[Classes]) -> View:
    rows = []
    for result in results:
        ranking = "  ".join(
            f"{index} ({score:.3g})" for index, score in zip(result.classes, result.scores, strict=True)
        )
        rows.append([result.frame, "" if result.label is None else str(result.label), ranking])
    view = View([Table("Top classes", ["Frame", "Label", "Class (score)"], [], rows)])
    if labelled := [result for result in results if result.label is not None]:
        counts = dict.fromkeys((1, len(labelled[0].classes)))
        hits = (f"top-{k} {sum(result.label in result.classes[:k] for result in labelled)}" for k in counts)
        view.summary.append(f"Right, of {counted(len(labelled), 'labelled image')}: {', '.join(hits)}.")
    return view


def _view(
    classes: Sequence[Classes], output: Path | None, arrays: Mapping[str, Sequence[int]], overlays: Sequence[Path]
) -> View:
    view = classes_view(classes)
    if output:
        rows = [[name, "x".join(map(str, shape))] for name, shape in arrays.items()]
        view.tables.append(Table("Arrays", ["Name", "Shape"], [], rows))
        view.summary.append(f"Wrote {output}.")
    if overlays:
        view.summary.append(f"Wrote {counted(len(overlays), 'overlay')} into {overlays[0].parent}.")
    return view


cli = Typer()


@cli.command("run")
@flags.with_groups
def _command(
    model: flags.Model,
    artifacts: flags.OptionalArtifacts = None,
    data: flags.Data = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="An .npz file for the outputs.")
    ] = None,
    top: Annotated[int | None, Option(min=1, metavar="K", help="Print the first output's best classes.")] = None,
    overlay: Annotated[Path | None, Option(metavar="DIR", help="Draw the first output's mask on each image.")] = None,
    option: flags.Options = None,
    frames: Annotated[
        int | None, Option(min=1, metavar="N", help="The most frames to run.", show_default="all")
    ] = None,
    images: Images = None,
    runtime: Runtime = Runtime(),
    as_json: flags.Json = False,
) -> None:
    """Run a compiled model."""
    if not (output or top or overlay):
        raise Error("say what to do with the results: -o FILE.npz, --top K or --overlay DIR")
    model, artifacts = with_artifacts(model, artifacts)
    refuse_overwriting(output, files_read(model, artifacts, flags.required(data)))
    inputs, rule = inputs_of(model), image_rule(images, artifacts)
    chosen = at_most(frames_for(model, flags.required(data), images, artifacts), frames)
    results = run_frames(model, artifacts, chosen, flags.pairs("--option", option), runtime)
    kept, overlays = [], []
    classes: list[Classes] = []
    for index, (frame, outputs) in enumerate(zip(chosen, results, strict=True)):
        first = numbers_in(outputs, next(iter(outputs)))
        kept += [outputs] if output else []
        classes += top_classes(frame, first, top) if top else []
        overlays += write_overlays(frame, first, inputs[0], rule, overlay / str(index)) if overlay else []
    arrays = write_npz(output, kept) if output else {}
    names = [frame.name for frame in chosen]
    result = {"frames": names, "output": output, "arrays": arrays, "classes": classes, "overlays": overlays}
    terminal.show_result(result, _view(classes, output, arrays, overlays), as_json)
