// Parses options, one to a line. A line's first byte picks a known key, or else the line is KEY=VALUE.
// The parser may refuse with an Error, and nothing else.
#include "runtime/options.h"

#include <algorithm>

#include "base/error.h"

namespace tidl::test {

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::map<std::string, std::string> given;
  for (std::string_view text(reinterpret_cast<const char*>(data), size); !text.empty();) {
    const size_t known = static_cast<uint8_t>(text.front());
    const std::string_view line = text.substr(1, text.find('\n', 1) - 1);
    text.remove_prefix(std::min(text.size(), line.size() + 2));
    if (known < option_table().size()) {
      given[std::string(option_table()[known].key)] = line;
    } else {
      const size_t equals = line.find('=');
      given[std::string(line.substr(0, equals))] = line.substr(equals + 1);
    }
  }
  try {
    parse_options(given);
  } catch (const Error&) {
  }
  return 0;
}

}  // namespace tidl::test
