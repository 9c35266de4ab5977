#include "runtime/text.h"

#include <algorithm>
#include <cstdint>

namespace tidl {
namespace {

void append_utf8(std::string& text, uint32_t code) {
  const int trailing = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  constexpr uint32_t kLeads[] = {0x00, 0xC0, 0xE0, 0xF0};
  text += static_cast<char>(kLeads[trailing] | code >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> uint32_t {
    return static_cast<uint8_t>(bytes[at + big_endian]) | static_cast<uint8_t>(bytes[at + !big_endian]) << 8;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    uint32_t code = unit(at);
    if ((code & 0xFC00) == 0xD800 && at + 3 < bytes.size()) {
      at += 2;
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(at) & 0x3FF));
    }
    append_utf8(text, code);
  }
  return text;
}

}  // namespace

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
  const bool big_endian = file.starts_with("\xFE\xFF");
  if (big_endian || file.starts_with("\xFF\xFE")) return split(from_utf16(file.substr(2), big_endian), '\n');
  return split(file.substr(file.starts_with("\xEF\xBB\xBF") ? 3 : 0), '\n');
}

}  // namespace tidl
