// A convolution as one matrix product. With the padding written around the input, every output pixel reads the same
// pattern of segments from its own origin, so nothing is unrolled into a larger matrix.
#include <algorithm>
#include <cstring>

#include "ops/conv/methods.h"
#include "ops/conv/packing.h"

namespace tidl::conv {
namespace {

constexpr int64_t kMaxBlockRows = 384;
constexpr int64_t kLeastTasks = 12;

// Copies the input into the shared scratch: padded, and widened or cut into two planes of bytes.
struct Staging {
  void run(const Run& run) const {
    const int64_t lines = geometry.images * geometry.y.padded();
    const int64_t parts = divide_up(geometry.x.padded(), kPartBytes / pixel_bytes + 1);
    const int64_t lines_per_task = kPartBytes / (geometry.x.padded() * pixel_bytes) + 1;
    run.parallel(divide_up(lines, lines_per_task) * parts, [&](int64_t task, std::byte*) {
      const int64_t first = task / parts * lines_per_task, part = task % parts;
      for (int64_t line = first; line < std::min(lines, first + lines_per_task); ++line) {
        copy(run, line, geometry.x.padded() * part / parts, geometry.x.padded() * (part + 1) / parts);
      }
    });
  }

  void copy(const Run& run, int64_t line, int64_t begin, int64_t end) const {
    const Axis &y = geometry.y, &x = geometry.x;
    std::byte* target = image.at(run.shared_scratch) + line * x.padded() * pixel_bytes;
    const int64_t source_y = line % y.padded() - y.before;
    const bool inside = source_y >= 0 && source_y < y.input;
    const int64_t left = inside ? std::clamp(x.before, begin, end) : end;
    const int64_t right = inside ? std::clamp(x.before + x.input, begin, end) : end;
    for (int64_t i = begin; i < left; ++i) convert(padding, 1, target + i * pixel_bytes);
    for (int64_t i = right; i < end; ++i) convert(padding, 1, target + i * pixel_bytes);
    const int64_t source_line = (line / y.padded() * y.input + source_y) * x.input - x.before;
    const int64_t together = source_pitch == source_bytes ? right - left : 1;
    for (int64_t i = left; i < right; i += together) {
      convert(run.inputs[0] + (source_line + i) * source_pitch, together, target + i * pixel_bytes);
    }
  }

  void convert(const std::byte* source, int64_t pixels, std::byte* target) const {
    if (source_bytes == pixel_bytes) {
      std::memcpy(target, source, pixels * source_bytes);
    } else if (source_bytes < pixel_bytes) {
      kernels->widen(reinterpret_cast<const uint8_t*>(source), pixels * source_bytes,
                     reinterpret_cast<int16_t*>(target));
    } else {
      auto* const highs = reinterpret_cast<uint8_t*>(target);
      kernels->split_bytes(reinterpret_cast<const int16_t*>(source), pixels * pixel_bytes, highs, highs + plane_bytes);
    }
  }

  static constexpr int64_t kPartBytes = 16 << 10;

  Geometry geometry;
  int64_t source_bytes, source_pitch, pixel_bytes, plane_bytes;
  const std::byte* padding;
  const ConvKernels* kernels;
  ScratchLayout::Part<std::byte> image;
};

// Where each of `count` output pixels, from `first` on, starts in the padded input.
void find_origins(const Geometry& geometry, int64_t pitch, int64_t first, int64_t count, int64_t* origins) {
  const Axis &y = geometry.y, &x = geometry.x;
  int64_t line = first / x.output, column = first % x.output;
  for (; count > 0; ++line, column = 0) {
    const int64_t top = line / y.output * y.padded() + line % y.output * y.stride;
    const int64_t advance = x.stride * pitch, across = std::min(count, x.output - column);
    int64_t origin = (top * x.padded() + column * x.stride) * pitch;
#pragma GCC unroll 4
    for (int64_t i = 0; i < across; ++i, origin += advance) origins[i] = origin;
    origins += across, count -= across;
  }
}

class Direct final : public Method {
 public:
  Direct(const Filter& filter, const Array& weights, const Limits& limits, const Kernels& kernels)
      : filter_(filter),
        packed_(filter, weights, limits, kernels),
        family_(kernels.family),
        kernels_(kernels.conv),
        padding_(filter.padding_pixel()) {}

  int centre() const override {
    const int of_byte = packed_.input_type == DType::u8 ? family_.packing.centre : 0;
    return splits_input() ? 257 * of_byte - 32768 : of_byte;
  }

  Job prepare(const Geometry& geometry, int64_t input_pitch, ConvEpilogue epilogue,
              ScratchLayout shared) const override {
    const std::optional<Staging> staging = plan_staging(geometry, input_pitch, shared);
    const int64_t element = size_of(packed_.input_type), pitch = (staging ? filter_.inputs : input_pitch) * element;
    std::vector<Segment> segments;
    for (const PackedFilter::Piece& piece : packed_.pieces) {
      const int64_t pixel = piece.tap_y * geometry.y.dilation * geometry.x.padded() + piece.tap_x * geometry.x.dilation;
      const int64_t plane = piece.low_bytes ? staging->plane_bytes : 0;
      segments.push_back({plane + pixel * pitch + 4 * int64_t{piece.first_word}, piece.words, piece.carry});
    }

    const int64_t pixels = geometry.pixels(), columns = packed_.group_outputs;
    const std::pair size = block_size(pixels, epilogue);
    const int64_t block_rows = size.first, block_columns = size.second;
    const int64_t row_blocks = divide_up(pixels, block_rows), group_blocks = divide_up(columns, block_columns);
    const int64_t column_blocks = packed_.groups * group_blocks;
    // Whichever of weights and input is larger passes through the cache, and through each thread, only once.
    const int64_t input_bytes = geometry.images * geometry.y.input * geometry.x.input * filter_.inputs * element;
    const bool by_columns = std::ssize(packed_.data) > std::max(family_.caches.second * 3 / 8, input_bytes);

    // Where output and input pixels go together, all blocks have the origins of the first.
    const bool same_origins = filter_.pointwise();
    std::vector<int64_t> first_origins(same_origins ? std::min(block_rows, pixels) : 0);
    find_origins(geometry, pitch, 0, std::ssize(first_origins), first_origins.data());

    ScratchLayout layout;
    const auto origins = layout.add<int64_t>(same_origins ? 0 : block_rows);
    epilogue.reserve(layout, block_rows * block_columns);
    auto run_all = [=, this](const Run& run) {
      if (staging) staging->run(run);
      const std::byte* input = staging ? staging->image.at(run.shared_scratch) : run.inputs[0];
      run.parallel(row_blocks * column_blocks, [&, input](int64_t task, std::byte* scratch) {
        const int64_t row = (by_columns ? task % row_blocks : task / column_blocks) * block_rows;
        const int64_t column_block = by_columns ? task / row_blocks : task % column_blocks;
        const int64_t group = column_block / group_blocks, column = column_block % group_blocks * block_columns;
        const Block block{row, std::min(block_rows, pixels - row), group * columns + column,
                          std::min(block_columns, columns - column)};
        if (!same_origins) find_origins(geometry, pitch, row, block.rows, origins.at(scratch));
        const int64_t channel = channelwise() ? column : group * packed_.group_inputs;
        const Product product{.input = input + (same_origins ? row * pitch : 0) + channel * element,
                              .origins = same_origins ? first_origins.data() : origins.at(scratch),
                              .rows = block.rows,
                              .segments = segments.data(),
                              .segment_count = std::ssize(segments),
                              .weights = packed_.panel_at(group, column),
                              .words = packed_.words,
                              .columns = block.channels,
                              .depth = packed_.depth};
        epilogue.write(run, block, scratch, [&](const Epilogue& epilogue) { multiply(product, epilogue); });
      });
    };
    return {.run = std::move(run_all), .thread_scratch = layout.bytes(), .shared_scratch = shared.bytes()};
  }

 private:
  bool channelwise() const { return filter_.depthwise() && !filter_.quantized(); }

  bool splits_input() const { return packed_.planes && filter_.input_type == DType::i16; }

  // The rows and columns of a task.
  std::pair<int64_t, int64_t> block_size(int64_t pixels, const ConvEpilogue& epilogue) const {
    const int64_t columns = packed_.group_outputs;
    const int64_t share = pixels * filter_.outputs / kLeastTasks;
    const int64_t values = ConvEpilogue::block_values(family_), tile = family_.tile.columns;
    const int64_t panel = family_.packing.panel;
    const bool narrow = share < values && pixels * 2 * panel <= values;
    const int64_t most_columns = narrow ? tile : columns <= 6 * panel ? columns : round_up(4 * panel, tile);
    const int64_t block_columns = std::min(columns, most_columns);
    int64_t most_rows = values / block_columns;
    // Codes need no buffer, so a shallow layer can share the cost of starting a block among more of them.
    if (epilogue.direct()) {
      most_rows = std::max(most_rows, std::min(family_.caches.first / 4 / (4 * packed_.words), share / block_columns));
    }
    return {even_part(pixels, std::min(kMaxBlockRows, most_rows), family_.tile.rows), block_columns};
  }

  std::optional<Staging> plan_staging(const Geometry& geometry, int64_t input_pitch, ScratchLayout& shared) const {
    const bool padded = geometry.y.padded() > geometry.y.input || geometry.x.padded() > geometry.x.input;
    const bool usable =
        packed_.input_type == filter_.input_format.type && (!packed_.joined_taps || input_pitch == filter_.inputs);
    // The float depthwise kernel reads whole panels, and float tensors have no slack.
    if (!padded && usable && !channelwise()) return std::nullopt;
    const int64_t source_size = size_of(filter_.input_format.type);
    const int64_t pixel_bytes = filter_.inputs * size_of(packed_.input_type);
    const int64_t plane_bytes = geometry.images * geometry.y.padded() * geometry.x.padded() * pixel_bytes;
    return Staging{.geometry = geometry,
                   .source_bytes = filter_.inputs * source_size,
                   .source_pitch = input_pitch * source_size,
                   .pixel_bytes = pixel_bytes,
                   .plane_bytes = plane_bytes,
                   .padding = padding_.data(),
                   .kernels = &kernels_,
                   .image = shared.add<std::byte>(plane_bytes * (splits_input() ? 2 : 1))};
  }

  void multiply(const Product& product, const Epilogue& epilogue) const {
    if (packed_.planes) return kernels_.product_planes(product, epilogue);
    if (packed_.input_type == DType::u8) return kernels_.product_u8(product, epilogue);
    if (packed_.input_type == DType::i16) return kernels_.product_i16(product, epilogue);
    (channelwise() ? kernels_.depthwise_f32 : kernels_.product_f32)(product, epilogue.biases, epilogue.values);
  }

  const Filter& filter_;
  const PackedFilter packed_;
  const Family& family_;
  const ConvKernels& kernels_;
  const AlignedVector<std::byte> padding_;
};

}  // namespace

std::unique_ptr<Method> make_direct(const Filter& filter, const Array& weights, const Limits& limits,
                                    const Kernels& kernels) {
  return std::make_unique<Direct>(filter, weights, limits, kernels);
}

}  // namespace tidl::conv
