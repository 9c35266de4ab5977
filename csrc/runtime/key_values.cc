#include "runtime/key_values.h"

#include <charconv>
#include <cstdint>

#include "base/error.h"
#include "runtime/text.h"

namespace tidl {
namespace {

template <class Number>
Number number_in(std::string_view text, int base) {
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  require(error == std::errc() && end == text.data() + text.size(), "'", text, "' is not a number");
  return value;
}

std::string decode(std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); at += text[at] == '%' ? 3 : 1) {
    result += text[at] == '%' ? static_cast<char>(number_in<uint8_t>(text.substr(at + 1, 2), 16)) : text[at];
  }
  return result;
}

}  // namespace

KeyValues::KeyValues(std::string_view text) {
  for (const std::string& line : lines_of(text)) {
    if (const size_t at = line.find('='); at != line.npos) entries_[line.substr(0, at)] = line.substr(at + 1);
  }
}

const std::string& KeyValues::encoded(const std::string& key) const {
  require(has(key), "the entry '", key, "' is missing");
  return entries_.at(key);
}

std::string KeyValues::text(const std::string& key) const { return decode(encoded(key)); }

std::vector<std::string> KeyValues::list(const std::string& key) const {
  std::vector<std::string> items = split(encoded(key), ',');
  for (std::string& item : items) item = decode(item);
  return items;
}

size_t KeyValues::number(const std::string& key) const { return number_in<size_t>(encoded(key), 10); }

std::string key_value_line(std::string_view key, const std::vector<std::string>& items) {
  std::vector<std::string> encoded(items.size());
  for (size_t i = 0; i < items.size(); ++i) {
    for (const unsigned char c : items[i]) {
      constexpr char kDigits[] = "0123456789ABCDEF";
      const bool plain = c > ' ' && c < 0x7F && c != '%' && c != ',' && c != '=';
      encoded[i] += plain ? std::string(1, c) : std::string{'%', kDigits[c >> 4], kDigits[c & 15]};
    }
  }
  return std::string(key) + "=" + join(encoded, ",") + "\n";
}

}  // namespace tidl
