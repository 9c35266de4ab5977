// The file that holds one compiled subgraph. docs/format.md gives the layout.
#pragma once

#include <string>
#include <string_view>

#include "base/graph.h"
#include "runtime/buffer.h"

namespace tidl {

constexpr uint32_t kFormatVersion = 1;
constexpr size_t kMaxFileBytes = size_t{1} << 33;

struct StoredGraph {
  GraphDef graph;
  std::string metadata;  // For tools. Inference ignores it.
};

// The same arguments always give the same bytes.
std::string serialize(const GraphDef& graph, std::string_view metadata);

// Writes a file's size and checksum into its header.
void seal(std::span<std::byte> file);

// Of a file whose header and checksum are sound.
uint32_t format_version_of(std::span<const std::byte> file);

// Checks the container; Network checks what the graph means. Errors leave it to the caller to name the file.
// Arrays point into `file`, and each gives up its memory when it is dropped, so a buffer can be parsed only once.
StoredGraph parse(Buffer file);
inline StoredGraph parse(std::span<const std::byte> bytes) { return parse(Buffer::copy_of(bytes)); }

}  // namespace tidl
