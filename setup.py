"""Builds the native code with CMake. Everything else about the package is in pyproject.toml.

CMAKE_ARGS adds arguments, such as a toolchain file. A cross build also sets TIDL_PYTHON_HEADERS there, and
_PYTHON_HOST_PLATFORM, which names the wheel. CMAKE_BUILD_PARALLEL_LEVEL limits the jobs.
"""

import os
import shlex
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
BINDINGS = "tidl_ep._engine"


def tool(name: str) -> str:
    """Look beside the interpreter too, since its environment need not be activated."""
    path = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if path is None:
        raise SystemExit(f"building tidl-ep needs {name}: pip install {name}")
    return path


class CMakeBuild(build_ext):
    def run(self) -> None:
        bindings = Path(self.get_ext_fullpath(BINDINGS)).resolve()
        settings = [f"-DTIDL_BINDINGS_SUFFIX={''.join(bindings.suffixes)}", *shlex.split(os.getenv("CMAKE_ARGS", ""))]
        # A folder outlives pip's temporary ones, so that rebuilding is quick, but it can serve only one configuration.
        configuration = repr([settings, *map(os.getenv, ("CXX", "CXXFLAGS", "LDFLAGS"))])
        folder = ROOT / "build" / f"cmake-{zlib.crc32(configuration.encode()):08x}"
        locations = [
            f"-DCMAKE_MAKE_PROGRAM={tool('ninja')}",
            f"-DPython_EXECUTABLE={sys.executable}",
            f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={bindings.parent}",
        ]
        subprocess.run([tool("cmake"), "-S", ROOT, "-B", folder, "-G", "Ninja", *locations, *settings], check=True)
        subprocess.run([tool("cmake"), "--build", folder], check=True)


setup(ext_modules=[Extension(BINDINGS, sources=[])], cmdclass={"build_ext": CMakeBuild})
