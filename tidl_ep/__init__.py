"""Run ONNX vision networks in fixed point, as a plugin of stock ONNX Runtime.

Importing the package registers TIDLCompilationProvider and TIDLExecutionProvider.
"""

from . import _bridge, _plugin

__all__ = ["__version__", "get_ep_name", "get_ep_names", "get_library_path"]
__version__ = _bridge.VERSION


def get_library_path() -> str:
    """The plugin library, for ONNX Runtime's RegisterExecutionProviderLibrary in any language."""
    return str(_bridge.LIBRARY)


def get_ep_name() -> str:
    """The provider that runs compiled models."""
    return _plugin.EXECUTION_PROVIDER


def get_ep_names() -> list[str]:
    return [_plugin.EXECUTION_PROVIDER, _plugin.COMPILATION_PROVIDER]


_plugin.register()
