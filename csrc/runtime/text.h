#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tidl {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// The trimmed parts that are not empty.
std::vector<std::string> split(std::string_view text, char separator);

// The trimmed lines that are not empty, of a text that we wrote. That is all ASCII, so any other byte came from
// an editor or a transfer, and is dropped. Users' own files are decoded in tidl_ep/_files.py.
std::vector<std::string> lines_of(std::string_view file);

}  // namespace tidl
