// ONNX's NonMaxSuppression. Only the boxes whose scores pass are ever read.
#include <algorithm>
#include <numeric>

#include "ops/layer.h"
#include "ops/select/greedy.h"

namespace tidl {
namespace {

constexpr int64_t kScanned = 2048;  // Scores at a time.
constexpr int64_t kScoresPerChunk = 65536, kMostChunks = 16;

enum Position { kBoxes, kScores, kMostPerClass, kOverlapLimit, kScoreThreshold };

// Each class has a list of keys with room for every box. Where the classes are the last axis, each chunk of the boxes
// fills its own part of every list.
struct Lists {
  int64_t images, classes, boxes, chunks;
  ScratchLayout::Part<uint64_t> keys = {};
  ScratchLayout::Part<int64_t> lengths = {};    // By chunk and class. In the end, each class's number of kept boxes.
  ScratchLayout::Part<int32_t> positions = {};  // This and the next are a thread's own.
  ScratchLayout::Part<BoxBlock> kept = {};

  int64_t first_box(int64_t chunk) const { return boxes * chunk / chunks; }
};

class Suppression : public Layer {
 public:
  explicit Suppression(const LayerSource& source)
      : kernels_(source.kernels.row),
        centred_(source.attributes.integer("centred", 0, 1)),
        classes_last_(source.attributes.integer("classes_last", 0, 1)),
        has_threshold_(source.inputs.size() > kScoreThreshold) {
    source.require_counts(4, 5, 1);
    for (size_t input = 0; input < source.inputs.size(); ++input) {
      const DType type = input == kMostPerClass ? DType::i64 : DType::f32;
      require(source.inputs[input]->format.type == type, "its input ", input, " must be ", name_of(type));
    }
    require(source.outputs[0]->format.type == DType::i64, "its output must be int64");
  }

  std::vector<Shape> output_shapes(Operands inputs) const override {
    const Lists lists = lists_for(inputs);
    return {{lists.images * lists.classes * most_kept(inputs, lists), 3}};
  }

  Job prepare(Operands inputs, Operands) const override {
    Lists lists = lists_for(inputs);
    ScratchLayout shared, own;
    lists.keys = shared.add<uint64_t>(lists.classes * lists.boxes);
    lists.lengths = shared.add<int64_t>(lists.chunks * lists.classes);
    lists.positions = own.add<int32_t>(kScanned);
    lists.kept = own.add<BoxBlock>(KeptBoxes::blocks_for(most_kept(inputs, lists)));
    return {.run = [=, this](const Run& run) { select(lists, run); },
            .thread_scratch = own.bytes(),
            .shared_scratch = shared.bytes()};
  }

 private:
  Lists lists_for(Operands inputs) const {
    const Shape &boxes = inputs[kBoxes].shape, &scores = inputs[kScores].shape;
    require(boxes.size() == 3 && scores.size() == 3 && boxes[2] == 4 && boxes[0] == scores[0] &&
                boxes[1] == scores[classes_last_ ? 1 : 2],
            "boxes of the shape ", describe(boxes), " do not go with scores of the shape ", describe(scores));
    for (const Operand& setting : inputs.subspan(kMostPerClass)) {
      require(setting.count() == 1, "its limit and each of its thresholds must be one number");
    }
    const int64_t classes = scores[classes_last_ ? 2 : 1];
    const int64_t chunks = std::clamp<int64_t>(classes * boxes[1] / kScoresPerChunk, 1, kMostChunks);
    return {boxes[0], classes, boxes[1], classes_last_ ? chunks : 1};
  }

  static int64_t most_kept(Operands inputs, const Lists& lists) {
    const auto* limit = static_cast<const int64_t*>(inputs[kMostPerClass].value);
    return limit ? std::clamp<int64_t>(*limit, 0, lists.boxes) : lists.boxes;
  }

  void select(const Lists& lists, const Run& run) const {
    const float limit = *run.input<float>(kOverlapLimit);
    require(0 <= limit && limit <= 1, "its iou_threshold is ", limit, ", but must be from 0 to 1");
    int64_t* rows = run.output<int64_t>(0);
    for (int64_t image = 0; image < lists.images; ++image) {
      const float* scores = run.input<float>(kScores) + image * lists.classes * lists.boxes;
      const float* boxes = run.input<float>(kBoxes) + image * lists.boxes * 4;
      if (classes_last_) {
        run.parallel(lists.chunks,
                     [&](int64_t chunk, std::byte* scratch) { list_chunk(lists, run, scores, chunk, scratch); });
      }
      run.parallel(lists.classes, [&](int64_t label, std::byte* scratch) {
        uint64_t* keys = lists.keys.at(run.shared_scratch) + label * lists.boxes;
        const int64_t count = classes_last_ ? join_chunks(lists, run, label, keys)
                                            : list_class(lists, run, scores + label * lists.boxes, keys, scratch);
        lists.lengths.at(run.shared_scratch)[label] = suppress(run, boxes, keys, count, {lists.kept.at(scratch)});
      });
      for (int64_t label = 0; label < lists.classes; ++label) {
        const uint64_t* keys = lists.keys.at(run.shared_scratch) + label * lists.boxes;
        for (const uint64_t key : std::span(keys, lists.lengths.at(run.shared_scratch)[label])) {
          *rows++ = image, *rows++ = label, *rows++ = index_in(key);
        }
      }
    }
    *run.rows_found = (rows - run.output<int64_t>(0)) / 3;
  }

  template <class Visit>
  void each_passing(const Run& run, const float* scores, int64_t count, int32_t* positions, const Visit& visit) const {
    for (int64_t first = 0; first < count; first += kScanned) {
      int64_t found = std::min(kScanned, count - first);
      if (has_threshold_) {
        found = kernels_.find_above(scores + first, found, *run.input<float>(kScoreThreshold), positions);
      } else {
        std::iota(positions, positions + found, 0);
      }
      for (const int32_t position : std::span(positions, found)) visit(static_cast<uint32_t>(first + position));
    }
  }

  int64_t list_class(const Lists& lists, const Run& run, const float* scores, uint64_t* keys,
                     std::byte* scratch) const {
    int64_t count = 0;
    each_passing(run, scores, lists.boxes, lists.positions.at(scratch),
                 [&](uint32_t box) { keys[count++] = candidate_key(scores[box], box); });
    return count;
  }

  void list_chunk(const Lists& lists, const Run& run, const float* scores, int64_t chunk, std::byte* scratch) const {
    const uint32_t classes = lists.classes, first = lists.first_box(chunk);
    const int64_t boxes = lists.boxes, count = (lists.first_box(chunk + 1) - first) * classes;
    uint64_t* keys = lists.keys.at(run.shared_scratch) + first;
    int64_t* lengths = lists.lengths.at(run.shared_scratch) + chunk * classes;
    std::fill_n(lengths, classes, 0);
    scores += first * classes;
    each_passing(run, scores, count, lists.positions.at(scratch), [=](uint32_t position) {
      const uint32_t label = position % classes;
      keys[label * boxes + lengths[label]++] = candidate_key(scores[position], first + position / classes);
    });
  }

  static int64_t join_chunks(const Lists& lists, const Run& run, int64_t label, uint64_t* keys) {
    int64_t count = 0;
    for (int64_t chunk = 0; chunk < lists.chunks; ++chunk) {
      const int64_t first = lists.first_box(chunk);
      const int64_t length = lists.lengths.at(run.shared_scratch)[chunk * lists.classes + label];
      if (first != count) std::copy_n(keys + first, length, keys + count);
      count += length;
    }
    return count;
  }

  // Moves the keys of the boxes that stay to the front, best first, and returns how many there are.
  int64_t suppress(const Run& run, const float* boxes, uint64_t* keys, int64_t count, KeptBoxes kept) const {
    const int64_t most = std::clamp<int64_t>(*run.input<int64_t>(kMostPerClass), 0, count);
    const float limit = *run.input<float>(kOverlapLimit);
    Ranking ranking(keys, count, most + most / 4);
    for (int64_t rank = 0; rank < count && kept.count < most; ++rank) {
      const uint64_t key = ranking.at(rank);
      if (kept.admit(kernels_, corners_of(boxes + 4 * int64_t{index_in(key)}), limit)) keys[kept.count - 1] = key;
    }
    return kept.count;
  }

  // Which axis is x makes no difference. Corners may come in either order.
  Box corners_of(const float* box) const {
    if (centred_) return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
    const int x = box[0] >= box[2] ? 2 : 0, y = box[1] >= box[3] ? 2 : 0;
    return {box[x], box[1 + y], box[2 - x], box[3 - y]};
  }

  const RowKernels& kernels_;
  bool centred_, classes_last_, has_threshold_;
};

const bool registered = register_layer<Suppression>(
    "suppression",
    {.inputs = "boxes, scores, most for a class, IoU threshold, [score threshold]; it gives rows of "
               "image, class and box",
     .formats = Formats::float_only,
     .traits = kFindsRows,
     .attributes = {{"centred", Holds::integer, kRequired, "boxes are a centre and a size"},
                    {"classes_last", Holds::integer, kRequired, "scores are [images, boxes, classes]"}}});

}  // namespace
}  // namespace tidl
