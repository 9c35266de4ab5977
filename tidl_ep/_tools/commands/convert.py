"""Writes the ONNX form of a TFLite, Caffe or TensorFlow model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from typer import Option, Typer

from ..._data.inputs import Input, model_inputs
from ..._files import Error, write_file
from ..._importers.formats import convert_model, locate
from ..._importers.interface import Shapes
from .. import flags, terminal
from ..output_files import files_read, refuse_overwriting
from ..sessions import FilePath
from ..views import View, counted


@dataclass(frozen=True)
class Conversion:
    model: Path  # the ONNX file
    inputs: list[str]
    outputs: list[str]
    nodes: int


def convert(
    model: FilePath,
    output: FilePath | None = None,
    *,
    weights: FilePath | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
) -> Conversion:
    """Write `output`, by default the model's name with `.onnx`, unless that file exists.

    `weights` is a Caffe network's .caffemodel. `shapes` replaces the shapes of inputs, by name. `inputs` and `outputs`
    are tensors at which to cut the network.
    """
    if isinstance(inputs, str) or isinstance(outputs, str):
        raise Error("inputs and outputs take lists of names, not one name")
    importer, request = locate(Path(model), None if weights is None else Path(weights))
    target = Path(model).parent / f"{Path(model).stem}.onnx" if output is None else Path(output)
    refuse_overwriting(target, [*files_read(request.path), request.weights])
    if output is None and target.exists():
        raise Error(f"{target} exists; name it with -o to replace it, or name another file")
    wanted = {name: tuple(map(int, shape)) for name, shape in (shapes or {}).items()}

    def resize(declared: Sequence[Input]) -> Shapes:
        by_name = {name: target for target in declared for name in (target.name.removesuffix(":0"), target.name)}
        for name, shape in wanted.items():
            if name not in by_name:
                raise Error(f"the model has no input '{name}'; it has {', '.join(map(str, declared))}")
            own = by_name[name].shape
            if (own is not None and len(own) != len(shape)) or not all(0 < size < 1 << 31 for size in shape):
                raise Error(f"the shape {list(shape)} does not fit {by_name[name]}")
        given = {by_name[name].name: shape for name, shape in wanted.items()}
        return [given.get(target.name, target.shape) for target in declared]

    result = convert_model(importer, replace(request, inputs=inputs, outputs=outputs, resize=resize))
    write_file(target, result.SerializeToString())
    names = [value.name for value in result.graph.output]
    return Conversion(target, list(map(str, model_inputs(result))), names, len(result.graph.node))


def _view(result: Conversion) -> View:
    outputs = ", ".join(f"'{name}'" for name in result.outputs)
    ends = f"It has {', '.join(result.inputs) or 'no input'}, and writes {outputs}."
    return View([], [f"Wrote {result.model}, with {counted(result.nodes, 'node')}.", ends])


cli = Typer()


@cli.command("convert")
def _command(
    model: flags.Model,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="The ONNX file.", show_default="the name with .onnx")
    ] = None,
    weights: Annotated[
        Path | None, Option(metavar="FILE", help="A Caffe network's .caffemodel.", show_default="the one beside it")
    ] = None,
    shape: Annotated[list[str] | None, Option(metavar="NAME=1xHxWx3", help="An input's shape. Repeatable.")] = None,
    inputs: Annotated[list[str] | None, Option("--from", metavar="TENSOR", help="Start here. Repeatable.")] = None,
    outputs: Annotated[list[str] | None, Option("--to", metavar="TENSOR", help="Stop here. Repeatable.")] = None,
    as_json: flags.Json = False,
) -> None:
    """Write the ONNX form of a TFLite, Caffe or TensorFlow model."""
    result = convert(
        model, output, weights=weights, shapes=flags.shapes(shape), inputs=inputs or (), outputs=outputs or ()
    )
    terminal.show_result(result, _view(result), as_json)
