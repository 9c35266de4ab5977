#include "ops/select/anchors.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/select/greedy.h"

namespace tidl {
namespace {

constexpr int64_t kBins = 16;
constexpr int64_t kMaxClasses = 1 << 16;
constexpr int64_t kChannelFields = sizeof(Anchor::Channels) / sizeof(int64_t);
constexpr int64_t kPriorFields = sizeof(Anchor::Prior) / sizeof(float);

// Far more than the error of a score, so that skipping by logits never changes a result.
constexpr double kMargin = 0.01;
constexpr float kLeastUsefulThreshold = 1e-20f;

const StepKernel& step_named(const MathKernels& math, std::string_view name) {
  return *std::find_if(math.steps, math.steps + math.step_count, [&](const auto& step) { return step.name == name; });
}

void apply(const StepKernel& step, const float* values, int64_t count, float* results) {
  const Cycle argument{values, kNoPeriod};
  step.run(&argument, count, results);
}

float least_logit(float threshold, bool uses_softmax) {
  if (threshold < kLeastUsefulThreshold) return kUnbounded.low;
  const double share = threshold * (1 - kMargin);
  return static_cast<float>(std::log(uses_softmax ? share : share / (1 - share)));
}

}  // namespace

Anchors::Anchors(const LayerSource& source)
    : kernels_(source.kernels.row),
      exp_(step_named(source.kernels.math, "exp")),
      sigmoid_(step_named(source.kernels.math, "sigmoid")),
      coding_(
          Coding{source.attributes.choice("coding", {"centre_size", "yolo_v3", "yolo_v5", "yolo_x", "distance_bins"})}),
      uses_softmax_(source.attributes.choice("scores", {"sigmoid", "softmax"})),
      classes_(source.attributes.integer("classes", 1, kMaxClasses)),
      background_(source.attributes.integer("background", -1, classes_ - 1)) {
  const float threshold = source.attributes.real("score_threshold");
  require(0 <= threshold && threshold <= 1, "its score threshold must be from 0 to 1");
  below_threshold_ = std::nextafter(threshold, -1.0f);
  least_logit_ = least_logit(threshold, uses_softmax_);

  const auto channels = source.attributes.integers("channels", -1, -1, kMaxElements);
  const auto priors = source.attributes.array("priors").as<float>();
  anchors_.resize(channels.size() / kChannelFields);
  require(!anchors_.empty() && channels.size() == anchors_.size() * kChannelFields &&
              priors.size() == anchors_.size() * kPriorFields,
          "it needs one row of channels and one prior for each anchor");
  for (size_t index = 0; index < anchors_.size(); ++index) {
    std::memcpy(&anchors_[index].channels, &channels[index * kChannelFields], sizeof(Anchor::Channels));
    std::memcpy(&anchors_[index].prior, &priors[index * kPriorFields], sizeof(Anchor::Prior));
  }
}

std::vector<Grid> Anchors::grids(Operands inputs) const {
  std::vector<Grid> grids;
  int64_t first = 0;
  for (const Anchor& anchor : anchors_) {
    const Anchor::Channels& own = anchor.channels;
    const auto pitch_of = [&](int64_t input, int64_t lowest, int64_t highest) {
      require(0 <= input && input < std::ssize(inputs), "it has no input ", input);
      const Shape &shape = inputs[input].shape, &boxes = inputs[own.box_input].shape;
      require(shape.size() == 4 && std::equal(shape.begin(), shape.end() - 1, boxes.begin()) &&
                  shape[0] == inputs[0].shape.at(0),
              "heads of the shapes ", describe(boxes), " and ", describe(shape), " do not go together");
      require(0 <= lowest && lowest <= highest && highest < shape[3], "a head has too few channels: ", shape[3]);
      return shape[3];
    };
    const auto [lowest, highest] = std::ranges::minmax(own.box);
    Grid grid{&anchor, 0, 0, first, 0, 0, 0};
    grid.box_pitch = pitch_of(own.box_input, lowest, highest + (coding_ == Coding::distance_bins ? kBins - 1 : 0));
    grid.class_pitch = pitch_of(own.class_input, own.first_class, own.first_class + (classes_ - 1) * own.class_step);
    if (own.objectness_input >= 0)
      grid.objectness_pitch = pitch_of(own.objectness_input, own.objectness, own.objectness);
    grid.columns = inputs[own.box_input].shape[2];
    first += grid.cells = inputs[own.box_input].shape[1] * grid.columns;
    require(first * classes_ <= kMaxElements, "it has more than ", kMaxElements, " scores");
    grids.push_back(grid);
  }
  return grids;
}

int64_t Anchors::list(const Run& run, const Grid& grid, int64_t image, int64_t cell, int64_t end, float* scores,
                      int32_t* positions, uint64_t* keys) const {
  const Anchor::Channels& own = grid.anchor->channels;
  const bool has_objectness = own.objectness_input >= 0;
  int64_t count = 0;
  for (; cell < end; ++cell) {
    const int64_t row = image * grid.cells + cell;
    float objectness = 1;
    if (has_objectness) {
      objectness = run.input<float>(own.objectness_input)[row * grid.objectness_pitch + own.objectness];
      if (!uses_softmax_ && objectness < least_logit_) continue;
    }
    const float* logits = run.input<float>(own.class_input) + row * grid.class_pitch + own.first_class;
    if (own.class_step != 1) {
      for (int64_t label = 0; label < classes_; ++label) scores[label] = logits[label * own.class_step];
      logits = scores;
    }
    if (!may_pass(logits, positions)) continue;
    uses_softmax_ ? softmax(logits, classes_, scores) : apply(sigmoid_, logits, classes_, scores);
    if (has_objectness) {
      apply(sigmoid_, &objectness, 1, &objectness);
      kernels_.shift_and_scale({scores, 1, classes_, false}, nullptr, &objectness);
    }
    for (const int32_t label :
         std::span(positions, kernels_.find_above(scores, classes_, below_threshold_, positions))) {
      if (label != background_) keys[count++] = candidate_key(scores[label], (grid.first + cell) * classes_ + label);
    }
  }
  return count;
}

bool Anchors::may_pass(const float* logits, int32_t* positions) const {
  if (least_logit_ == kUnbounded.low || (uses_softmax_ && background_ < 0)) return true;
  // One step down, since the sum may have been rounded up.
  const float bound = uses_softmax_ ? std::nextafter(logits[background_] + least_logit_, kUnbounded.low) : least_logit_;
  const int64_t found = kernels_.find_above(logits, classes_, bound, positions);
  return found > 1 || (found == 1 && positions[0] != background_);
}

void Anchors::softmax(const float* logits, int64_t count, float* shares) const {
  float largest = logits[0], total = 0;
  for (int64_t i = 1; i < count; ++i) largest = logits[i] > largest ? logits[i] : largest;
  for (int64_t i = 0; i < count; ++i) shares[i] = logits[i] - largest;
  apply(exp_, shares, count, shares);
  for (int64_t i = 0; i < count; ++i) total += shares[i];
  const float factor = 1 / total;
  kernels_.shift_and_scale({shares, 1, count, false}, nullptr, &factor);
}

float Anchors::expected_distance(const float* bins) const {
  float shares[kBins], distance = 0;
  softmax(bins, kBins, shares);
  for (int bin = 0; bin < kBins; ++bin) distance += static_cast<float>(bin) * shares[bin];
  return distance;
}

Box Anchors::decode(const Run& run, const Grid& grid, int64_t image, int64_t cell) const {
  const auto& [own, prior] = *grid.anchor;
  const float* values = run.input<float>(own.box_input) + (image * grid.cells + cell) * grid.box_pitch;
  const float place[] = {static_cast<float>(cell % grid.columns) + prior.offset[0],
                         static_cast<float>(cell / grid.columns) + prior.offset[1]};
  if (coding_ == Coding::distance_bins) {
    const auto edge = [&](int side, float sign) {
      return (place[side % 2] + sign * expected_distance(values + own.box[side])) * prior.step[side % 2];
    };
    return {edge(0, -1), edge(1, -1), edge(2, 1), edge(3, 1)};
  }

  float t[4], centre[2], half[2];
  for (int i = 0; i < 4; ++i) t[i] = values[own.box[i]] * prior.variances[i];
  if (coding_ == Coding::yolo_v5) {
    apply(sigmoid_, t, 4, t);
    for (int axis = 0; axis < 2; ++axis) t[axis] = 2 * t[axis] - 0.5f, t[2 + axis] *= 4 * t[2 + axis];
  } else {
    if (coding_ == Coding::yolo_v3) apply(sigmoid_, t, 2, t);
    apply(exp_, t + 2, 2, t + 2);
  }
  for (int axis = 0; axis < 2; ++axis) {
    centre[axis] = coding_ == Coding::centre_size ? place[axis] * prior.step[axis] + t[axis] * prior.size[axis]
                                                  : (place[axis] + t[axis]) * prior.step[axis];
    half[axis] = t[2 + axis] * prior.size[axis] / 2;
  }
  return {centre[0] - half[0], centre[1] - half[1], centre[0] + half[0], centre[1] + half[1]};
}

}  // namespace tidl
