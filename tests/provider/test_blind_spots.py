"""What the providers cannot see, they say rather than wait or guess."""

import signal

import pytest
from onnx import TensorProto, helper
from support.onnx_graphs import GraphBuilder
from support.sessions import COMPILE, Level, Refusal, compile_model, open_session, settings

from tidl_ep._compiler.session import Session


@pytest.mark.parametrize(("ir_version", "denied", "warns"), [(8, "last", True), (8, "", False), (3, "last", False)])
def test_a_listed_weight_that_no_run_shows_draws_a_warning(tmp_path, capfd, ir_version, denied, warns):
    g = GraphBuilder(opset=9)
    shared = g.op("Transpose", g.weights(4, 4, 1, 1), perm=[1, 0, 2, 3])
    model = g.model(g.op("Conv", g.op("Conv", g.input([1, 4, 6, 6]), shared), shared, name="last"))
    model.ir_version = ir_version
    model.graph.input.append(helper.make_tensor_value_info("c0", TensorProto.FLOAT, [4, 4, 1, 1]))
    compile_model(model, tmp_path, g.frames(2), {"deny_list:layer_name": denied}, settings(Level.ORT_DISABLE_ALL))
    capfd.readouterr()
    open_session(model, tmp_path, None, settings(Level.ORT_DISABLE_ALL))
    assert ("will ignore values fed for 'c0'" in capfd.readouterr().err) == warns


def test_a_run_that_python_never_answers_ends(job, monkeypatch, request):
    def interrupted(*_):
        raise KeyboardInterrupt

    compiler, signals = job.open(provider=COMPILE), []
    previous = signal.signal(signal.SIGINT, lambda number, _: signals.append(number))
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    with monkeypatch.context() as patch, pytest.raises(Refusal, match="interrupted"):
        patch.setattr(Session, "run", interrupted)
        compiler.run(None, job.frames[0])
    assert signals == [signal.SIGINT]
    assert compiler.run(None, job.frames[0])[0].shape == (1, 4, 10, 12)
