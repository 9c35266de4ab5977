#pragma once

#include <string>
#include <string_view>

namespace tidl {

// A session's messages. They go to standard error without ONNX Runtime's source locations, or to a file.
class Log {
 public:
  Log() = default;
  // `severity` is ONNX Runtime's. Scripts for TI's tools ask for errors only, so warnings are shown then too.
  Log(int severity, bool debugging, std::string path);

  void note(std::string_view text) const;
  void warn(std::string_view text) const;
  bool shows_notes() const { return shows_notes_; }

 private:
  void write(std::string_view prefix, std::string_view text) const;

  bool shows_notes_ = true;
  bool shows_warnings_ = true;
  std::string path_;
};

// Replaces control characters, with which a name from a model could forge lines or drive a terminal.
std::string printable(std::string_view text);

}  // namespace tidl
