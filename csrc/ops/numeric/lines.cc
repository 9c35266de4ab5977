#include "ops/numeric/lines.h"

#include <algorithm>

namespace tidl {

AxisRange::AxisRange(const Attributes& attributes) {
  const std::vector<int64_t> axes = attributes.integers("axes", 2, 0, kMaxRank);
  first = axes[0], end = axes[1];
  require(first <= end, "the range of axes ends before it starts");
}

Shape AxisRange::replaced(const Shape& shape, std::span<const int64_t> sizes) const {
  require(end <= shape.size(), "the input ", describe(shape), " has no axis ", end - 1);
  Shape result(shape.begin(), shape.begin() + first);
  for (const int64_t size : sizes) result.push_back(size);
  for (size_t axis = end; axis < shape.size(); ++axis) result.push_back(shape[axis]);
  return result;
}

Lines::Lines(const Shape& shape, const AxisRange& axes, int64_t group) {
  require(axes.end <= shape.size(), "the input ", describe(shape), " has no axis ", axes.end - 1);
  const std::span<const int64_t> sizes(shape);
  outer_ = element_count(sizes.first(axes.first));
  length_ = element_count(sizes.subspan(axes.first, axes.end - axes.first));
  inner_ = element_count(sizes.subspan(axes.end));
  const int64_t fitting = divide_up(kPieceFloats, std::max<int64_t>(length_, 1));
  // Lines side by side are taken 16 at least, however long they are: fewer would waste most of each cache line.
  tile_lines_ = inner_ > 1 ? std::min(inner_, round_up(round_up(fitting, 16), group)) : std::min(outer_, fitting);
  tile_lines_ = std::max<int64_t>(tile_lines_, 1);
  tiles_ = inner_ == 1 ? divide_up(outer_, tile_lines_) : outer_ * divide_up(inner_, tile_lines_);
}

Tile Lines::tile(int64_t index) const {
  if (inner_ == 1) return {index * tile_lines_, std::min(tile_lines_, outer_ - index * tile_lines_)};
  const int64_t across = divide_up(inner_, tile_lines_), column = index % across * tile_lines_;
  return {index / across * inner_ + column, std::min(tile_lines_, inner_ - column)};
}

Patch Lines::patch(const Tile& tile, int64_t length) const {
  if (inner_ == 1) return Patch::run(tile.first * length, tile.count * length);
  return {tile.first / inner_ * length * inner_ + tile.first % inner_, length, tile.count, inner_};
}

}  // namespace tidl
