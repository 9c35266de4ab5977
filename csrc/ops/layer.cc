#include "ops/layer.h"

#include <algorithm>

namespace tidl {
namespace {

std::map<std::string_view, LayerKind>& registry() {
  static std::map<std::string_view, LayerKind> kinds;
  return kinds;
}

constexpr AttributeRule kFunctionAttributes[] = {{"operands", Holds::integer, kOptional},
                                                 {"steps", Holds::text, kOptional},
                                                 {"arguments", Holds::integers, kOptional}};

const AttributeRule* find_rule(std::span<const AttributeRule> rules, std::string_view name) {
  const auto rule = std::ranges::find(rules, name, &AttributeRule::name);
  return rule == rules.end() ? nullptr : &*rule;
}

bool fits(const std::variant<Array, std::string>& value, Holds holds) {
  const Array* array = std::get_if<Array>(&value);
  if (!array || holds == Holds::text) return !array && holds == Holds::text;
  if (holds == Holds::numbers) return true;
  const bool is_whole = holds == Holds::integer || holds == Holds::integers;
  const bool is_single = holds == Holds::integer || holds == Holds::real;
  return array->type == (is_whole ? DType::i64 : DType::f32) && (!is_single || element_count(array->shape) == 1);
}

}  // namespace

void LayerKind::check(const Attributes& attributes) const {
  constexpr const char* kContents[] = {"one int64",       "int64 numbers", "one float32",
                                       "float32 numbers", "numbers",       "text"};
  for (const auto& [key, value] : attributes.values) {
    const AttributeRule* rule = find_rule(schema.attributes, key);
    if (!rule && schema.has(kTakesFunction)) rule = find_rule(kFunctionAttributes, key);
    require(rule != nullptr, "the attribute '", key, "' is unknown; upgrade tidl-ep or compile the model again");
    require(fits(value, rule->holds), "the attribute '", key, "' has the wrong type: it must hold ",
            kContents[static_cast<int>(rule->holds)]);
  }
  for (const AttributeRule& rule : schema.attributes) {
    require(rule.optional || attributes.has(std::string(rule.name)), "the attribute '", rule.name, "' is missing");
  }
}

const std::map<std::string_view, LayerKind>& layer_kinds() { return registry(); }

bool add_layer_kind(const LayerKind& kind) { return registry().emplace(kind.name, kind).second; }

}  // namespace tidl
