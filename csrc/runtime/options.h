// The providers' options. Parsing, errors, the Python view and docs/options.md all come from one table.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace tidl {

enum class OptionType { flag, integer, real, text, names };

enum class OptionUse {
  compile,    // The execution provider checks the value and does no more.
  both,       // When compiling and when running.
  detection,  // Like `compile`, but -1 also means unset. These describe a detector's tail.
  none,       // Accepted whatever its value, so that scripts written for TI's tools run unchanged.
};

struct OptionSpec {
  std::string_view key;
  OptionUse use;
  std::string_view meaning;
  OptionType type = OptionType::text;
  std::string_view fallback = {};  // Empty: the option is unset.
  std::string_view allowed = {};   // Such as "8, 16, 32" or "1 to 100". Empty: any value.
};

std::span<const OptionSpec> option_table();

using Names = std::vector<std::string>;
using OptionValue = std::variant<std::monostate, bool, int64_t, double, std::string, Names>;

using ListReader = std::function<Names(std::string_view key, std::string_view path)>;

struct Options {
  std::map<std::string, OptionValue> values;  // Every option that has an effect.
  std::vector<std::string> warnings;
  std::vector<std::string> without_effect;  // The keys of those that were set in vain.

  int64_t integer(const std::string& key) const { return std::get<int64_t>(values.at(key)); }
  std::string text(const std::string& key) const {  // Empty if unset.
    const auto* value = std::get_if<std::string>(&values.at(key));
    return value ? *value : "";
  }
};

// Throws Error for a bad value. A list given as @path is empty without a reader. Only the compiler has one, so the
// file need not reach the target.
Options parse_options(const std::map<std::string, std::string>& given, const ListReader& read_list = {});

}  // namespace tidl
