// A tensor read or written as a batch of matrices, in whatever order its axes lie.
#pragma once

#include "ops/numeric/float_layer.h"

namespace tidl {

// The attribute `<name>_split` cuts the tensor's last axis into two, the second of that size: heads and their
// channels. Then `<name>_order` permutes the axes to [batch..., rows, columns]. Both are optional.
class MatrixView {
 public:
  MatrixView(const Attributes& attributes, const std::string& name);

  Shape seen(const Shape& stored) const;
  Shape stored(const Shape& seen) const;
  // For each seen axis, the distance between its elements in the dense tensor, or 0 if it has only one.
  Shape strides(const Shape& stored) const;

 private:
  Shape split(const Shape& stored) const;
  Shape permuted(const Shape& sizes) const;

  int64_t split_ = 0;
  std::vector<int64_t> order_;
};

// Some rows and columns of a matrix.
struct Extent {
  int64_t row, rows, column, columns;
};

// Floats in scratch. One of the strides is 0 or 1.
struct Matrix {
  float* values;
  int64_t rows, columns, row_stride, column_stride;

  Matrix transposed() const { return {values, columns, rows, column_stride, row_stride}; }
  // A copy whose rows are contiguous and `pitch` apart.
  Matrix copy(const Kernels& kernels, float* target, int64_t pitch) const;
  // The matrix itself if its rows are contiguous, and else a copy.
  Matrix by_rows(const Kernels& kernels, float* spare, int64_t pitch) const {
    return column_stride == 1 ? *this : copy(kernels, spare, pitch);
  }
};

// A view bound to one plan. Matrices are numbered through `batch`, to which they are broadcast. So are their rows and
// columns, if there is only one.
class Matrices {
 public:
  Matrices(const MatrixView& view, const Shape& stored, Shape batch);

  // Loads a part in the order in which it is stored.
  Matrix load(const Source& source, const Run& run, int64_t index, const Extent& part, float* values) const;
  // `spare` has room for the part.
  void finish(const Kernels& kernels, const PatchEpilogue& epilogue, const Run& run, int64_t index, const Extent& part,
              const Matrix& result, float* spare, std::byte* scratch) const;

 private:
  Patch patch(int64_t index, const Extent& part) const;

  Shape batch_, batch_strides_;
  int64_t row_stride_, column_stride_;
};

// All axes but the last two.
inline Shape batch_of(const Shape& matrices) { return {matrices.begin(), matrices.end() - 2}; }
inline int64_t rows_of(const Shape& matrices) { return matrices.end()[-2]; }

}  // namespace tidl
