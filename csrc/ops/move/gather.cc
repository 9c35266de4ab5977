// Takes whole slices along one axis, by indices that may differ from run to run.
#include <algorithm>

#include "ops/move/mover.h"
#include "ops/move/transfer.h"

namespace tidl {
namespace {

constexpr int64_t kMaxShuffledRow = 16 << 10;  // Bytes; the table of shares grows with it.
constexpr int64_t kBlockBytes = 8 << 10;       // Rows are revisited for every index, so a block of them stays in cache.

// `rows` times over, `count` of `size` slices are taken. All lengths are in bytes.
struct Slices {
  int64_t rows, size, count, length;
  int64_t source_stride, target_stride;
};

// Builds each window of a target row from as few windows of the source row as cover its bytes.
std::vector<WindowShare> window_shares(const Slices& slices, std::span<const int64_t> indices) {
  const int64_t source_bytes = slices.size * slices.length, target_bytes = slices.count * slices.length;
  std::vector<WindowShare> shares;
  for (int64_t next = 0; next < target_bytes; next += kWindowBytes) {
    const int32_t start = std::min(next, target_bytes - kWindowBytes);
    std::vector<std::pair<int64_t, int>> origins;
    for (int i = 0; i < kWindowBytes; ++i) {
      const int64_t slice = from_start(indices[(start + i) / slices.length], slices.size);
      origins.emplace_back(slice * slices.length + (start + i) % slices.length, i);
    }
    std::sort(origins.begin(), origins.end());
    for (auto origin = origins.begin(); origin != origins.end();) {
      WindowShare share{{}, static_cast<int32_t>(std::min(origin->first, source_bytes - kWindowBytes)), start, false};
      std::fill_n(share.picks, kWindowBytes, WindowShare::kNone);
      for (; origin != origins.end() && origin->first < share.source_offset + kWindowBytes; ++origin) {
        share.picks[origin->second] = origin->first - share.source_offset;
      }
      share.last = origin == origins.end();
      shares.push_back(share);
    }
  }
  return shares;
}

class Gather : public Mover {
 public:
  explicit Gather(const LayerSource& source)
      : Mover(source, 1), axis_(source.attributes.integer("axis", 0, kMaxRank - 1)) {}

  bool needs_value(size_t) const override { return false; }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    Shape shape = inputs[0].shape;
    require_axis(axis_, shape);
    shape.insert(shape.erase(shape.begin() + axis_), inputs[1].shape.begin(), inputs[1].shape.end());
    return {shape};
  }

  // One slice of the outermost axis, such as the keys among queries, keys and values, is a view.
  std::vector<Overlay> overlays(Operands inputs, Operands) const override {
    const Slices slices = slices_of(inputs);
    if (!inputs[1].value || slices.rows != 1 || slices.count != 1 || slices.length == 0) return {};
    const int64_t index = values_of(inputs[1])[0];
    require_index(index, slices.size);
    return {
        {Overlay::Kind::output_in_input, 0, from_start(index, slices.size) * slices.length / size_of(type_), false}};
  }

  Job prepare(Operands inputs, Operands) const override {
    const Slices slices = slices_of(inputs);
    const int64_t shortest_row = std::min(slices.source_stride, slices.target_stride);
    if (!inputs[1].value || slices.length >= kWindowBytes || slices.rows < kWindowBytes ||
        shortest_row < kWindowBytes || std::max(slices.source_stride, slices.target_stride) > kMaxShuffledRow) {
      return {.run = [slices, this](const Run& run) { copy_slices(slices, run); }, .method = "copy"};
    }
    const auto indices = values_of(inputs[1]);
    for (const int64_t index : indices) require_index(index, slices.size);
    const auto shuffle = [slices, this, table = window_shares(slices, indices)](const Run& run) {
      const int64_t shares = shares_for(slices.rows * slices.target_stride);
      run.parallel(shares, [&](int64_t share, std::byte*) {
        const Plane plane = plane_of(slices, run, slices.rows * share / shares, slices.rows * (share + 1) / shares);
        kernels_.move.shuffle(plane, table.data(), std::ssize(table));
      });
    };
    return {.run = shuffle, .method = "shuffle"};
  }

 private:
  Slices slices_of(Operands inputs) const {
    const std::span shape(inputs[0].shape);
    const int64_t length = element_count(shape.subspan(axis_ + 1)) * size_of(type_), count = inputs[1].count();
    return {element_count(shape.first(axis_)), shape[axis_], count, length, shape[axis_] * length, count * length};
  }

  static Plane plane_of(const Slices& slices, const Run& run, int64_t begin, int64_t end) {
    return {run.inputs[0] + begin * slices.source_stride,
            slices.source_stride,
            run.outputs[0] + begin * slices.target_stride,
            slices.target_stride,
            end - begin,
            slices.length};
  }

  void copy_slices(const Slices& slices, const Run& run) const {
    const int64_t* indices = run.input<int64_t>(1);
    for (int64_t i = 0; i < slices.count; ++i) require_index(indices[i], slices.size);
    const int64_t block = std::max<int64_t>(kBlockBytes / slices.target_stride, kWindowBytes);
    const int64_t pieces = divide_up(slices.rows, block) * slices.count;
    const int64_t shares = shares_for(slices.rows * slices.target_stride);
    run.parallel(shares, [&](int64_t share, std::byte*) {
      for (int64_t piece = pieces * share / shares, end = pieces * (share + 1) / shares; piece < end; ++piece) {
        const int64_t row = piece / slices.count * block, i = piece % slices.count;
        Plane plane = plane_of(slices, run, row, std::min(row + block, slices.rows));
        plane.source += from_start(indices[i], slices.size) * slices.length;
        plane.target += i * slices.length;
        if (plane.source != plane.target) kernels_.move.copy(plane);
      }
    });
  }

  int64_t axis_;
};

const bool registered = register_layer<Gather>("gather", {.inputs = "data, indices",
                                                          .formats = Formats::copies,
                                                          .traits = kSelects | kCommutes | kPerFrame,
                                                          .attributes = {{"axis", Holds::integer}}});

}  // namespace
}  // namespace tidl
