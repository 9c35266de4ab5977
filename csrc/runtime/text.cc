#include "runtime/text.h"

#include <algorithm>
#include <iterator>

namespace tidl {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  const size_t first = text.find_first_not_of(kSpace);
  return first == text.npos ? "" : text.substr(first, text.find_last_not_of(kSpace) - first + 1);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
  return result;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string result;
  for (size_t i = 0; i < parts.size(); ++i) result.append(i ? separator : "").append(parts[i]);
  return result;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0, end; start < text.size(); start = end + 1) {
    end = std::min(text.find(separator, start), text.size());
    if (const auto part = trim(text.substr(start, end - start)); !part.empty()) parts.emplace_back(part);
  }
  return parts;
}

std::vector<std::string> lines_of(std::string_view file) {
  std::string text;
  std::ranges::copy_if(file, std::back_inserter(text), [](unsigned char c) { return c > 0 && c < 0x80; });
  return split(text, '\n');
}

}  // namespace tidl
