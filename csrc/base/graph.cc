#include "base/graph.h"

#include <algorithm>
#include <cstring>

#include "base/memory.h"

namespace tidl {

int64_t element_count(std::span<const int64_t> shape) {
  require(shape.size() <= kMaxRank, "a tensor has rank ", shape.size(), "; the limit is ", kMaxRank);
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape ", describe(shape), " has a negative size");
    if (size > kMaxElements || (nonzero *= std::max<int64_t>(size, 1)) > kMaxElements) {
      fail("the shape ", describe(shape), " is past the limit of ", kMaxElements, " elements; use a smaller input");
    }
    empty |= size == 0;
  }
  return empty ? 0 : nonzero;
}

std::string describe(std::span<const int64_t> shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return '[' + text + ']';
}

Shape broadcast_together(const Shape& a, const Shape& b) {
  Shape result = a.size() > b.size() ? a : b;
  for (size_t i = 1; i <= std::min(a.size(), b.size()); ++i) {
    const int64_t left = a[a.size() - i], right = b[b.size() - i];
    if (left != right && left != 1 && right != 1) {
      fail("the shapes ", describe(a), " and ", describe(b), " do not broadcast together");
    }
    result[result.size() - i] = left == 1 ? right : left;
  }
  return result;
}

Array Array::copy_of(DType type, Shape shape, const void* source) {
  const size_t bytes = element_count(shape) * size_of(type);
  const auto storage = std::make_shared<AlignedVector<std::byte>>(bytes + kSlack);
  if (bytes) std::memcpy(storage->data(), source, bytes);
  return {type, std::move(shape), {storage, storage->data()}};
}

namespace {

template <class T>
const T& find(const Attributes& attributes, const std::string& name) {
  const auto entry = attributes.values.find(name);
  require(entry != attributes.values.end(), "the attribute '", name, "' is missing");
  const T* value = std::get_if<T>(&entry->second);
  require(value != nullptr, "the attribute '", name, "' has the wrong type");
  return *value;
}

}  // namespace

const Array& Attributes::array(const std::string& name) const { return find<Array>(*this, name); }

const std::string& Attributes::text(const std::string& name) const { return find<std::string>(*this, name); }

float Attributes::real(const std::string& name) const {
  const auto numbers = array(name).as<float>();
  require(numbers.size() == 1, "the attribute '", name, "' must be one number");
  return numbers[0];
}

int64_t Attributes::integer(const std::string& name, int64_t low, int64_t high) const {
  return integers(name, 1, low, high)[0];
}

std::vector<int64_t> Attributes::integers(const std::string& name, int64_t count, int64_t low, int64_t high) const {
  const auto numbers = array(name).as<int64_t>();
  require(count < 0 || std::ssize(numbers) == count, "the attribute '", name, "' must hold ", count, " numbers");
  for (const int64_t number : numbers) {
    require(low <= number && number <= high, "the attribute '", name, "' holds ", number, ", not ", low, " to ", high);
  }
  return {numbers.begin(), numbers.end()};
}

int Attributes::choice(const std::string& name, std::initializer_list<std::string_view> choices) const {
  const auto found = std::find(choices.begin(), choices.end(), text(name));
  require(found != choices.end(), "the attribute '", name, "' has the unknown value '", text(name), "'");
  return static_cast<int>(found - choices.begin());
}

}  // namespace tidl
