#include "ops/store_probe.h"

#include <algorithm>
#include <cmath>

namespace tidl {
namespace {

constexpr double kFarthestCode = 1e15;  // Keeps the sums finite.

thread_local StoreProbe* active_probe = nullptr;

}  // namespace

StoreProbe::StoreProbe() { active_probe = this; }
StoreProbe::~StoreProbe() { active_probe = nullptr; }
StoreProbe* StoreProbe::active() { return active_probe; }

void StoreProbe::add(const float* values, Bounds bounds, const Block& block, const Format& format) {
  if (!format.quantized()) return;
  const auto [lowest, highest] = format.codes();
  count += block.rows * block.channels;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t channel = block.channel; channel < block.channel + block.channels; ++channel, ++values) {
      if (std::isnan(*values)) {
        ++nans;
        continue;
      }
      const float value = std::clamp(*values, bounds.low, bounds.high);
      low = std::min(low, value), high = std::max(high, value);
      const double steps = std::clamp(double{value} / format.scale(channel), -kFarthestCode, kFarthestCode);
      const double code = steps + format.zero_point(channel), cut = std::max(lowest - code, code - highest);
      energy += steps * steps;
      if (cut > 1) lost += cut * cut, ++beyond[code > highest];
    }
  }
}

}  // namespace tidl
