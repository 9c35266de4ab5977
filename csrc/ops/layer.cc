#include "ops/layer.h"

namespace tidl {
namespace {

std::map<std::string_view, LayerKind>& registry() {
  static std::map<std::string_view, LayerKind> kinds;
  return kinds;
}

}  // namespace

const std::map<std::string_view, LayerKind>& layer_kinds() { return registry(); }

bool add_layer_kind(const LayerKind& kind) { return registry().emplace(kind.name, kind).second; }

}  // namespace tidl
