// The `key=value` text that the compiler writes (tidl_ep/_key_values.py). Values are percent-encoded.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tidl {

class KeyValues {
 public:
  explicit KeyValues(std::string_view text);

  bool has(const std::string& key) const { return entries_.contains(key); }
  // These throw Error if the key is missing or its value has another form.
  std::string text(const std::string& key) const;
  std::vector<std::string> list(const std::string& key) const;
  size_t number(const std::string& key) const;

 private:
  const std::string& encoded(const std::string& key) const;

  std::map<std::string, std::string> entries_;
};

std::string key_value_line(std::string_view key, const std::vector<std::string>& items);

}  // namespace tidl
