import pytest
from support.onnx_graphs import GraphBuilder


@pytest.fixture
def g():
    return GraphBuilder()
