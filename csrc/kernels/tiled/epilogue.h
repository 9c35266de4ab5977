// The end of every integer convolution kernel: from a tile of sums in registers to floats or codes in memory.
#pragma once

#include "kernels/tiled/tile.h"

namespace tidl::TIDL_FAMILY {

// Four vectors pack into one of codes, so that many rows of a narrow tile share it.
constexpr int rows_per_pack(int vectors) { return vectors > 2 ? 1 : 4 / vectors; }

// An Epilogue's numbers for one strip. Unless there are registers to spare, they lie on the stack, where reaching them
// takes none.
template <int kVectors, bool kInRegisters = false>
struct StripConstants {
  static constexpr int kPacks = (kVectors + 3) / 4;

  [[gnu::always_inline]] StripConstants(const Epilogue& epilogue, int64_t column) {
    const auto copy = [&](auto& target, const auto* source) {
      TIDL_EACH(v, kVectors) target[v] = load(source + column + v * kLanes);
    };
    copy(offsets, epilogue.offsets), copy(scales, epilogue.scales), copy(biases, epilogue.biases);
    if constexpr (kInRegisters) TIDL_EACH(v, kVectors) highs[v] = residual_scales[v] = F32{};
    if (epilogue.offset_highs) copy(offset_highs, epilogue.offset_highs);
    if (epilogue.residual) copy(residual_scales, epilogue.residual_scales);
    if (!epilogue.clamps) return;
    copy(highs, epilogue.highs);
    TIDL_EACH(p, kPacks) lows[p] = load_codes<rows_per_pack(kVectors)>(epilogue.lows + column + 4 * p * kLanes);
  }

  // Has the compiler load them afresh. It would rather hold them in registers, and spill those around every tile.
  [[gnu::always_inline]] void forget() {
    if constexpr (!kInRegisters) asm volatile("" : "+m"(*this));
  }

  I32 offsets[kVectors], offset_highs[kVectors];
  F32 scales[kVectors], biases[kVectors], highs[kVectors], residual_scales[kVectors];
  Codes lows[kPacks] = {};
};

// What is known of an Epilogue. Plain codes are whole vectors, with no residual and no clamp.
enum class Writes { anything, plain_codes, floats };

inline Writes writes_of(const Epilogue& epilogue, bool whole_vectors) {
  if (epilogue.values) return Writes::floats;
  return !epilogue.clamps && !epilogue.residual && whole_vectors ? Writes::plain_codes : Writes::anything;
}

// An Epilogue narrowed to one strip, which takes tiles from the top down. It copies what it needs: to the compiler,
// every store of a code might change the Epilogue, and reading that for each tile would cost as much as a short
// product.
template <int kVectors, bool kInRegisters, Writes kWrites = Writes::anything>
class StripEpilogue {
 public:
  [[gnu::always_inline]] StripEpilogue(StripConstants<kVectors, kInRegisters>& constants, const Epilogue& epilogue,
                                       int64_t row, int64_t column, int count, int64_t block_columns)
      : constants_(constants),
        count_(count),
        clamps_(epilogue.clamps),
        floats_(is(Writes::floats, epilogue, count)),
        plain_(is(Writes::plain_codes, epilogue, count)),
        pitch_(floats_ ? 4 * block_columns : epilogue.codes_pitch),
        target_((floats_ ? reinterpret_cast<uint8_t*>(epilogue.values + column) : epilogue.codes + column) +
                row * pitch_),
        residual_pitch_(epilogue.residual_pitch),
        residual_(epilogue.residual ? epilogue.residual + row * residual_pitch_ + column : nullptr) {}

  template <int kRows>
  [[gnu::always_inline]] Tile<kRows, kVectors> start() const {
    Tile<kRows, kVectors> tile;
    constants_.forget();
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) tile.sums[r][v] = constants_.offsets[v];
    return tile;
  }

  // For a tile that did not come from `start`.
  template <int kRows>
  [[gnu::always_inline]] void add_offsets(Tile<kRows, kVectors>& tile) const {
    constants_.forget();
    TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) tile.sums[r][v] = add_wrapping(tile.sums[r][v], constants_.offsets[v]);
  }

  // Stores the tile's first `rows` rows.
  template <int kRows>
  [[gnu::always_inline]] void take(const Tile<kRows, kVectors>& tile, int rows = kRows) {
    write<kRows>(rows, [&](int r, int v) { return to_float(tile.sums[r][v]); });
  }

  // For an epilogue with offset_highs. `high(r, v)` is what was carried out of a sum, in units of 65536.
  template <int kRows, class High>
  [[gnu::always_inline]] void take_wide(const Tile<kRows, kVectors>& tile, int rows, const High& high) {
    write<kRows>(rows, [&](int r, int v) {
      const I32 sum = tile.sums[r][v];
      const I32 upper = add_wrapping(add_wrapping(sum >> 16, high(r, v)), constants_.offset_highs[v]);
      return fma(to_float(upper), splat(65536.0f), to_float(sum & 0xffff));
    });
  }

  // Goes back by some rows, and then on by so many bytes of the target and of the residual.
  [[gnu::always_inline]] void move(int64_t bytes, int64_t residual_bytes, int rows_back) {
    target_ += bytes - rows_back * pitch_;
    residual_ += residual_bytes - rows_back * residual_pitch_;
  }

 private:
  [[gnu::always_inline]] static bool is(Writes writes, const Epilogue& epilogue, int count) {
    return writes == (kWrites == Writes::anything ? writes_of(epilogue, count == kVectors * kLanes) : kWrites);
  }

  template <int kRows, class Total>
  [[gnu::always_inline]] void write(int rows, const Total& total) {
    constants_.forget();
    F32 values[kRows][kVectors];
    TIDL_EACH(v, kVectors) TIDL_EACH(r, kRows) {
      values[r][v] = fma(total(r, v), constants_.scales[v], constants_.biases[v]);
    }
    if (kWrites == Writes::plain_codes || (kWrites != Writes::floats && __builtin_expect(plain_, true)))
      return store_tile(values, rows, kVectors * kLanes, false);
    if (kWrites == Writes::floats || floats_) {
      TIDL_EACH(r, kRows) {
        if (r >= rows) break;
        float* const target = reinterpret_cast<float*>(next_row());
        TIDL_EACH(v, kVectors) store(target + v * kLanes, values[r][v]);
      }
      return;
    }
    if (residual_) {
      TIDL_EACH(r, kRows) {
        if (r >= rows) break;
        TIDL_EACH(v, kVectors) {
          values[r][v] = fma(to_float(load(residual_ + v * kLanes)), constants_.residual_scales[v], values[r][v]);
        }
        residual_ += residual_pitch_;
      }
    }
    if (__builtin_expect(clamps_, false)) {
      TIDL_EACH(r, kRows) TIDL_EACH(v, kVectors) values[r][v] = lower_to(values[r][v], constants_.highs[v]);
    }
    int count = count_;
    asm volatile("" : "+r"(count));  // Or every strip would first work out how to store each size of remainder.
    store_tile(values, rows, count, true);
  }

  template <int kRows>
  [[gnu::always_inline]] void store_tile(const F32 (&values)[kRows][kVectors], int rows, int count, bool raise) {
    constexpr int kParts = rows_per_pack(kVectors), kAcross = 4 / kParts, kPacks = StripConstants<kVectors>::kPacks;
    TIDL_EACH(group, (kRows + kParts - 1) / kParts) {
      const int top = group * kParts;
      if (top >= rows) break;
      uint8_t* target = next_row();
      TIDL_EACH(p, kPacks) {
        const auto at = [&](int i) { return values[(top + i / kAcross) % kRows][(4 * p + i % kAcross) % kVectors]; };
        Codes codes = pack_codes(at(0), at(1), at(2), at(3));
        if (raise) codes = raise_to(codes, constants_.lows[p]);
        TIDL_EACH(part, kParts) {
          if (top + part >= kRows || top + part >= rows) break;
          if (part > 0) target = next_row();
          store_codes<kParts>(target + 4 * p * kLanes, codes, part, count - 4 * p * kLanes);
        }
      }
    }
  }

  [[gnu::always_inline]] uint8_t* next_row() {
    uint8_t* const row = target_;
    target_ += pitch_;
    asm("" : "+r"(target_));  // Or the compiler keeps a pointer for each row, and spills them.
    return row;
  }

  StripConstants<kVectors, kInRegisters>& constants_;
  const int count_;
  const bool clamps_, floats_, plain_;
  const int64_t pitch_;  // In bytes.
  uint8_t* target_;
  const int64_t residual_pitch_;
  const uint8_t* residual_;
};

}  // namespace tidl::TIDL_FAMILY
