#include "ops/numeric/matrices.h"

#include <algorithm>

#include "kernels/move.h"

namespace tidl {

MatrixView::MatrixView(const Attributes& attributes, const std::string& name) {
  if (attributes.has(name + "_split")) split_ = attributes.integer(name + "_split", 1, kMaxElements);
  if (attributes.has(name + "_order")) order_ = attributes.integers(name + "_order", -1, 0, kMaxRank);
  for (int64_t axis = 0; axis < std::ssize(order_); ++axis) {
    require(std::ranges::count(order_, axis) == 1, "the order of '", name, "' is not a permutation");
  }
}

Shape MatrixView::split(const Shape& stored) const {
  if (!split_) return stored;
  require(!stored.empty() && stored.back() % split_ == 0, describe(stored), " cannot be cut into heads of ", split_);
  Shape sizes = stored;
  sizes.back() /= split_;
  sizes.push_back(split_);
  return sizes;
}

Shape MatrixView::permuted(const Shape& sizes) const {
  require(sizes.size() >= 2 && (order_.empty() || order_.size() == sizes.size()), "a matrix has the wrong rank");
  Shape result = sizes;
  for (size_t axis = 0; axis < order_.size(); ++axis) result[axis] = sizes[order_[axis]];
  return result;
}

Shape MatrixView::seen(const Shape& stored) const { return permuted(split(stored)); }

Shape MatrixView::stored(const Shape& seen) const {
  require(order_.empty() || order_.size() == seen.size(), "the product has the wrong rank");
  Shape sizes = seen;
  for (size_t axis = 0; axis < order_.size(); ++axis) sizes[order_[axis]] = seen[axis];
  if (split_) {
    require(sizes.back() == split_, "the product's heads do not have ", split_, " channels");
    sizes.pop_back();
    sizes.back() *= split_;
  }
  return sizes;
}

Shape MatrixView::strides(const Shape& stored) const {
  Shape strides = split(stored);
  int64_t stride = 1;
  for (size_t axis = strides.size(); axis-- > 0;) {
    const int64_t size = strides[axis];
    strides[axis] = size > 1 ? stride : 0;
    stride *= size;
  }
  return permuted(strides);
}

Matrix Matrix::copy(const Kernels& kernels, float* target, int64_t pitch) const {
  constexpr int64_t kBytes = sizeof(float);
  const auto plane = [&](int64_t stride, int64_t width) {
    return Plane{reinterpret_cast<const std::byte*>(values),
                 stride * kBytes,
                 reinterpret_cast<std::byte*>(target),
                 pitch * kBytes,
                 rows,
                 width};
  };
  if (column_stride == 1) {
    kernels.move.copy(plane(row_stride, columns * kBytes));
  } else if (column_stride == 0) {
    for (int64_t row = 0; row < rows && columns > 0; ++row) {
      std::fill_n(target + row * pitch, columns, values[row * row_stride]);
    }
  } else {
    kernels.move.transpose(plane(column_stride, columns), kBytes);
  }
  return {target, rows, columns, pitch, 1};
}

Matrices::Matrices(const MatrixView& view, const Shape& stored, Shape batch) : batch_(std::move(batch)) {
  const Shape strides = view.strides(stored);
  row_stride_ = rows_of(strides), column_stride_ = strides.back();
  require(row_stride_ <= 1 || column_stride_ <= 1, "the last axis of ", describe(stored),
          " is neither rows nor columns");
  batch_strides_ = batch_of(strides);
  batch_strides_.insert(batch_strides_.begin(), batch_.size() - batch_strides_.size(), 0);
}

Patch Matrices::patch(int64_t index, const Extent& part) const {
  int64_t start = part.row * row_stride_ + part.column * column_stride_;
  for (size_t axis = batch_.size(); axis-- > 0; index /= batch_[axis])
    start += index % batch_[axis] * batch_strides_[axis];
  const int64_t rows = row_stride_ ? part.rows : std::min<int64_t>(part.rows, 1);
  const int64_t columns = column_stride_ ? part.columns : std::min<int64_t>(part.columns, 1);
  return column_stride_ <= 1 ? Patch{start, rows, columns, row_stride_} : Patch{start, columns, rows, column_stride_};
}

Matrix Matrices::load(const Source& source, const Run& run, int64_t index, const Extent& part, float* values) const {
  const Patch stored = patch(index, part);
  source.load(run, stored, values);
  if (column_stride_ > 1) return {values, part.rows, part.columns, row_stride_, stored.width};
  return {values, part.rows, part.columns, row_stride_ ? stored.width : 0, column_stride_};
}

void Matrices::finish(const Kernels& kernels, const PatchEpilogue& epilogue, const Run& run, int64_t index,
                      const Extent& part, const Matrix& result, float* spare, std::byte* scratch) const {
  Matrix stored = column_stride_ > 1 ? result.transposed() : result;
  if (stored.column_stride != 1 || stored.row_stride != stored.columns)
    stored = stored.copy(kernels, spare, stored.columns);
  epilogue.finish(run, patch(index, part), stored.values, scratch);
}

}  // namespace tidl
