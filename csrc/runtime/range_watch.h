// Notices frames that lie outside what a network was compiled for, without changing any result.
//
// Float inputs are scanned whole. Of every other fixed-point tensor a sample is searched for codes at the ends of its
// range. Such codes are only a hint, since a ReLU or a white wall gives them too. So where there are more than this
// end has had before, the layer is run once more with a StoreProbe, which tells what was really cut off.
#pragma once

#include <atomic>
#include <deque>
#include <optional>
#include <vector>

#include "kernels/math.h"
#include "runtime/loaded_graph.h"
#include "runtime/plan.h"

namespace tidl {

struct InputLimits {
  Bounds calibrated;
  Bounds tolerated;
  float least_span = 0;  // Values closer together than this, yet not all equal, drown in the rounding.
  bool takes_nan = false;
};

// What calibration knew beyond the formats. All of it is optional.
struct Expectations {
  std::vector<std::optional<InputLimits>> inputs;
  std::vector<bool> meant_to_clip;  // By tensor: the model itself prescribes the format.
  float tolerable_loss = 1;         // The share of a tensor's energy that clipping may take, if a target lowers that.
};

struct Excursion {
  enum class Kind { nan, clipped, faint };
  int32_t tensor;
  Kind kind;
  Bounds seen, calibrated;
};

class RangeWatch {
 public:
  // `loaded` must outlive it.
  RangeWatch(const LoadedGraph& loaded, Expectations expectations);

  // One run's findings. What merely follows from an earlier one is left out.
  struct Findings {
    std::vector<Excursion> excursions;
    std::vector<bool> affected;  // By tensor; empty until there is an excursion.
  };
  void check_inputs(const Plan& plan, std::span<const Input> inputs, Workers& workers, Findings& findings) const;
  void check_layer(const Plan& plan, size_t layer, const Run& run, Findings& findings) const;

 private:
  // The shares of a sample at one end that proved harmless and harmful. Only one between them is measured.
  struct End {
    std::atomic<float> harmless, harmful;
    AlignedVector<uint8_t> open;  // By channel, and repeated for a run's length: whether values can pass this end.
  };
  struct Watched {
    int32_t tensor;
    End ends[2];
    std::atomic<Bounds> seen;  // When it last proved harmful.
  };

  void watch(size_t layer);
  std::optional<InputLimits> limits_from_formats(int32_t input) const;
  std::optional<Excursion> judge(const Plan& plan, size_t layer, const Run& run, Watched& watched) const;
  void record(const Excursion& excursion, Findings& findings) const;

  const LoadedGraph& loaded_;
  const double tolerable_loss_;
  std::vector<std::optional<InputLimits>> inputs_;
  mutable std::deque<Watched> watched_;
  std::vector<Watched*> watched_by_layer_;
};

}  // namespace tidl
