#include "runtime/format.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/checksum.h"

namespace tidl {
namespace {

static_assert(std::endian::native == std::endian::little, "numbers are stored as they lie in memory");

// The high bit and the line ends catch a transfer in text mode.
constexpr std::array<char, 8> kMagic{'\x89', 'T', 'I', 'D', 'L', 'E', '\r', '\n'};

struct Header {
  std::array<char, 8> magic = kMagic;
  uint32_t version = kFormatVersion;
  uint32_t description_bytes = 0;
  uint64_t file_bytes = 0;
  uint64_t checksum = 0;  // Of the whole file without this field.
};

// No list is longer, which keeps a small file from claiming much memory.
constexpr size_t kMaxListLength = size_t{1} << 20;

template <class... Parts>
void require_intact(bool condition, const Parts&... parts) {
  require(condition, "the file is damaged (", parts..., "); copy or compile it again");
}

// The layout of the description, for both directions: a Writer visits constant objects, a Reader fills empty ones.
template <class Archive, class Record>
void visit_fields(Archive& archive, Record& record) {
  using Type = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<Type, GraphDef>) {
    archive(record.tensors, record.layers, record.inputs, record.outputs);
  } else if constexpr (std::is_same_v<Type, TensorDef>) {
    archive(record.name, record.format, record.shape, record.constant);
  } else if constexpr (std::is_same_v<Type, Format>) {
    archive(record.type, record.scales, record.zero_points);
  } else if constexpr (std::is_same_v<Type, LayerDef>) {
    archive(record.kind, record.name, record.inputs, record.outputs, record.attributes.values);
  } else {
    static_assert(std::is_same_v<Type, Array>);
    archive(record.type, record.shape);
    archive.elements(record);
  }
}

using AttributeMap = decltype(Attributes::values);

size_t bytes_of(const Array& array) { return element_count(array.shape) * size_of(array.type); }

class Writer {
 public:
  template <class... Fields>
  void operator()(const Fields&... fields) {
    (write(fields), ...);
  }
  void elements(const Array& array) { arrays_.push_back(&array); }

  std::string finish() const {
    require(description_.size() <= UINT32_MAX, "the graph's names and formats are past the limit of 4 GiB");
    Header header{.description_bytes = static_cast<uint32_t>(description_.size())};
    header.file_bytes = sizeof header + description_.size();
    for (const Array* array : arrays_) header.file_bytes = round_up(header.file_bytes, kAlignment) + bytes_of(*array);
    require(header.file_bytes <= kMaxFileBytes, "the compiled graph has ", header.file_bytes, " bytes; the limit is ",
            kMaxFileBytes);

    std::string file;
    file.reserve(header.file_bytes);
    file.append(reinterpret_cast<const char*>(&header), sizeof header).append(description_);
    for (const Array* array : arrays_) {
      file.resize(round_up(file.size(), kAlignment));
      file.append(reinterpret_cast<const char*>(array->data.get()), bytes_of(*array));
    }
    seal(std::as_writable_bytes(std::span(file)));
    return file;
  }

 private:
  template <class T>
  void write(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      description_.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      visit_fields(*this, value);
    }
  }
  void write_length(size_t length) {
    require(length <= kMaxListLength, "a list of the graph has ", length, " entries; the limit is ", kMaxListLength);
    write(static_cast<uint32_t>(length));
  }
  void write(std::string_view text) {
    write(static_cast<uint32_t>(text.size()));
    description_.append(text);
  }
  void write(const std::string& text) { write(std::string_view(text)); }
  template <class T>
  void write(const std::vector<T>& list) {
    write_length(list.size());
    for (const T& item : list) write(item);
  }
  void write(const std::optional<Array>& array) {
    write(array.has_value());
    if (array) write(*array);
  }
  void write(const AttributeMap& attributes) {
    write_length(attributes.size());
    for (const auto& [name, value] : attributes) {
      (*this)(name, std::holds_alternative<std::string>(value));
      std::visit(*this, value);
    }
  }

  std::string description_;
  std::vector<const Array*> arrays_;
};

class Reader {
 public:
  Reader(const Buffer& file, size_t description_bytes)
      : file_(file), left_(file.bytes().subspan(sizeof(Header))), arrays_end_(sizeof(Header) + description_bytes) {
    require_intact(description_bytes <= left_.size(), "its description is cut short");
    left_ = left_.first(description_bytes);
  }

  template <class... Fields>
  void operator()(Fields&... fields) {
    (read(fields), ...);
  }
  // Arrays follow one another, so there is no offset that could make two of them overlap.
  void elements(Array& array) {
    const size_t offset = round_up(arrays_end_, kAlignment);
    arrays_end_ = offset + bytes_of(array);
    require_intact(arrays_end_ <= file_.size(), "an array reaches past its end");
    array.data = file_.lend(offset, arrays_end_ - offset);
  }
  void finish() const { require_intact(left_.empty() && arrays_end_ == file_.size(), "it has unused bytes"); }

 private:
  const char* take(size_t bytes) {
    require_intact(bytes <= left_.size(), "its description is cut short");
    const std::byte* const taken = left_.data();
    left_ = left_.subspan(bytes);
    return reinterpret_cast<const char*>(taken);
  }
  template <class T>
  T next() {
    T value{};
    read(value);
    return value;
  }
  size_t next_length() {
    const size_t length = next<uint32_t>();
    require_intact(length <= kMaxListLength, "a list has ", length, " entries; the limit is ", kMaxListLength);
    return length;
  }

  template <class T>
  void read(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      std::memcpy(&value, take(sizeof value), sizeof value);
    } else {
      visit_fields(*this, value);
    }
  }
  void read(bool& flag) {
    const auto code = next<uint8_t>();
    require_intact(code <= 1, "a flag is neither 0 nor 1");
    flag = code;
  }
  void read(DType& type) {
    type = DType{next<uint8_t>()};
    require_intact(type <= DType::f32, "an element type is unknown");
  }
  void read(std::string& text) {
    const size_t length = next<uint32_t>();
    text.assign(take(length), length);
  }
  template <class T>
  void read(std::vector<T>& list) {
    for (size_t left = next_length(); left > 0; --left) read(list.emplace_back());
  }
  void read(std::optional<Array>& array) {
    if (next<bool>()) array = next<Array>();
  }
  void read(AttributeMap& attributes) {
    for (size_t left = next_length(); left > 0; --left) {
      const auto [entry, is_new] = attributes.try_emplace(next<std::string>());
      require_intact(is_new, "an attribute is stored twice");
      if (next<bool>()) entry->second = std::string();
      std::visit(*this, entry->second);
    }
  }

  const Buffer& file_;
  std::span<const std::byte> left_;
  size_t arrays_end_;
};

uint64_t file_checksum(std::span<const std::byte> file) {
  Checksum checksum;
  checksum.add(file.first(offsetof(Header, checksum)));
  checksum.add(file.subspan(sizeof(Header)));
  return checksum.value();
}

// TI's network files start with their release date, as the hexadecimal digits YYYYMMDD.
bool is_from_ti(std::span<const std::byte> file) {
  uint32_t date = 0;
  if (file.size() >= sizeof date) std::memcpy(&date, file.data(), sizeof date);
  const auto within = [](uint32_t value, uint32_t low, uint32_t high) { return low <= value && value <= high; };
  return within(date >> 16, 0x2017, 0x2099) && within(date >> 8 & 0xFF, 1, 0x12) && within(date & 0xFF, 1, 0x31);
}

Header checked_header(std::span<const std::byte> file) {
  require(!is_from_ti(file), "the file was compiled by TI's own TIDL tools, for TI's accelerator; ",
          "compile the model again with tidl-ep");
  const std::string_view start(reinterpret_cast<const char*>(file.data()), std::min(file.size(), kMagic.size()));
  require(!start.starts_with("version "), "the file is text, probably a Git LFS pointer; fetch it with `git lfs pull`");
  require(std::string_view(kMagic.data(), kMagic.size()).starts_with(start),
          "the file is damaged, or was not compiled by tidl-ep (TI's own files do not run here); compile it again");
  Header header;
  require_intact(file.size() >= sizeof header, "it has only ", file.size(), " bytes");
  std::memcpy(&header, file.data(), sizeof header);
  require(header.version <= kFormatVersion, "the file has format version ", header.version, ", newer than version ",
          kFormatVersion, " which this tidl-ep reads; upgrade tidl-ep or compile the model again");
  require_intact(header.version > 0, "it has no format version");
  require_intact(header.file_bytes == file.size(), "it has ", file.size(), " bytes instead of ", header.file_bytes);
  require_intact(header.checksum == file_checksum(file), "its checksum does not match");
  return header;
}

}  // namespace

void seal(std::span<std::byte> file) {
  if (file.size() < sizeof(Header)) return;
  const uint64_t size = file.size();
  std::memcpy(file.data() + offsetof(Header, file_bytes), &size, sizeof size);
  const uint64_t checksum = file_checksum(file);
  std::memcpy(file.data() + offsetof(Header, checksum), &checksum, sizeof checksum);
}

std::string serialize(const GraphDef& graph, std::string_view metadata) {
  Writer writer;
  writer(graph, metadata);
  return writer.finish();
}

uint32_t format_version_of(std::span<const std::byte> file) { return checked_header(file).version; }

StoredGraph parse(Buffer file) {
  Reader reader(file, checked_header(file.bytes()).description_bytes);
  StoredGraph stored;
  reader(stored.graph, stored.metadata);
  reader.finish();
  return stored;
}

}  // namespace tidl
