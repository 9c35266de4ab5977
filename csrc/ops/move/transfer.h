// The strided copy that the moving layers share. A layer lists the axes of a box of elements, with the stride of each
// in the source and in the target. The transfer merges what is contiguous and walks the rest in tiles that fit the
// first-level cache. A tile is copied, or transposed if the two sides are contiguous along different axes.
#pragma once

#include <optional>
#include <vector>

#include "kernels/move.h"
#include "ops/codec.h"
#include "ops/layer.h"

namespace tidl {

// Strides and offsets are in elements.
struct Axis {
  int64_t size;
  int64_t source_stride;
  int64_t target_stride;
};

struct StridedBox {
  std::vector<Axis> axes;  // In the target's order.
  int64_t source_offset = 0;
  int64_t target_offset = 0;
};

std::vector<int64_t> strides_of(const Operand& operand);
// All of `source`, laid over the start of a `target` of the same rank.
StridedBox box_over(const Operand& source, const Operand& target);

// For a box whose codes change on the way. The codecs outlive the transfer.
struct Conversion {
  const Codec* source;
  const Codec* target;
  size_t source_channel_axis;  // Among the box's axes. The target's is the last.
  int64_t first_target_channel = 0;
};

class Transfer {
 public:
  Transfer(StridedBox box, DType type, const Kernels& kernels);
  Transfer(StridedBox box, const Conversion& conversion, const Kernels& kernels);

  int64_t bytes() const { return bytes_; }
  size_t scratch_bytes() const;
  const char* method() const;
  // Whether an overlay has put the elements where they belong already.
  bool in_place(const std::byte* source, const std::byte* target) const;

  // Moves one of `shares` equal parts of the box.
  void run(const std::byte* source, std::byte* target, int64_t share, int64_t shares, std::byte* scratch) const;
  // Moves all of it, on the run's threads.
  void run(const std::byte* source, std::byte* target, const Run& run) const;

 private:
  void widen_elements();
  void choose_tiles();
  void convert(const Plane& plane, int64_t row, int64_t column, std::byte* scratch) const;

  const MoveKernels* kernels_;
  std::optional<Conversion> conversion_;
  int64_t source_bytes_, target_bytes_;    // Of an element.
  int64_t source_offset_, target_offset_;  // In bytes.
  int64_t bytes_ = 0;
  std::vector<Axis> axes_;
  size_t row_axis_ = 0, column_axis_ = 0;  // The target is contiguous along the columns.
  bool transposes_ = false;                // The source is contiguous along the rows.
  std::vector<int64_t> tile_, tile_counts_;
  int64_t tiles_ = 0;
};

// How many tasks moving so many bytes is worth.
int64_t shares_for(int64_t bytes);

// The job of a layer that is one transfer from its first input to its output.
Job job_of(Transfer transfer);

// Whether `channels` codes of the source mean the same in the target's channels from `first` on.
bool same_codes(const Format& source, const Format& target, int64_t first, int64_t channels);

}  // namespace tidl
