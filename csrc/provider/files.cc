#include "provider/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"

namespace tidl {

void replace_file(const std::string& path, std::span<const std::byte> bytes) {
  for (size_t slash = path.find('/', 1); slash != path.npos; slash = path.find('/', slash + 1)) {
    mkdir(path.substr(0, slash).c_str(), 0777);
  }
  const std::string draft = path + ".part" + std::to_string(gettid());
  unlink(draft.c_str());
  // Exclusive, because traces go to a folder that other users can write to.
  std::FILE* file = std::fopen(draft.c_str(), "wbxe");
  bool written = file && (bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, file) == 1);
  if (file) written &= std::fclose(file) == 0;
  if (written && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const int error = errno;
  unlink(draft.c_str());
  fail("cannot write '", path, "': ", std::strerror(error));
}

}  // namespace tidl
