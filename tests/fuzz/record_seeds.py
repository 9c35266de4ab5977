"""A pytest plugin that saves the small graphs which the tests run to $FUZZ_SEEDS, as the loader fuzzer's seeds."""

import copy
import os
import zlib
from pathlib import Path

import pytest

from tidl_ep._compiler.graph.engine import Executable, serialize
from tidl_ep._compiler.graph.schema import KINDS

MAX_BYTES = 16384
MAX_INPUT_ELEMENTS = 8192
MAX_LAYERS = 12
INPUT_PATTERN = "\0\1\0\2\1\0\1"  # valid as indices and as sizes


def summary(graph):
    """Graphs with the same summary take much the same paths, so one of them is enough."""
    texts = [
        (layer.kind, bool(layer.function), [(k, v if isinstance(v, str) else "") for k, v in layer.attributes.items()])
        for layer in graph.layers
    ]
    formats = [(t.quantization or t).dtype.name for t in graph.inputs + graph.outputs]
    return repr([sorted(set(map(repr, texts))), formats, [len(t.shape) for t in graph.inputs]])


@pytest.fixture(scope="session", autouse=True)
def record_seeds():
    folder = Path(os.environ["FUZZ_SEEDS"])
    folder.mkdir(parents=True, exist_ok=True)
    create, run = Executable.__init__, Executable.run
    recorded = set()

    def recording_create(self, graph, *arguments, **keywords):
        create(self, graph, *arguments, **keywords)
        self.unrecorded = graph if len(graph.layers) <= MAX_LAYERS else None

    def recording_run(self, inputs, *arguments, **keywords):
        outputs = run(self, inputs, *arguments, **keywords)
        if self.unrecorded and all(array.size <= MAX_INPUT_ELEMENTS for array in inputs):
            graph, self.unrecorded = copy.deepcopy(self.unrecorded), None
            for tensor, array in zip(graph.inputs, inputs, strict=True):
                tensor.shape = array.shape
            if len(data := serialize(graph, INPUT_PATTERN)) <= MAX_BYTES:
                (folder / f"{zlib.crc32(summary(graph).encode()):08x}").write_bytes(data)
                recorded.update(layer.kind for layer in graph.layers)
        return outputs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Executable, "__init__", recording_create)
        patch.setattr(Executable, "run", recording_run)
        yield
    missing = sorted(KINDS.keys() - recorded)
    assert not missing, f"no test runs a small graph with these kinds of layer: {missing}"
