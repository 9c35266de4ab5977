"""The emulated half of instructions.py. It reads a JSON list of jobs, and prints a line of JSON for each."""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

import tidl_ep


def count(model: str, artifacts: str | None, frame: str, profile: str | None) -> dict[str, Any]:
    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    settings.enable_profiling, settings.profile_file_prefix = bool(profile), profile or ""
    providers = [(tidl_ep.get_ep_name(), {"artifacts_folder": artifacts})] if artifacts else []
    session = ort.InferenceSession(model, settings, providers=[*providers, "CPUExecutionProvider"])
    feed = dict(np.load(frame))
    session.run(None, feed)  # the first one also plans and allocates
    start = time.perf_counter_ns()
    session.run(None, feed)
    total = time.perf_counter_ns() - start
    layers = {}
    for event in json.loads(Path(session.end_profiling()).read_text()) if profile else []:
        about = event.get("args", {})
        if "method" in about or about.get("provider") == "CPUExecutionProvider":
            work = about.get("op_name") or f"{about['kind']} {about['method']}"
            layers[event["name"].removesuffix("_kernel_time")] = (work, 1000 * event["dur"])
    return {"total": total, "layers": layers}


if __name__ == "__main__":
    for job in json.loads(sys.argv[1]):
        print(json.dumps(count(**job)), flush=True)
