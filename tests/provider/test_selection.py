"""Only a request by name brings in a provider. ONNX Runtime's device policies must find the package absent."""

import numpy as np
import onnxruntime as ort
import pytest
from support.onnx_graphs import run_on_cpu
from support.sessions import COMPILE, CPU, EXECUTE, FRAMES, Level, settings

POLICIES = list(ort.OrtExecutionProviderDevicePolicy.__members__)
DELEGATES = {
    "first": lambda devices: devices[:1],
    "all": lambda devices: devices,
    "all but ONNX Runtime's": lambda devices: [device for device in devices if device.ep_name != CPU],
    "all, by falling name": lambda devices: sorted(devices, key=lambda device: device.ep_name, reverse=True),
}


def choosing(how):
    options = settings(Level.ORT_DISABLE_ALL)
    if how in POLICIES:
        options.set_provider_selection_policy(ort.OrtExecutionProviderDevicePolicy.__members__[how])
    else:
        options.set_provider_selection_policy_delegate(lambda devices, *_: DELEGATES.get(how, how)(devices))
    return options


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def devices_of(name):
    return [device for device in ort.get_ep_devices() if device.ep_name == name]


@pytest.mark.parametrize("how", [*POLICIES, *DELEGATES])
@pytest.mark.parametrize("given", ["path", "path with artifacts", "bytes"])
def test_a_policy_leaves_the_session_and_the_files_alone(compiled, capfd, how, given):
    if given == "path with artifacts":
        compiled.folder.rename(f"{compiled.model}.tidl")
    before, expected = contents(compiled.model.parent), run_on_cpu(compiled.proto, compiled.frames[0])
    capfd.readouterr()
    source = compiled.model.read_bytes() if given == "bytes" else compiled.model
    session = ort.InferenceSession(source, choosing(how), enable_fallback=False)
    for _ in range(25):
        np.testing.assert_array_equal(session.run(None, compiled.frames[0]), expected)
    with pytest.warns(UserWarning, match="no TIDL provider"):
        assert session.get_TI_benchmark_data()["ts:run_end"] == 0
    assert how not in POLICIES or not any("TIDL" in name for name in session.get_providers())
    del session
    assert contents(compiled.model.parent) == before
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("given", ["path", "bytes"])
def test_asking_for_every_available_provider_compiles_nothing(job, given):
    source = job.model.read_bytes() if given == "bytes" else job.model
    providers = ort.get_available_providers()
    session = ort.InferenceSession(source, settings(Level.ORT_DISABLE_ALL), providers, enable_fallback=False)
    np.testing.assert_array_equal(session.run(None, job.frames[0]), run_on_cpu(job.proto, job.frames[0]))
    assert list(job.model.parent.iterdir()) == [job.model]


@pytest.mark.filterwarnings("ignore:Specified 'providers'")
def test_a_session_of_a_policy_can_turn_to_a_provider_by_name(compiled):
    compiled.folder.rename(f"{compiled.model}.tidl")
    session = ort.InferenceSession(compiled.model, choosing("DEFAULT"))
    session.set_providers([EXECUTE])
    session.run(None, compiled.frames[0])
    assert session.get_TI_benchmark_data()["ts:subgraph_0_proc_end"] > 0


def request(how, name, options):
    """The arguments of InferenceSession."""
    chosen = choosing("DEFAULT") if how == "providers, despite a policy" else settings()
    if how.startswith("providers"):
        return chosen, [(name, options)]
    if how == "delegate":
        chosen = choosing(lambda devices: [device for device in devices if device.ep_name == name])
        for key, value in options.items():
            chosen.add_session_config_entry(f"ep.{name.lower()}.{key}", value)
    elif how == "add_provider":
        chosen.add_provider(name, options)
    else:
        chosen.add_provider_for_devices(devices_of(name), options)
    return (chosen,)


@pytest.mark.filterwarnings("ignore:Specified 'providers'")
@pytest.mark.parametrize("how", ["providers", "providers, despite a policy", "add_provider", "devices", "delegate"])
@pytest.mark.parametrize("options", [{}, {FRAMES: "2"}])
def test_a_request_by_name_compiles_and_runs(job, how, options):
    compiler = ort.InferenceSession(job.model, *request(how, COMPILE, options), enable_fallback=False)
    for index in range(20):
        compiler.run(None, job.frames[index % 3])
    session = ort.InferenceSession(job.model, *request(how, EXECUTE, {}), enable_fallback=False)
    session.run(None, job.frames[0])
    assert session.get_TI_benchmark_data()["ts:subgraph_0_proc_end"] > 0
