#include "io/safetensors.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

#include "io/text_lines.h"

namespace rushlight::io {
namespace {

using Json = nlohmann::json;

constexpr int64_t kLengthBytes = 8;
/// The format's own limit.
constexpr int64_t kLongestHeader = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";

struct TypeName {
  std::string_view name;
  DType dtype;
};

constexpr auto kTypeNames = std::to_array<TypeName>({
    {.name = "BOOL", .dtype = DType::Bool},
    {.name = "U8", .dtype = DType::UInt8},
    {.name = "I8", .dtype = DType::Int8},
    {.name = "U16", .dtype = DType::UInt16},
    {.name = "I16", .dtype = DType::Int16},
    {.name = "U32", .dtype = DType::UInt32},
    {.name = "I32", .dtype = DType::Int32},
    {.name = "U64", .dtype = DType::UInt64},
    {.name = "I64", .dtype = DType::Int64},
    {.name = "F16", .dtype = DType::Float16},
    {.name = "BF16", .dtype = DType::BFloat16},
    {.name = "F32", .dtype = DType::Float32},
    {.name = "F64", .dtype = DType::Float64},
    {.name = "C64", .dtype = DType::Complex64},
});

struct Entry {
  std::string name;
  std::string type;
  Dims shape;
  Dims range;  ///< of bytes, from the end of the header

  DType dtype() const {
    const auto* found = std::ranges::find(kTypeNames, type, &TypeName::name);
    check(found != kTypeNames.end(), "the tensor '", name, "' has the dtype '", type, "', which is not supported");
    return found->dtype;
  }
};

struct Header {
  std::vector<Entry> entries;
  Metadata metadata;
  int64_t end = 0;
};

/// Takes the parser's events, so that no tree is built and nothing nests deeper than the format does.
class HeaderReader {
 public:
  explicit HeaderReader(Header& header) : header_(header) {}

  bool start_object(size_t /*count*/) {
    expect(depth_ < kInEntry, "an object");
    ++depth_;
    fields_.clear();
    return true;
  }
  bool end_object() {
    if (depth_ == kInEntry && !is_metadata()) {
      for (const char* field : {"dtype", "shape", "data_offsets"}) {
        check(fields_.contains(field), "the tensor '", entry_.name, "' has no ", field);
      }
      check(entry_.range.size() == 2, "the tensor '", entry_.name, "' has the data_offsets ", Ints(entry_.range));
      header_.entries.push_back(entry_);
    }
    --depth_;
    return true;
  }
  bool key(const std::string& key) {
    check((depth_ == kInHeader ? names_ : fields_).insert(key).second, "the header has the key '", key, "' twice");
    if (depth_ == kInHeader) entry_ = {.name = key};
    field_ = key;
    return true;
  }
  bool start_array(size_t /*count*/) {
    expect(depth_ == kInEntry && !is_metadata() && field_ != "dtype", "a list");
    ++depth_;
    return true;
  }
  bool end_array() {
    --depth_;
    return true;
  }
  bool string(const std::string& value) {
    if (depth_ == kInEntry && is_metadata()) {
      header_.metadata[field_] = value;
    } else if (depth_ == kInEntry && field_ == "dtype") {
      entry_.type = value;
    } else {
      return ignore("a string");
    }
    return true;
  }
  bool number_unsigned(uint64_t value) {
    if (depth_ != kInList || !is_known_field()) return ignore("a number");
    Dims& list = field_ == "shape" ? entry_.shape : entry_.range;
    expect(std::in_range<int64_t>(value), "a number that is too large");
    expect(list.size() < kMaxDims, "a list that is too long");
    list.push_back(static_cast<int64_t>(value));
    return true;
  }
  bool null() const { return (depth_ == kInHeader && is_metadata()) || ignore("null"); }
  bool boolean(bool /*value*/) const { return ignore("a boolean"); }
  bool number_integer(int64_t /*value*/) const { return ignore("a negative number"); }
  bool number_float(double /*value*/, const std::string& /*digits*/) const { return ignore("a fraction"); }
  bool binary(const Json::binary_t& /*value*/) const { return ignore("binary data"); }
  static bool parse_error(size_t position, const std::string& /*token*/, const Json::exception& /*error*/) {
    fail("the header is not valid JSON at its byte ", position);
  }

 private:
  static constexpr int kInHeader = 1;
  static constexpr int kInEntry = 2;
  static constexpr int kInList = 3;

  bool is_metadata() const { return entry_.name == kMetadataKey; }
  bool is_known_field() const { return field_ == "dtype" || field_ == "shape" || field_ == "data_offsets"; }
  void expect(bool ok, const char* found) const {
    check(ok, "the header cannot have ", found, " under '", field_, "' of '", entry_.name, "'");
  }
  /// Other writers may add fields to a tensor.
  bool ignore(const char* found) const {
    expect(depth_ >= kInEntry && !is_metadata() && !is_known_field(), found);
    return true;
  }

  Header& header_;
  int depth_ = 0;
  Entry entry_;
  std::string field_;
  std::set<std::string> names_;
  std::set<std::string> fields_;
};

/// The entries come in the file's order, and cover the rest of it exactly.
Header read_header(const Source& source) {
  int64_t length = 0;
  std::memcpy(&length, source.read(0, kLengthBytes).data(), kLengthBytes);
  check(length >= 0 && length <= kLongestHeader, "the header claims ", length, " bytes, but safetensors allows ",
        kLongestHeader);
  Header header{.end = kLengthBytes + length};
  HeaderReader reader(header);
  Json::sax_parse(source.read(kLengthBytes, length), &reader);

  std::ranges::stable_sort(header.entries, {}, [](const Entry& e) { return std::pair(e.range[0], e.range[1]); });
  int64_t covered = 0;
  for (const Entry& entry : header.entries) {
    check(entry.range[0] == covered, "the tensor '", entry.name, "' starts at the byte ", entry.range[0],
          " of the data, but those before it end at ", covered);
    covered = entry.range[1];
    check(covered >= entry.range[0], "the tensor '", entry.name, "' has the data_offsets ", Ints(entry.range));
  }
  check(covered == source.size() - header.end, "the file is cut or corrupt: its header describes ", covered,
        " bytes of data, but it has ", source.size() - header.end);
  return header;
}

std::string as_json(std::string_view content) {
  try {
    return Json(content).dump();
  } catch (const Json::type_error&) {
    fail<ErrorKind::Value>("safetensors holds text as UTF-8, which ", excerpt(content), " is not");
  }
}

void append_field(std::string& object, std::string_view key, std::string_view value) {
  object += text(object == "{" ? "" : ",", as_json(key), ":", value);
}

std::string describe(const std::string& name, const Tensor& tensor, int64_t begin) {
  check<ErrorKind::Value>(name != kMetadataKey, "safetensors reserves the name ", name);
  check<ErrorKind::Value>(!tensor.is_sparse(), "safetensors cannot hold '", name, "', which is sparse");
  check<ErrorKind::Value>(tensor.device().type != DeviceType::Meta, "safetensors cannot hold '", name,
                          "', which is on ", tensor.device());
  const auto* type = std::ranges::find(kTypeNames, tensor.dtype(), &TypeName::dtype);
  check<ErrorKind::Value>(type != kTypeNames.end(), "safetensors cannot hold '", name, "', which is ", tensor.dtype());
  int64_t end = 0;
  check<ErrorKind::Value>(!__builtin_add_overflow(begin, array_bytes(tensor.sizes(), tensor.dtype()), &end),
                          "the tensors are too large for a file");
  return text(R"({"dtype":")", type->name, R"(","shape":)", tensor.sizes(), R"(,"data_offsets":[)", begin, ",", end,
              "]}");
}

}  // namespace

NamedTensors read_safetensors(const Source& source) {
  const Header header = read_header(source);
  for (const Entry& entry : header.entries) {
    const int64_t bytes = entry.range[1] - entry.range[0];
    check(array_bytes(entry.shape, entry.dtype()) == bytes, "the tensor '", entry.name, "' of ", entry.dtype(),
          " with the shape ", Ints(entry.shape), " cannot have ", bytes, " bytes");
  }
  NamedTensors tensors;
  for (const Entry& entry : header.entries) {
    tensors.emplace_back(entry.name, read_array(source, header.end + entry.range[0], entry.shape, entry.dtype()));
  }
  return tensors;
}

Metadata read_safetensors_metadata(const Source& source) { return read_header(source).metadata; }

void write_safetensors(NamedTensors tensors, const Metadata& metadata, FunctionRef<void(Ref<Storage>)> write) {
  // The format allows no gaps, so only this order leaves every tensor aligned.
  std::ranges::stable_sort(tensors, {}, [](const auto& named) { return -named.second.itemsize(); });
  std::string header = "{";
  std::string notes = "{";
  for (const auto& [key, value] : metadata) append_field(notes, key, as_json(value));
  if (!metadata.empty()) append_field(header, kMetadataKey, notes + "}");
  int64_t begin = 0;
  for (const auto& [name, tensor] : tensors) {
    append_field(header, name, describe(name, tensor, begin));
    begin += array_bytes(tensor.sizes(), tensor.dtype());
  }
  header += '}';
  const int64_t length = round_up(std::ssize(header), kLengthBytes);
  check<ErrorKind::Value>(length <= kLongestHeader, "the header would have ", length, " bytes, but safetensors allows ",
                          kLongestHeader);
  header.resize(length, ' ');

  Ref<Storage> start = Storage::allocate(kLengthBytes + length);
  std::memcpy(start->data(), &length, kLengthBytes);
  std::memcpy(start->data() + kLengthBytes, header.data(), length);
  write(std::move(start));
  for (const auto& named : tensors) write(row_major_elements(on_host(named.second)));
}

}  // namespace rushlight::io
