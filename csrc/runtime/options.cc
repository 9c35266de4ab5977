#include "runtime/options.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <optional>

#include "base/error.h"
#include "runtime/text.h"

namespace tidl {
namespace {

// Python's None arrives as its name.
bool is_unset(std::string_view value) { return value.empty() || value == "None"; }

std::optional<double> number_in(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(value)) return std::nullopt;
  return value;
}

bool is_allowed(double value, std::string_view allowed) {
  if (const size_t to = allowed.find(" to "); to != allowed.npos) {
    return number_in(allowed.substr(0, to)) <= value && value <= number_in(allowed.substr(to + 4));
  }
  return std::ranges::any_of(split(allowed, ','), [&](const auto& choice) { return number_in(choice) == value; });
}

Names names_in(std::string_view text) {
  // A Python list or tuple arrives as it prints.
  const bool printed = (text.starts_with('[') && text.ends_with(']')) || (text.starts_with('(') && text.ends_with(')'));
  if (!printed) return split(text, ',');
  Names names = split(text.substr(1, text.size() - 2), ',');
  for (std::string& name : names) {
    if (name.size() < 2 || (name[0] != '\'' && name[0] != '"') || name.back() != name[0]) return split(text, ',');
    name = name.substr(1, name.size() - 2);
  }
  return names;
}

OptionValue parse_value(const OptionSpec& spec, std::string_view text, const ListReader& read_list) {
  if (spec.type == OptionType::names) {
    if (!text.starts_with('@')) return names_in(text);
    return read_list ? read_list(spec.key, text.substr(1)) : Names();
  }
  if (text.empty()) return {};
  const std::optional<double> number = number_in(text);
  const auto expect = [&](bool condition, const auto&... expected) {
    require(condition, "option '", spec.key, "' is '", text, "', but must be ", expected...);
  };
  switch (spec.type) {
    case OptionType::flag: {
      const std::string word = lower_case(text);
      expect(number == 0 || number == 1 || word == "true" || word == "false", "0 or 1");
      return number == 1 || word == "true";
    }
    case OptionType::integer:
      expect(number && *number == std::floor(*number) && is_allowed(*number, spec.allowed),
             spec.allowed.find(',') == spec.allowed.npos ? "a whole number from " : "one of ", spec.allowed);
      return static_cast<int64_t>(*number);
    case OptionType::real:
      expect(number.has_value(), "a number");
      expect(spec.allowed.empty() || is_allowed(*number, spec.allowed), "from ", spec.allowed);
      return *number;
    default:
      expect(spec.allowed.empty() || std::ranges::count(split(spec.allowed, ','), text), "one of ", spec.allowed);
      return std::string(text);
  }
}

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({diagonal + (c != b[j - 1]), row[j] + 1, row[j - 1] + 1});
      diagonal = row[j];
      row[j] = best;
    }
  }
  return row.back();
}

// A missing or surplus prefix counts as one slip.
std::string_view nearest_key(std::string_view unknown) {
  const auto last_part = [](std::string_view key) { return key.substr(key.rfind(':') + 1); };
  const std::string key = lower_case(unknown.substr(0, 100));
  const auto distance = [&](const OptionSpec& spec) {
    return std::min(edit_distance(key, spec.key), 1 + edit_distance(last_part(key), last_part(spec.key)));
  };
  return std::ranges::min(option_table(), {}, distance).key;
}

void check_combinations(const Options& options) {
  const auto has_names = [&](const char* key) { return !std::get<Names>(options.values.at(key)).empty(); };
  for (const char* deny_list : {"deny_list:layer_type", "deny_list", "deny_list:layer_name"}) {
    require(!has_names(deny_list) || !has_names("allow_list:layer_name"), "options 'allow_list:layer_name' and '",
            deny_list, "' cannot be combined; set only one of them");
  }
  const double factor = std::get<double>(options.values.at("advanced_options:mixed_precision_factor"));
  require(factor == -1 || factor >= 1, "option 'advanced_options:mixed_precision_factor' is ", factor,
          ", but must be -1 or at least 1");
}

}  // namespace

Options parse_options(const std::map<std::string, std::string>& given, const ListReader& read_list) {
  Options options;
  for (const OptionSpec& spec : option_table()) {
    const std::string key(spec.key);
    const std::string_view text = given.contains(key) ? trim(given.at(key)) : "";
    if (spec.use != OptionUse::none) {
      const bool unset = is_unset(text) || (spec.use == OptionUse::detection && number_in(text) == -1);
      options.values[key] = parse_value(spec, unset ? spec.fallback : text, read_list);
    } else if (!is_unset(text)) {
      options.without_effect.push_back(key);
    }
  }
  check_combinations(options);

  for (const auto& [key, value] : given) {
    if (std::ranges::count(option_table(), key, &OptionSpec::key)) continue;
    options.warnings.push_back("unknown option '" + key + "' is ignored; the nearest is '" +
                               std::string(nearest_key(key)) + "'");
  }
  return options;
}

}  // namespace tidl
