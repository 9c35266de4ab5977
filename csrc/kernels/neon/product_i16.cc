// NEON has no instruction that adds neighbouring products, so a step of 16-bit weights lies as [2][kPanel].
#include "kernels/neon/by_lane.h"
#include "kernels/neon/conv.h"

namespace tidl::neon {
namespace {

struct ShortLanes {
  using Input = int16x8_t;
  static constexpr bool kCorrected = false;

  [[gnu::always_inline]] static Input load_input(const std::byte* row) {
    return vld1q_s16(reinterpret_cast<const int16_t*>(row));
  }

  template <int kStep, class Tile>
  [[gnu::always_inline]] static void add_step(const Input* inputs, const std::byte* weights, Tile& tile) {
    add_lane<2 * kStep>(inputs, reinterpret_cast<const int16_t*>(weights), tile);
    add_lane<2 * kStep + 1>(inputs, reinterpret_cast<const int16_t*>(weights) + kPanel, tile);
  }

  template <int kLane, class Tile>
  [[gnu::always_inline]] static void add_lane(const Input* inputs, const int16_t* weights, Tile& tile) {
    TIDL_EACH(half, Tile::kVectors / 2) {
      const int16x8_t eight = vld1q_s16(weights + 8 * half);
      TIDL_EACH(r, Tile::kRows) {
        I32* sums = &tile.sums[r][2 * half];
        sums[0] = vmlal_laneq_s16(sums[0], vget_low_s16(eight), inputs[r], kLane);
        sums[1] = vmlal_high_laneq_s16(sums[1], eight, inputs[r], kLane);
      }
    }
  }
};

using Steps = StepsByLane<ShortLanes>;

template <int kRows, int kVectors>
void sum_strip(const Product& product, int64_t row, int64_t column, int32_t* sums, int64_t pitch) {
  for (; row + kRows <= product.rows; row += kRows) {
    Operands<kRows> operands(product, row, column);
    Tile<kRows, kVectors> tile = {};
    Steps::add(operands, product.segments->offset, product.segments->steps, tile);
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) store(sums + (row + r) * pitch + column + v * kLanes, tile.sums[r][v]);
  }
  if constexpr (kRows > 1) sum_strip<kRows / 2, kVectors>(product, row, column, sums, pitch);
}

}  // namespace

void arrange_i16(int16_t* weights, int64_t count) {
  for (int16_t* step = weights; step != weights + count; step += 2 * kPanel) {
    const int16x8x2_t left = vld2q_s16(step), right = vld2q_s16(step + kPanel);
    TIDL_EACH(i, 2) {
      vst1q_s16(step + i * kPanel, left.val[i]);
      vst1q_s16(step + i * kPanel + 8, right.val[i]);
    }
  }
}

void product_i16(const Product& product, const Sink& sink) { multiply_any_width<Steps>(product, sink); }

void product_i16_sums(const Product& product, int32_t* sums, int64_t pitch) {
  for_each_strip(product.columns, [&]<int kVectors>(const Columns& columns) {
    sum_strip<Steps::kRows, kVectors>(product, 0, columns.first, sums, pitch);
  });
}

void drain(const int32_t* sums, int64_t pitch, int64_t rows, int64_t block_columns, const Sink& sink) {
  constexpr int kRows = 4;
  for_each_strip(block_columns, [&]<int kVectors>(const Columns& columns) {
    for (int64_t row = 0; row < rows; row += kRows) {
      const int count = rows - row < kRows ? static_cast<int>(rows - row) : kRows;
      Tile<kRows, kVectors> tile;
      TIDL_EACH(v, kVectors) {
        const int64_t column = columns.first + v * kLanes;
        TIDL_EACH(r, kRows) tile.sums[r][v] = load(sums + (r < count ? row + r : row) * pitch + column);
        tile.add_to_rows(v, load(sink.offsets + column));
      }
      tile.template emit<false>(sink, row, count, columns);
    }
  });
}

}  // namespace tidl::neon
