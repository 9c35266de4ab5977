import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import onnx
import pytest
from support.networks import residual_network
from support.sessions import compile_model, open_session


@dataclass(frozen=True)
class Job:
    proto: onnx.ModelProto
    frames: list
    model: Path
    folder: Path

    def compile(self, options=None, session_settings=None):
        return compile_model(self.model, self.folder, self.frames, options, session_settings)

    def open(self, *arguments, **keywords):
        return open_session(self.model, self.folder, *arguments, **keywords)

    def run(self):
        return self.open().run(None, self.frames[0])[0]


def make_job(directory):
    job = Job(*residual_network(), directory / "model.onnx", directory / "artifacts")
    onnx.save(job.proto, job.model)
    return job


@pytest.fixture
def job(tmp_path):
    return make_job(tmp_path)


@pytest.fixture(scope="session")
def compiled_once(tmp_path_factory):
    job = make_job(tmp_path_factory.mktemp("compiled"))
    job.compile()
    return job


@pytest.fixture
def compiled(compiled_once, tmp_path):
    """A copy that a test may damage."""
    shutil.copytree(compiled_once.model.parent, tmp_path, dirs_exist_ok=True)
    return replace(compiled_once, model=tmp_path / "model.onnx", folder=tmp_path / "artifacts")
