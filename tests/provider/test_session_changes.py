"""Session options that change the model behind the back of its files: replaced weights and fixed sizes."""

import onnx
import onnxruntime as ort
import pytest
from onnx import helper, numpy_helper
from support.onnx_graphs import GraphBuilder
from support.sessions import (
    Level,
    Refusal,
    assert_matches_float,
    compile_model,
    open_session,
    run_with_placement,
    settings,
)

LEVELS = pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])


class Replacing:
    """A saved model, and session options that multiply the weights of its convolution by a factor."""

    def __init__(self, how, directory, normalized=False):
        g = GraphBuilder()
        y = g.op("Conv", g.input([1, 8, 6, 6]), g.weights(8, 8, 3, 3))
        if normalized:  # ONNX Runtime merges the two, and the weights lose their name
            y = g.op("BatchNormalization", y, *g.rng.uniform(0.5, 1.5, (4, 8)))
        self.how, self.model, self.frames = how, g.model(y), g.frames(2)
        self.path, self.alive = directory / "model.onnx", []
        self.weights = numpy_helper.to_array(self.model.graph.initializer[0])
        saved = self.times(1)
        if how == "external constant":
            constant = helper.make_node("Constant", [], ["c0"], value=saved.graph.initializer.pop(0))
            constant.attribute[0].t.name = ""
            saved.graph.node.insert(0, constant)
        onnx.save(saved, self.path, save_as_external_data=how != "shared", location="weights", convert_attribute=True)

    def times(self, factor):
        model = onnx.load_model_from_string(self.model.SerializeToString())
        model.graph.initializer[0].CopyFrom(numpy_helper.from_array(self.weights * factor, "c0"))
        return model

    def settings(self, factor, level):
        options, weights = settings(level), self.weights * factor
        self.alive += [weights, value := ort.OrtValue.ortvalue_from_numpy(weights)]
        if self.how == "shared":
            options.add_initializer("c0", value)
        elif self.how == "files in memory":
            options.add_external_initializers_from_files_in_memory(["weights"], [weights], [weights.nbytes])
        else:
            options.add_external_initializers(["c0"], [value])
        return options

    def assert_runs(self, factor, options):
        outcome = run_with_placement(self.path, None, self.frames[:1], None, options)
        assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
        assert_matches_float(self.times(factor), self.frames[0], outcome.results[0])


EXTERNAL = ["external", "external constant", "files in memory"]


@LEVELS
@pytest.mark.parametrize(("how", "normalized"), [("shared", False), *((how, n) for how in EXTERNAL for n in (0, 1))])
def test_other_weights_are_refused_and_equal_ones_are_not(tmp_path, how, normalized, level):
    job = Replacing(how, tmp_path, normalized)
    compile_model(job.path, None, job.frames, None, settings(level))
    with pytest.raises(Refusal, match=r"'c0'.*add_initializer" if how == "shared" else "replaces the model's external"):
        open_session(job.path, None, None, job.settings(-1, level)).run(None, job.frames[0])
    job.assert_runs(1, job.settings(1, level))


@LEVELS
def test_compiling_refuses_other_shared_weights(tmp_path, level):
    job = Replacing("shared", tmp_path)
    with pytest.raises(Refusal, match=r"'c0'.*add_initializer"):
        compile_model(job.path, None, job.frames, None, job.settings(-1, level))
    assert not list(tmp_path.rglob("*.bin"))
    compile_model(job.path, None, job.frames, None, job.settings(1, level))
    job.assert_runs(1, settings(level))


def test_every_run_with_other_shared_weights_is_refused(tmp_path):
    job = Replacing("shared", tmp_path)
    compile_model(job.model, tmp_path, job.frames)
    session = open_session(job.model, tmp_path, None, job.settings(2, Level.ORT_ENABLE_ALL))
    for frame in job.frames:
        with pytest.raises(Refusal, match="add_initializer"):
            session.run(None, frame)


def test_a_shared_weight_of_a_cpu_node_may_differ(tmp_path):
    g = GraphBuilder()
    model = g.model(g.conv(g.op("Conv", g.input([1, 8, 6, 6]), g.weights(8, 8, 3, 3), name="first"), 8, 8))
    compile_model(model, tmp_path, frames := g.frames(4), {"deny_list:layer_name": "first"})
    weights, options = -numpy_helper.to_array(model.graph.initializer[0]), settings()
    options.add_initializer("c0", value := ort.OrtValue.ortvalue_from_numpy(weights))
    outcome = run_with_placement(model, tmp_path, frames[:1], None, options)
    model.graph.initializer[0].CopyFrom(numpy_helper.from_array(value.numpy(), "c0"))
    assert (outcome.subgraphs, outcome.on_cpu) == (1, {"Conv"})
    assert_matches_float(model, frames[0], outcome.results[0], min_db=20)


@pytest.mark.parametrize("how", EXTERNAL)
def test_artifacts_of_replaced_external_weights_fit_only_those(tmp_path, how):
    job, level = Replacing(how, tmp_path), Level.ORT_ENABLE_ALL
    compile_model(job.path, None, job.frames, None, job.settings(-1, level))
    job.assert_runs(-1, job.settings(-1, level))
    with pytest.raises(Refusal, match="external initializers must also be the same"):
        open_session(job.path, None, None, settings(level))


def overriding(height, by="name"):
    options = settings()
    if by == "name":
        options.add_free_dimension_override_by_name("height", height)
    else:
        options.add_free_dimension_override_by_denotation("DATA_FEATURE", height)
    return options


def open_network(directory, pooled=False):
    """Its result is scaled by the height, which a pooling in front hides from the convolution's input."""
    g = GraphBuilder()
    x = g.input([1, 4, 6, 6], declared=[1, 4, "height", 6])
    g.inputs[0].type.tensor_type.shape.dim[2].denotation = "DATA_FEATURE"
    height = g.op("Cast", g.op("Gather", g.op("Shape", x), 2), to=onnx.TensorProto.FLOAT)
    model = g.model(g.op("Mul", g.conv(g.op("GlobalMaxPool", x) if pooled else x, 4, 4), height))
    onnx.save(model, directory / "model.onnx")
    return g, model, directory / "model.onnx"


@pytest.mark.parametrize("by", ["name", "denotation"])
def test_an_override_is_announced_and_other_sizes_are_refused(tmp_path, capfd, by):
    g, model, path = open_network(tmp_path)
    compile_model(path, None, frames := g.frames(2), None, overriding(6, by))
    assert "warning: free-dimension overrides are compiled in" in (said := capfd.readouterr().err)
    assert "'height' = 6" in said
    for options in (overriding(6, by), settings()):
        outcome = run_with_placement(path, None, frames[:1], None, options)
        assert outcome.subgraphs == 1 and "Conv" not in outcome.on_cpu
        assert_matches_float(model, frames[0], outcome.results[0])
    with pytest.raises(Refusal, match=r"override that fixes 'height' \(axis 2 of 'x0'\) at 6, but this session has 9"):
        open_session(path, None, None, overriding(9, by))
    with pytest.raises(Refusal, match=r"fixes 'height'.* but this run has 9"):
        open_session(path, None).run(None, g.feeds(x0=[1, 4, 9, 6]))


def test_an_override_that_no_run_would_show_must_be_repeated(tmp_path):
    g, _, path = open_network(tmp_path, pooled=True)
    compile_model(path, None, g.frames(2), {"deny_list:layer_type": "GlobalMaxPool"}, overriding(6))
    assert run_with_placement(path, None, g.frames(1), None, overriding(6)).on_cpu == {"GlobalMaxPool"}
    with pytest.raises(Refusal, match=r"fixes 'height'.* leaves it open"):
        open_session(path, None)


def test_without_an_override_nothing_is_said_and_a_later_one_is_welcome(tmp_path, capfd):
    g, model, path = open_network(tmp_path)
    compile_model(path, None, g.frames(2))
    assert "warning" not in capfd.readouterr().err
    feed = g.feeds(x0=[1, 4, 5, 6])
    outcome = run_with_placement(path, None, [feed], None, overriding(5))
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert_matches_float(model, feed, outcome.results[0])


def test_an_override_on_a_model_given_as_bytes_must_be_repeated(tmp_path):
    g, model, _ = open_network(tmp_path)
    compile_model(model, tmp_path, g.frames(2), None, overriding(6))
    with pytest.raises(Refusal, match="Free-dimension overrides"):
        open_session(model, tmp_path, None, overriding(9))
