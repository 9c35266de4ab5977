// Winograd's minimal filtering for 3x3 layers, exact in integers: 2.25 or 4 times fewer multiplications.
//
// The weights' transform is scaled up until it has no fractions, and then fits 16 bits, as the input's does. The sums
// wrap at 32 bits. That loses nothing, since it is all linear and the scaled result is known to fit.
#include <algorithm>

#include "ops/conv/methods.h"

namespace tidl::conv {
namespace {

constexpr int kMaxSize = 6;

// The last row for 4x4 would be 24, which does not fit; the output transform makes up for it.
constexpr int16_t kWeightTransform2[4][3] = {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}};
constexpr int16_t kWeightTransform4[6][3] = {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}};

class Winograd final : public Method {
 public:
  Winograd(const Filter& filter, const Array& weights, int tile, const Kernels& kernels)
      : filter_(filter),
        family_(kernels.family),
        kernels_(kernels.conv),
        panel_(family_.packing.panel),
        block_columns_(even_part(filter.outputs, family_.tile.columns, panel_)),
        transforms_(tile == 2 ? kernels_.winograd_2x2 : kernels_.winograd_4x4),
        tile_(tile),
        size_(tile + 2),
        words_(divide_up(filter.inputs, 2)),
        channels_(round_up(filter.inputs, panel_)),
        // An odd number of cache lines, or all tiles would compete for one set of the cache.
        input_stride_((divide_up(size_ * size_ * channels_, 32) | 1) * 32),
        sums_stride_((divide_up(size_ * size_ * block_columns_, 16) | 1) * 16),
        weights_(size_ * size_ * round_up(filter.outputs, block_columns_) * words_ * 2),
        padding_(filter.padding_pixel()) {
    pack(weights.as<int8_t>());
    if (kernels_.arrange_i16) kernels_.arrange_i16(weights_.data(), std::ssize(weights_));
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, ConvEpilogue epilogue,
              ScratchLayout shared) const override {
    Tiling tiling{.geometry = geometry,
                  .pitch = input_pitch,
                  .down = divide_up(geometry.y.output, tile_),
                  .across = divide_up(geometry.x.output, tile_)};
    // Every patch reads all the weights, so it takes more tiles where those come from beyond the second cache.
    const bool cached = 2 * std::ssize(weights_) <= family_.caches.second * 3 / 4;
    const int64_t tiles = geometry.images * tiling.down * tiling.across;
    const int64_t patch = even_part(tiles, cached ? 18 : 30, family_.tile.rows / 2);
    const int64_t count = divide_up(tiles, patch);
    for (int64_t tile = 0; tile < patch; ++tile) tiling.origins.push_back(tile * input_stride_ * sizeof(int16_t));

    // With few patches, threads share one and split its columns, so that each reads only its share of the weights.
    const bool share = count < 4 && filter_.outputs > block_columns_;
    ScratchLayout layout;
    const auto transformed = (share ? shared : layout).add<int16_t>((share ? tiles : patch) * input_stride_);
    const int64_t longest = std::min(patch, tiling.across) * tile_;
    tiling.sums = layout.add<int32_t>(patch * sums_stride_);
    tiling.pixels = layout.add<int32_t>(longest * tile_ * block_columns_);
    epilogue.reserve(layout, longest * block_columns_);

    auto run_all = [=, this](const Run& run) {
      const auto part = [&](int64_t index, int64_t size) {
        return Tiles{index * size, std::min(size, tiles - index * size)};
      };
      if (!share) {
        return run.parallel(count, [&](int64_t index, std::byte* scratch) {
          transform(run, tiling, part(index, patch), transformed.at(scratch));
          for (int64_t column = 0; column < filter_.outputs; column += block_columns_) {
            compute(run, tiling, part(index, patch), transformed.at(scratch), column, epilogue, scratch);
          }
        });
      }
      const auto input_of = [&](const Tiles& some) {
        return transformed.at(run.shared_scratch) + some.first * input_stride_;
      };
      run.parallel(divide_up(tiles, tiling.across), [&](int64_t row, std::byte*) {
        transform(run, tiling, part(row, tiling.across), input_of(part(row, tiling.across)));
      });
      run.parallel(divide_up(filter_.outputs, block_columns_) * count, [&](int64_t task, std::byte* scratch) {
        const Tiles some = part(task % count, patch);
        compute(run, tiling, some, input_of(some), task / count * block_columns_, epilogue, scratch);
      });
    };
    return {.run = std::move(run_all), .thread_scratch = layout.bytes(), .shared_scratch = shared.bytes()};
  }

 private:
  // Tiles are numbered through rows and images. A patch is a range of them that is multiplied together.
  struct Tiles {
    int64_t first, count;
  };

  // The part of a range that lies in one row of tiles.
  struct TileRow {
    int64_t image, top, left;  // In output pixels.
    int64_t tiles;
  };

  struct Tiling {
    TileRow row_at(const Tiles& range, int64_t done, int64_t side) const {
      const int64_t row = (range.first + done) / across, column = (range.first + done) % across;
      return {row / down, row % down * side, column * side, std::min(across - column, range.count - done)};
    }

    Geometry geometry;
    int64_t pitch, down, across;
    std::vector<int64_t> origins = {};
    ScratchLayout::Part<int32_t> sums = {}, pixels = {};
  };

  // Weights lie in the order in which they are read: [block of columns][place][panel][word][column][2].
  int64_t weight_index(int64_t column, int64_t place) const {
    const int64_t block = column / block_columns_ * size_ * size_ + place;
    return (block * block_columns_ + column % block_columns_) * words_ * 2;
  }

  void pack(std::span<const int8_t> stored) {
    constexpr int kColumns = 16, kWidth = 2 * kColumns;  // Taken together, so that the loops vectorise.
    const auto& transform = tile_ == 2 ? &kWeightTransform2[0] : &kWeightTransform4[0];
    for (int64_t column = 0; column < filter_.outputs; column += kColumns) {
      const int64_t first = weight_index(column / panel_ * panel_, 0) + column % panel_ * 2;
      const int64_t place_stride = weight_index(0, 1);
      for (int64_t word = 0; word < words_; ++word) {
        int16_t taps[3][3][kWidth] = {}, half[kMaxSize][3][kWidth];
        for (int i = 0; i < kWidth; ++i) {
          const int64_t output = column + i / 2, input = 2 * word + i % 2;
          if (output >= filter_.outputs || input >= filter_.inputs) continue;
          for (int tap = 0; tap < 9; ++tap)
            taps[tap / 3][tap % 3][i] = stored[(output * 9 + tap) * filter_.inputs + input];
        }
        const auto mix = [](const int16_t (&by)[3], const int16_t* a, const int16_t* b, const int16_t* c,
                            int16_t* __restrict target) {
          for (int i = 0; i < kWidth; ++i) target[i] = static_cast<int16_t>(by[0] * a[i] + by[1] * b[i] + by[2] * c[i]);
        };
        for (int y = 0; y < size_; ++y) {
          for (int x = 0; x < 3; ++x) mix(transform[y], taps[0][x], taps[1][x], taps[2][x], half[y][x]);
          for (int x = 0; x < size_; ++x) {
            int16_t* target = &weights_[first + (y * size_ + x) * place_stride + word * 2 * panel_];
            mix(transform[x], half[y][0], half[y][1], half[y][2], target);
          }
        }
      }
    }
  }

  void transform(const Run& run, const Tiling& tiling, const Tiles& tiles, int16_t* target) const {
    const Axis &y = tiling.geometry.y, &x = tiling.geometry.x;
    const auto* padding = reinterpret_cast<const uint8_t*>(padding_.data());
    for (int64_t done = 0; done < tiles.count;) {
      const TileRow row = tiling.row_at(tiles, done, tile_);
      const int64_t top = row.top - y.before, left = row.left - x.before;
      const uint8_t* pixels[kMaxSize * kMaxSize];
      const uint8_t** pixel = pixels;
      for (int64_t v = top; v < top + size_; ++v) {
        const int64_t line = (row.image * y.input + v) * x.input, width = v >= 0 && v < y.input ? x.input : 0;
        for (int64_t u = left; u < left + size_; ++u) {
          *pixel++ = u >= 0 && u < width ? run.input<uint8_t>(0) + (line + u) * tiling.pitch : padding;
        }
      }
      // Tiles that touch no padding all have the same pattern.
      const bool inside = top >= 0 && top + size_ <= y.input && left >= 0;
      const int64_t alike = inside ? std::clamp<int64_t>((x.input - left - 2) / tile_, 1, row.tiles) : 1;
      transforms_.input(pixels, channels_, alike, tile_ * tiling.pitch, target + done * input_stride_, input_stride_);
      done += alike;
    }
  }

  // Multiplies a patch by one block of columns, transforms the sums back, and stores them.
  void compute(const Run& run, const Tiling& tiling, const Tiles& tiles, const int16_t* transformed, int64_t column,
               const ConvEpilogue& epilogue, std::byte* scratch) const {
    const int64_t columns = std::min(block_columns_, filter_.outputs - column);
    const int64_t padded = round_up(columns, family_.lanes);
    int32_t *sums = tiling.sums.at(scratch), *pixels = tiling.pixels.at(scratch);
    const Segment whole{0, static_cast<int32_t>(words_), false};
    for (int64_t place = 0; place < size_ * size_; ++place) {
      const Product product{.input = reinterpret_cast<const std::byte*>(transformed + place * channels_),
                            .origins = tiling.origins.data(),
                            .rows = tiles.count,
                            .segments = &whole,
                            .segment_count = 1,
                            .weights = reinterpret_cast<const std::byte*>(&weights_[weight_index(column, place)]),
                            .words = words_,
                            .columns = padded,
                            .depth = 0};
      kernels_.product_i16_sums(product, sums + place * block_columns_, sums_stride_);
    }

    const int64_t height = tiling.geometry.y.output, width = tiling.geometry.x.output;
    for (int64_t done = 0; done < tiles.count;) {
      const TileRow row = tiling.row_at(tiles, done, tile_);
      const int64_t line_pitch = row.tiles * tile_ * block_columns_;
      for (int64_t tile = 0; tile < row.tiles; ++tile, ++done) {
        transforms_.output(sums + done * sums_stride_, block_columns_, padded, pixels + tile * tile_ * block_columns_,
                           block_columns_, line_pitch);
      }
      for (int64_t line = 0; line < std::min(tile_, height - row.top); ++line) {
        const Block block{(row.image * height + row.top + line) * width + row.left,
                          std::min(row.tiles * tile_, width - row.left), column, columns};
        epilogue.write(run, block, scratch, [&](const Epilogue& epilogue) {
          kernels_.drain(pixels + line * line_pitch, block_columns_, block.rows, columns, epilogue);
        });
      }
    }
  }

  const Filter& filter_;
  const Family& family_;
  const ConvKernels& kernels_;
  const int64_t panel_, block_columns_;
  const WinogradKernels transforms_;
  const int64_t tile_, size_, words_, channels_;
  const int64_t input_stride_, sums_stride_;  // From one tile to the next. A tile's places lie one after another.
  AlignedVector<int16_t> weights_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Method> make_winograd(const Filter& filter, const Array& weights, int tile, const Kernels& kernels) {
  return std::make_unique<Winograd>(filter, weights, tile, kernels);
}

}  // namespace tidl::conv
