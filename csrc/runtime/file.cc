#include "runtime/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/error.h"

namespace tidl {

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const std::string& path)
    : path_(path), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (const int code = errno; descriptor_ < 0) fail("cannot open ", path, ": ", std::generic_category().message(code));
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail("cannot read ", path, ": it is not a regular file");
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(std::span<std::byte> destination) {
  while (!destination.empty()) {
    const ssize_t count = ::read(descriptor_, destination.data(), destination.size());
    if (count > 0) {
      destination = destination.subspan(count);
    } else if (count == 0) {
      fail("cannot read ", path_, ": it shrank while being read");
    } else if (const int code = errno; code != EINTR) {
      fail("cannot read ", path_, ": ", std::generic_category().message(code));
    }
  }
}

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
  fail("cannot write '", path, "': ", std::generic_category().message(error));
}

}  // namespace tidl
