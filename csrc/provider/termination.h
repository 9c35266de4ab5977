// RunOptions.terminate. ONNX Runtime looks at it only between nodes, and a whole network may be one node.
#pragma once

#include "provider/ort_api.h"

namespace tidl {

// The flag of one run. A copy may be read on any thread until that run ends.
class Termination {
 public:
  // Call both on the run's own thread.
  static void run_started(const OrtRunOptions* options);
  static void run_ended();

  // Never requested on a thread that did not start the run, as in ONNX Runtime's parallel execution mode.
  static Termination of_this_thread();

  bool is_requested() const { return flag_ && __atomic_load_n(flag_, __ATOMIC_RELAXED); }

 private:
  explicit Termination(const unsigned char* flag) : flag_(flag) {}

  const unsigned char* flag_;
};

}  // namespace tidl
