// A tensor seen as [outer, length, inner]: outer * inner lines, along which a layer reduces, normalises or sorts.
#pragma once

#include "ops/numeric/float_layer.h"

namespace tidl {

// The neighbouring axes that make up a line. The attribute `axes` has the first and one past the last.
struct AxisRange {
  explicit AxisRange(const Attributes& attributes);

  // The shape with those sizes in the place of the range.
  Shape replaced(const Shape& shape, std::span<const int64_t> sizes) const;
  Shape reduced(const Shape& shape, bool keep_axes) const {
    return replaced(shape, Shape(keep_axes ? end - first : 0, 1));
  }

  size_t first, end;
};

// Some whole lines.
struct Tile {
  int64_t first;  // The lines are numbered outer * inner + their place in inner.
  int64_t count;
};

class Lines {
 public:
  // Lines that lie side by side are taken in whole multiples of `group`.
  Lines(const Shape& shape, const AxisRange& axes, int64_t group = 1);

  int64_t length() const { return length_; }
  int64_t inner() const { return inner_; }
  int64_t tile_lines() const { return tile_lines_; }
  int64_t tile_floats() const { return tile_lines_ * length_; }

  // Where the tile lies in a tensor like this one, but with lines of that length.
  Patch patch(const Tile& tile, int64_t length) const;
  Patch patch(const Tile& tile) const { return patch(tile, length_); }
  LineBlock block(const Tile& tile, float* values) const { return {values, tile.count, length_, inner_ > 1}; }
  // In a loaded tile with lines of that length, where a line starts, and how far apart its elements are.
  int64_t start(int64_t line, int64_t length) const { return inner_ > 1 ? line : line * length; }
  int64_t stride(const Tile& tile) const { return inner_ > 1 ? tile.count : 1; }

  // Calls body(tile, scratch) for every tile, in parallel.
  template <class Body>
  void for_each_tile(const Run& run, const Body& body) const {
    parallel_ranges(run, tiles_, 2 * tile_floats(), [&](int64_t first, int64_t end, std::byte* scratch) {
      for (int64_t index = first; index < end; ++index) body(tile(index), scratch);
    });
  }

 private:
  Tile tile(int64_t index) const;

  int64_t outer_, length_, inner_, tile_lines_, tiles_;
};

// A layer that changes each line where it lies, so that its result has the shape of its one input.
class LineTransform : public FloatLayer {
 protected:
  explicit LineTransform(const LayerSource& source) : FloatLayer(source, 1, 1), axes_(source.attributes) {}

  Shape result_shape(Operands inputs) const override { return inputs[0].shape; }

  // Calls transform(block, scratch) on each loaded tile. `layout` is the epilogue's, with the layer's own parts added.
  template <class Transform>
  Job job_for(const Operand& input, const Lines& lines, const PatchEpilogue& epilogue, ScratchLayout layout,
              const Transform& transform) const {
    const Source source(input_, 0, input);
    const auto values = layout.add<float>(lines.tile_floats());
    const auto run = [=](const Run& run) {
      lines.for_each_tile(run, [&](const Tile& tile, std::byte* scratch) {
        source.load(run, lines.patch(tile), values.at(scratch));
        transform(lines.block(tile, values.at(scratch)), scratch);
        epilogue.finish(run, lines.patch(tile), values.at(scratch), scratch);
      });
    };
    return {.run = run, .thread_scratch = layout.bytes()};
  }

  const AxisRange axes_;
};

}  // namespace tidl
