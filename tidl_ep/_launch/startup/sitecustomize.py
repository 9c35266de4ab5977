"""Python imports this at start-up, since its folder is first on PYTHONPATH. Any version must be able to read it."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))  # noqa: PTH100, PTH120
sys.path[:] = [entry for entry in sys.path if entry != _here]

if sys.version_info >= (3, 8):  # noqa: UP036
    _package = sys.modules["_tidl_ep_launch"] = type(sys)("_tidl_ep_launch")
    _package.__path__ = [os.path.dirname(_here)]  # noqa: PTH120
    __import__("_tidl_ep_launch.watching", fromlist=["start"]).start()

# The module of this name that Python would have imported otherwise.
_this = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError as _error:
    if "sitecustomize" not in str(_error):
        raise
finally:
    sys.modules.setdefault("sitecustomize", _this)
