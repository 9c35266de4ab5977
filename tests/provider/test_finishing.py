import pytest
from support.sessions import COMPILE, FRAMES, Refusal

import tidl_ep


def test_a_call_finishes_with_the_frames_so_far(job, compiled_once, capfd):
    session = job.open({FRAMES: 1000}, provider=COMPILE)
    with pytest.raises((Refusal, RuntimeError), match="without a frame"):
        tidl_ep.finish_calibration(session)
    for frame in job.frames:
        session.run(None, frame)
    tidl_ep.finish_calibration(session)
    network = job.folder / "subgraph_0_tidl_net.bin"
    assert network.read_bytes() == (compiled_once.folder / network.name).read_bytes()
    network.unlink()
    session.run(None, job.frames[0])
    tidl_ep.finish_calibration(session)
    del session
    assert not network.exists() and "calibration stopped" not in capfd.readouterr().err


def test_only_a_compilation_session_can_be_finished(compiled):
    with pytest.raises(tidl_ep.Error, match=COMPILE):
        tidl_ep.finish_calibration(compiled.open())
