#include "runtime/artifacts.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cinttypes>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "runtime/checksum.h"
#include "runtime/format.h"
#include "runtime/key_values.h"
#include "runtime/text.h"

namespace tidl {
namespace {

constexpr size_t kFolderFormat = 1;
constexpr size_t kMaxTextBytes = size_t{1} << 28;
constexpr const char* kCompileFirst = "compile the model with TIDLCompilationProvider, or correct 'artifacts_folder'";
constexpr const char* kCopyOrCompile = "copy the whole artifacts folder again, or compile again";

// Keeps readers and the replacing of files apart. Where locks do not work, the checksums expose a mixture.
class FolderLock {
 public:
  FolderLock(const std::string& folder, int mode) : descriptor_(open(folder.c_str(), O_DIRECTORY | O_CLOEXEC)) {
    const int error = errno;
    require(descriptor_ >= 0, "cannot open the artifacts folder '", folder, "': ", std::strerror(error), "; ",
            kCompileFirst);
    while (flock(descriptor_, mode) != 0 && errno == EINTR) continue;
  }
  FolderLock(const FolderLock&) = delete;
  ~FolderLock() {
    flock(descriptor_, LOCK_UN);  // Closing would not release a lock that a forked child has inherited.
    close(descriptor_);
  }

 private:
  int descriptor_;
};

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0 || errno != ENOENT; }

std::vector<std::string> read_lines(const std::string& path) {
  const Buffer file = Buffer::read_file(path, kMaxTextBytes);
  return lines_of({reinterpret_cast<const char*>(file.data()), file.size()});
}

// Summed line by line, so a copy that changed the line endings still loads.
std::string hash_of_lines(const std::vector<std::string>& lines) {
  const std::string text = join(lines, "\n") + "\n";
  return hash_text(checksum_of(std::as_bytes(std::span(text))));
}

template <class Read>
auto naming_file(const std::string& path, const Read& read) {
  require(exists(path), "the artifact '", path, "' is missing; ", kCopyOrCompile);
  try {
    return read();
  } catch (const Error& error) {
    fail("cannot use the artifact '", path, "': ", error.what());
  }
}

void require_checksum(const std::string& actual, const std::string& expected) {
  require(actual == expected, "it is damaged or comes from another compilation than onnxrtMetaData.txt; ",
          kCopyOrCompile);
}

KeyValues read_manifest(const std::string& path) {
  std::vector<std::string> lines = read_lines(path);
  KeyValues manifest(join(lines, "\n"));
  require(manifest.has("tidlEpFormat") || !manifest.has("numGraphNodes"),
          "it was written by TI's own tools, whose artifacts only TI's runtime reads; compile the model again with "
          "tidl-ep");
  require(manifest.has("tidlEpFormat"), "it is damaged; ", kCopyOrCompile);
  require(manifest.number("tidlEpFormat") <= kFolderFormat,
          "it has the format of a newer tidl-ep; upgrade tidl-ep, or compile again with this version");
  lines.pop_back();
  require(manifest.has("checksum") && manifest.text("checksum") == hash_of_lines(lines), "it is damaged; ",
          kCopyOrCompile);
  return manifest;
}

std::vector<Aliases> read_aliases(const KeyValues& file, const std::string& side) {
  std::vector<Aliases> tensors;
  while (file.has(side + std::to_string(tensors.size()))) {
    tensors.push_back(file.list(side + std::to_string(tensors.size())));
    require(!tensors.back().empty(), "an ", side, " has no name");
  }
  return tensors;
}

std::vector<FixedSize> read_fixed_sizes(const KeyValues& manifest) {
  std::vector<FixedSize> sizes;
  while (true) {
    const std::string prefix = "fixedSize" + std::to_string(sizes.size()) + ":";
    if (!manifest.has(prefix + "input")) return sizes;
    sizes.push_back({manifest.text(prefix + "input"), manifest.number(prefix + "axis"),
                     static_cast<int64_t>(manifest.number(prefix + "size")), manifest.text(prefix + "label")});
  }
}

StoredSubgraph read_subgraph(const std::string& folder, const KeyValues& manifest, size_t index) {
  const std::string number = std::to_string(index), stem = folder + "/subgraph_" + number + "_tidl_";
  StoredSubgraph subgraph;
  subgraph.path = stem + "net.bin";
  naming_file(subgraph.path, [&] {
    subgraph.network = Buffer::read_file(subgraph.path, kMaxFileBytes);
    const std::string actual = hash_text(checksum_of(subgraph.network.bytes()));
    const std::string expected = manifest.text(number + ":netChecksum");
    if (actual != expected) parse(subgraph.network);  // Its refusal, if any, says more.
    require_checksum(actual, expected);
  });
  naming_file(stem + "io_1.bin", [&] {
    const std::vector<std::string> lines = read_lines(stem + "io_1.bin");
    require_checksum(hash_of_lines(lines), manifest.text(number + ":ioChecksum"));
    const KeyValues file(join(lines, "\n"));
    subgraph.boundary = {read_aliases(file, "input"), read_aliases(file, "output")};
    subgraph.hash = file.text("hash");
    if (file.has("body")) subgraph.body = file.text("body"), subgraph.names_repeat = file.number("namesRepeat");
  });
  return subgraph;
}

}  // namespace

Artifacts read_artifacts(const std::string& folder) {
  const FolderLock lock(folder, LOCK_SH);
  const std::string path = folder + "/onnxrtMetaData.txt";
  if (!exists(path)) {
    const std::string progress = unfinished_calibration(folder);
    require(progress.empty(), "the artifacts in '", folder, "' are unfinished: calibration stopped after ", progress,
            " frames; compile again and run them all, or lower 'advanced_options:calibration_frames'");
    fail("there are no artifacts in '", folder, "': onnxrtMetaData.txt is missing; ", kCompileFirst);
  }
  const KeyValues manifest = naming_file(path, [&] { return read_manifest(path); });
  Artifacts artifacts{{},
                      manifest.text("modelHash"),
                      manifest.list("externalData"),
                      manifest.text("record"),
                      read_fixed_sizes(manifest)};
  for (size_t index = 0; index < manifest.number("subgraphCount"); ++index) {
    artifacts.subgraphs.push_back(read_subgraph(folder, manifest, index));
  }
  return artifacts;
}

void move_into_folder(const std::string& folder, const std::string& source, const std::vector<std::string>& names) {
  const FolderLock lock(folder, LOCK_EX);
  for (const std::string& name : names) {
    const std::string from = source + "/" + name, to = folder + "/" + name;
    if (std::rename(from.c_str(), to.c_str()) != 0) {
      fail("cannot write the artifact '", to, "': ", std::strerror(errno));
    }
  }
}

std::string unfinished_calibration(const std::string& folder) {
  try {
    return join(read_lines(folder + "/tempDir/calibration_progress.txt"), " ");
  } catch (const Error&) {
    return "";
  }
}

std::string hash_text(uint64_t checksum) {
  char digits[17];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, checksum);
  return digits;
}

std::string hash_of_model(const std::string& path, const std::vector<std::string>& external_data) {
  Checksum checksum;
  try {
    checksum.add_file(path);
    for (const std::string& name : external_data) checksum.add_file(folder_of(path) + name);
  } catch (const Error&) {
    return "";  // As for a model given as bytes, the hashes of its subgraphs decide.
  }
  return hash_text(checksum.value());
}

}  // namespace tidl
