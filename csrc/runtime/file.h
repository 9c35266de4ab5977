#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace tidl {

// A regular file, open for reading. Errors name it.
class InputFile {
 public:
  explicit InputFile(const std::string& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  size_t size() const { return size_; }
  // Fills `destination` with the next bytes.
  void read(std::span<std::byte> destination);

 private:
  std::string path_;
  int descriptor_;
  size_t size_ = 0;
};

// Readers see the old file or the new one, whole. Missing folders are made.
void replace_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace tidl
