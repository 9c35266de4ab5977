#include "provider/log.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "provider/ort_api.h"

namespace tidl {

Log::Log(int severity, bool debugging, std::string path)
    : shows_notes_(severity <= ort::kWarning || debugging || !path.empty()),
      shows_warnings_(severity <= ort::kError || shows_notes_),
      path_(std::move(path)) {
  if (path_.empty()) return;
  std::FILE* file = std::fopen(path_.c_str(), "ae");
  if (!file) fail("option 'advanced_options:log_file_name': cannot write '", path_, "': ", std::strerror(errno));
  std::fclose(file);
}

void Log::note(std::string_view text) const {
  if (shows_notes_) write("tidl-ep: ", text);
}

void Log::warn(std::string_view text) const {
  if (shows_warnings_) write("tidl-ep: warning: ", text);
}

void Log::write(std::string_view prefix, std::string_view text) const {
  const std::string line = std::string(prefix) + printable(text) + "\n";
  std::FILE* file = path_.empty() ? nullptr : std::fopen(path_.c_str(), "ae");
  std::fputs(line.c_str(), file ? file : stderr);
  if (file) std::fclose(file);
}

std::string printable(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = static_cast<unsigned char>(c) < 0x20 || c == 0x7F ? '?' : c;
  return result;
}

}  // namespace tidl
