// Resizes any axes. The second input has their scales (float32) or sizes (int64).
//
// A line is the run of pixels along the last axis but one, or of single values along the last axis if that changes.
// Input lines are resized along their length and kept; an output line is a blend of some of those.
#include <algorithm>
#include <cmath>

#include "ops/numeric/float_layer.h"
#include "ops/numeric/resampling.h"

namespace tidl {
namespace {

struct ResizePlan {
  std::vector<AxisTaps> outer;  // The axes that number the lines.
  Shape outer_sizes;            // Of the input.
  AxisTaps along;
  int64_t channels, input_pixels, output_lines = 1, taps = 1;

  int64_t input_line() const { return input_pixels * channels; }
  int64_t output_line() const { return along.outputs() * channels; }

  // The input lines that an output line blends. False if it lies outside a crop.
  bool sources(int64_t line, int64_t* lines, float* weights) const {
    int64_t count = 1, stride = 1;
    lines[0] = 0, weights[0] = 1;
    for (size_t axis = outer.size(); axis-- > 0;) {
      const AxisTaps& table = outer[axis];
      const int64_t position = line % table.outputs();
      if (std::ranges::binary_search(table.outside, position)) return false;
      for (int64_t tap = table.taps; tap-- > 0;) {
        for (int64_t i = 0; i < count; ++i) {
          lines[tap * count + i] = lines[i] + table.indices[position * table.taps + tap] * stride;
          weights[tap * count + i] = weights[i] * table.weights[position * table.taps + tap];
        }
      }
      line /= table.outputs(), count *= table.taps, stride *= outer_sizes[axis];
    }
    return true;
  }

  int64_t nearest(int64_t line) const {
    int64_t source;
    float weight;
    sources(line, &source, &weight);
    return source;
  }
};

class Resize : public FloatLayer {
 public:
  explicit Resize(const LayerSource& source)
      : FloatLayer(source, 2, 2),
        resampling_(source.attributes),
        entries_(source.attributes.integers("entries", -1, -1, kMaxRank - 1)),
        by_sizes_(source.inputs[1]->format.type == DType::i64) {
    const Attributes& attributes = source.attributes;
    require(by_sizes_ || source.inputs[1]->format.type == DType::f32, "scales must be float32, and sizes int64");
    if (attributes.has("policy")) {
      policy_ = static_cast<Policy>(attributes.choice("policy", {"stretch", "not_larger", "not_smaller"}));
    }
    if (attributes.has("crop")) {
      const std::span<const float> crop = attributes.array("crop").as<float>();
      require(crop.size() == 2 * entries_.size(), "the crop needs a start and an end for each axis");
      crop_.assign(crop.begin(), crop.end());
      fill_ = attributes.real("fill");
    }
  }

  bool needs_value(size_t input) const override { return input == 1; }

 private:
  enum Policy { kStretch, kNotLarger, kNotSmaller };

  static int64_t checked_size(double size) {
    require(size <= kMaxElements, "the resized tensor would be too large");
    return static_cast<int64_t>(size);
  }

  std::vector<ResizedAxis> resized_axes(Operands inputs) const {
    const Shape& shape = inputs[0].shape;
    require(!shape.empty() && shape.size() == entries_.size(), "the input ", describe(shape), " has the wrong rank");
    require(inputs[1].count() == std::ranges::max(entries_) + 1, "the scales or sizes do not match the axes in number");
    std::vector<ResizedAxis> axes;
    std::optional<float> common_scale;
    for (size_t i = 0; i < shape.size(); ++i) {
      ResizedAxis& axis = axes.emplace_back(ResizedAxis{shape[i], shape[i], 1});
      if (!crop_.empty()) axis.crop_start = crop_[2 * i], axis.crop_end = crop_[2 * i + 1];
      if (entries_[i] < 0) continue;
      if (by_sizes_) {
        axis.output = static_cast<const int64_t*>(inputs[1].value)[entries_[i]];
        require(axis.input ? axis.output > 0 : axis.output == 0, "cannot resize ", axis.input, " to ", axis.output);
        if (axis.input) axis.scale = static_cast<float>(axis.output) / static_cast<float>(axis.input);
        if (!common_scale || (axis.scale < *common_scale) == (policy_ == kNotLarger)) common_scale = axis.scale;
      } else {
        axis.scale = static_cast<const float*>(inputs[1].value)[entries_[i]];
        require(axis.scale > 0 && std::isfinite(axis.scale), "the scale ", axis.scale, " is not a positive number");
        axis.output = checked_size(axis.scale * static_cast<float>(axis.input));
      }
    }
    for (size_t i = 0; i < shape.size(); ++i) {
      if (policy_ == kStretch || !by_sizes_ || entries_[i] < 0) continue;
      axes[i].scale = *common_scale;
      axes[i].output = checked_size(std::round(*common_scale * static_cast<float>(shape[i])));
    }
    // ONNX Runtime returns the input when no size changes, whatever the scales are.
    if (std::ranges::all_of(axes, [](const ResizedAxis& axis) { return axis.input == axis.output; })) {
      for (ResizedAxis& axis : axes) axis.scale = 1;
    }
    return axes;
  }

  Shape result_shape(Operands inputs) const override {
    Shape shape;
    for (const ResizedAxis& axis : resized_axes(inputs)) shape.push_back(axis.output);
    return shape;
  }

  std::shared_ptr<const ResizePlan> make_plan(Operands inputs) const {
    const std::vector<ResizedAxis> axes = resized_axes(inputs);
    const bool whole_pixels = axes.size() > 1 && !axes.back().changes();
    const size_t line_axis = axes.size() - 1 - whole_pixels;
    auto plan = std::make_shared<ResizePlan>();
    plan->along = resampling_.taps(axes[line_axis]);
    plan->channels = whole_pixels ? axes.back().input : 1;
    plan->input_pixels = axes[line_axis].input;
    for (size_t i = 0; i < line_axis; ++i) {
      plan->outer.push_back(resampling_.taps(axes[i]));
      plan->outer_sizes.push_back(axes[i].input);
      plan->output_lines *= axes[i].output;
      plan->taps = element_count(Shape{plan->taps, plan->outer.back().taps});
    }
    return plan;
  }

  std::optional<Job> prepare_plain(Operands inputs, const Operand& output) const override {
    if (output_.format().type == DType::f32) {
      if (!output.dense() || resampling_.picks()) return {};
      return blend_lines(make_plan(inputs), {input_, 0, inputs[0]}, nullptr);
    }
    if (!resampling_.picks() || output.shape.size() < 2 || resized_axes(inputs).back().changes()) return {};
    return pick_codes(inputs, output);
  }

  Job prepare_result(Operands inputs, const Shape&, const PatchEpilogue& epilogue) const override {
    const Source source(input_, 0, inputs[0]);
    return resampling_.picks()
               ? pick_floats(make_plan(inputs), source, epilogue)
               : blend_lines(make_plan(inputs), source, std::make_shared<const PatchEpilogue>(epilogue));
  }

  // Another format is converted first, while the line is still short.
  Job pick_codes(Operands inputs, const Operand& output) const {
    const auto plan = make_plan(inputs);
    const bool converts = input_.format() != output_.format();
    const int64_t channels = plan->channels, bytes = size_of(output_.format().type);
    const int64_t pitch = inputs[0].pitch, target_pitch = output.pitch * bytes;
    ScratchLayout layout;
    const auto values = layout.add<float>(converts * plan->input_line());
    const auto codes = layout.add<std::byte>(converts * plan->input_line() * bytes);
    const auto pick_lines = [=, this](const Run& run, int64_t first, int64_t end, std::byte* scratch) {
      for (int64_t line = first, converted = -1; line < end; ++line) {
        const int64_t source = plan->nearest(line);
        if (converts && source != converted) {
          const int64_t pixels = plan->input_pixels;
          input_.load(run.inputs[0], pitch, {source * pixels, pixels, 0, channels}, values.at(scratch));
          output_.store(values.at(scratch), {0, pixels, 0, channels}, codes.at(scratch), channels);
          converted = source;
        }
        const std::byte* from =
            converts ? codes.at(scratch) : run.inputs[0] + source * plan->input_pixels * pitch * bytes;
        kernels_.row.pick_pixels(reinterpret_cast<const uint8_t*>(from), (converts ? channels : pitch) * bytes,
                                 plan->along.table(), channels * bytes,
                                 run.output<uint8_t>(0) + line * plan->along.outputs() * target_pitch, target_pitch);
      }
    };
    const auto run = [=](const Run& run) {
      parallel_ranges(run, plan->output_lines, plan->output_line() / 4,
                      [&](int64_t first, int64_t end, std::byte* scratch) { pick_lines(run, first, end, scratch); });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "codes"};
  }

  // Without an epilogue, it blends straight into a dense float output.
  Job blend_lines(const std::shared_ptr<const ResizePlan>& plan, const Source& source,
                  std::shared_ptr<const PatchEpilogue> epilogue) const {
    const int64_t taps = plan->taps, length = plan->output_line(), slot_size = round_up(length, 16) + 16;
    const int64_t piece = std::min(length, round_up(kPieceFloats / 2, plan->channels));
    ScratchLayout layout = epilogue ? epilogue->scratch() : ScratchLayout();
    const auto loaded = layout.add<float>(plan->input_line()), blended = layout.add<float>(piece);
    const auto slots = layout.add<float>(element_count(Shape{taps, slot_size})), weights = layout.add<float>(taps);
    const auto wanted = layout.add<int64_t>(taps), kept = layout.add<int64_t>(taps);
    const auto lines = layout.add<const float*>(taps);

    // Finds a resized input line among the slots, or computes it in one that the current output line does not need.
    const auto resized_line = [=, this](const Run& run, int64_t line, std::byte* scratch) {
      const std::span<int64_t> held(kept.at(scratch), taps), needed(wanted.at(scratch), taps);
      auto slot = std::ranges::find(held, line);
      if (slot != held.end()) return slots.at(scratch) + (slot - held.begin()) * slot_size;
      slot = std::ranges::find_if(held, [&](int64_t old) { return old < needed.front(); });
      if (slot == held.end())
        slot = std::ranges::find_if(held, [&](int64_t old) { return !std::ranges::count(needed, old); });
      *slot = line;
      float* target = slots.at(scratch) + (slot - held.begin()) * slot_size;
      source.load(run, Patch::run(line * plan->input_line(), plan->input_line()), loaded.at(scratch));
      kernels_.row.interpolate(loaded.at(scratch), plan->along.table(), plan->channels, target);
      return target;
    };
    const auto resize_line = [=, this](const Run& run, int64_t line, std::byte* scratch) {
      const bool inside = plan->sources(line, wanted.at(scratch), weights.at(scratch));
      for (int64_t t = 0; inside && t < taps; ++t)
        lines.at(scratch)[t] = resized_line(run, wanted.at(scratch)[t], scratch);
      for (int64_t start = 0; start < length; start += piece) {
        float* target = epilogue ? blended.at(scratch) : run.output<float>(0) + line * length + start;
        const std::span<float> values(target, std::min(piece, length - start));
        // Stores that miss the cache would hold up everything after them, so the next line's are announced.
        if (!epilogue && line + 1 < plan->output_lines) {
          for (size_t i = 0; i < values.size(); i += kAlignment / sizeof(float))
            __builtin_prefetch(target + length + i, 1);
        }
        if (inside) {
          kernels_.row.blend(lines.at(scratch), weights.at(scratch), taps, start, values.size(), values.data());
          fill_outside(*plan, start, values);
        } else {
          std::ranges::fill(values, fill_);
        }
        if (epilogue) epilogue->finish(run, Patch::run(line * length + start, values.size()), values.data(), scratch);
      }
    };
    const auto run = [=](const Run& run) {
      parallel_ranges(run, plan->output_lines, line_cost(*plan), [&](int64_t first, int64_t end, std::byte* scratch) {
        std::fill_n(kept.at(scratch), taps, -1);
        for (int64_t line = first; line < end; ++line) resize_line(run, line, scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = plan->channels > 1 ? "pixels" : "planes"};
  }

  Job pick_floats(const std::shared_ptr<const ResizePlan>& plan, const Source& source,
                  const PatchEpilogue& epilogue) const {
    const int64_t pixels = plan->along.outputs(), bytes = plan->channels * sizeof(float);
    const int64_t piece = std::min(pixels, divide_up(kPieceFloats / 2, plan->channels));
    ScratchLayout layout = epilogue.scratch();
    const auto loaded = layout.add<float>(plan->input_line()), picked = layout.add<float>(piece * plan->channels);
    const auto pick_lines = [=, this](const Run& run, int64_t first, int64_t end, std::byte* scratch) {
      for (int64_t line = first, held = -1; line < end; ++line) {
        if (const int64_t wanted = plan->nearest(line); wanted != held) {
          source.load(run, Patch::run(wanted * plan->input_line(), plan->input_line()), loaded.at(scratch));
          held = wanted;
        }
        for (int64_t pixel = 0; pixel < pixels; pixel += piece) {
          const TapTable part{plan->along.indices.data() + pixel, nullptr, 1, std::min(piece, pixels - pixel)};
          kernels_.row.pick_pixels(reinterpret_cast<const uint8_t*>(loaded.at(scratch)), bytes, part, bytes,
                                   reinterpret_cast<uint8_t*>(picked.at(scratch)), bytes);
          const Patch patch = Patch::run((line * pixels + pixel) * plan->channels, part.count * plan->channels);
          epilogue.finish(run, patch, picked.at(scratch), scratch);
        }
      }
    };
    const auto run = [=](const Run& run) {
      parallel_ranges(run, plan->output_lines, line_cost(*plan),
                      [&](int64_t first, int64_t end, std::byte* scratch) { pick_lines(run, first, end, scratch); });
    };
    return {.run = run, .thread_scratch = layout.bytes(), .method = "picked floats"};
  }

  // A task must first load its input lines, so it takes at least 16 output lines to make up for that.
  static int64_t line_cost(const ResizePlan& plan) { return std::min<int64_t>(plan.output_line() / 4, 2048); }

  // `values` are whole pixels of an output line, from element `start` on.
  void fill_outside(const ResizePlan& plan, int64_t start, std::span<float> values) const {
    for (const int64_t pixel : plan.along.outside) {
      const int64_t offset = pixel * plan.channels - start;
      if (0 <= offset && offset < std::ssize(values)) std::fill_n(values.data() + offset, plan.channels, fill_);
    }
  }

  Resampling resampling_;
  std::vector<int64_t> entries_;  // For each axis, its place in the second input, or -1.
  bool by_sizes_;
  Policy policy_ = kStretch;
  std::vector<float> crop_;
  float fill_ = 0;
};

// Two names, because only picked values can keep their codes.
const std::vector<AttributeRule> kAttributes = {{"entries", Holds::integers},
                                                {"mode", Holds::text},
                                                {"coordinates", Holds::text},
                                                {"antialias", Holds::integer, kOptional},
                                                {"exclude_outside", Holds::integer, kOptional},
                                                {"cubic_coefficient", Holds::real, kOptional},
                                                {"policy", Holds::text, kOptional},
                                                {"crop", Holds::reals, kOptional},
                                                {"fill", Holds::real, kOptional}};

const bool registered = register_layer<Resize>("resize", {.inputs = "data, scales or sizes",
                                                          .formats = Formats::any,
                                                          .traits = kFuses | kStreams | kSizedByInput | kPerFrame,
                                                          .attributes = kAttributes}) &&
                        register_layer<Resize>("resize_nearest", {.inputs = "data, scales or sizes",
                                                                  .formats = Formats::copies_or_converts,
                                                                  .traits = kFuses | kStreams | kSelects | kCommutes |
                                                                            kSizedByInput | kPerFrame,
                                                                  .attributes = kAttributes});

}  // namespace
}  // namespace tidl
