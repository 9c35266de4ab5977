#pragma once

#include <span>
#include <string>

namespace tidl {

// Readers see the old file or the new one, whole. Missing folders are made.
void replace_file(const std::string& path, std::span<const std::byte> bytes);

}  // namespace tidl
