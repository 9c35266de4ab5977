// Reads the folder that tidl_ep/_compiler/write/artifacts.py writes. docs/artifacts.md describes it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/buffer.h"

namespace tidl {

// A tensor's name, then the others that it may go by once ONNX Runtime has dropped Identity nodes.
using Aliases = std::vector<std::string>;

// Where a subgraph lies in a model, in the order of the network's inputs and outputs.
struct Boundary {
  std::vector<Aliases> inputs;
  std::vector<Aliases> outputs;
};

struct StoredSubgraph {
  Boundary boundary;
  std::string hash;  // Of the nodes and weights within the boundary.
  std::string path;
  Buffer network;
  std::string body;           // The label of the body of If, Loop or Scan in which it lies, if it does.
  bool names_repeat = false;  // Another graph of the model has tensors of the same names as its outputs.
};

// A size of a model's input that its file leaves open, and that the compiling session fixed.
struct FixedSize {
  std::string input;
  size_t axis;
  int64_t size;
  std::string label;  // Its name or denotation in the model.
};

struct Artifacts {
  std::vector<StoredSubgraph> subgraphs;
  std::string model_hash;  // Empty if the model or its weights came from memory.
  std::vector<std::string> external_data;
  std::string record;
  std::vector<FixedSize> fixed_sizes;
};

// Throws Error unless the folder holds one whole compilation. Needs no write access.
Artifacts read_artifacts(const std::string& folder);

// Moves the named files from `source` into the folder, in order, while no reader is at work. The lock is never held
// by Python code: ONNX Runtime may keep the interpreter lock while it opens a session, and the two would deadlock.
void move_into_folder(const std::string& folder, const std::string& source, const std::vector<std::string>& names);

// Such as "3 of 5", if the latest compilation into the folder has not finished; otherwise empty.
std::string unfinished_calibration(const std::string& folder);

// Checksums as they are written in the text files.
std::string hash_text(uint64_t checksum);
// Empty if a file cannot be read. `external_data` is relative to the folder of the model.
std::string hash_of_model(const std::string& path, const std::vector<std::string>& external_data);

// Up to and including the last slash.
inline std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

}  // namespace tidl
