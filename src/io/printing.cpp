#include "io/printing.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include "dispatch/history.h"
#include "dispatch/sparse.h"
#include "io/bytes.h"

namespace rushlight::io {
namespace {

// Outside these limits fixed notation would be too wide, or would show too few digits of the smallest value.
constexpr double kLargestFixed = 1e8;
constexpr double kSmallestFixed = 1e-4;
constexpr double kWidestFixedRatio = 1000;

constexpr int64_t kGap = -1;

/// For each dimension, the indices to show, with `kGap` where a summary leaves some out.
std::vector<Dims> choose_indices(const Tensor& tensor, const PrintOptions& options) {
  std::vector<Dims> chosen;
  for (const int64_t size : tensor.sizes()) {
    const bool has_gap = tensor.numel() > options.threshold && size - options.edge_items > options.edge_items;
    Dims& indices = chosen.emplace_back();
    for (int64_t i = 0; i < (has_gap ? options.edge_items : size); ++i) indices.push_back(i);
    if (!has_gap) continue;
    indices.push_back(kGap);
    for (int64_t i = size - options.edge_items; i < size; ++i) indices.push_back(i);
  }
  return chosen;
}

void gather(const Tensor& tensor, const std::vector<Dims>& chosen, int64_t dim, int64_t offset,
            std::vector<Scalar>& values) {
  if (dim == tensor.dim()) {
    // One element at a time, because that can be found in any hidden layout, which is not true of every view.
    values.push_back(tensor.alias({}, {}, offset).item());
    return;
  }
  for (const int64_t index : chosen[dim]) {
    if (index != kGap) gather(tensor, chosen, dim + 1, offset + index * tensor.strides()[dim], values);
  }
}

/// The values as text, and the width of their column. Zeros, infinities and NaNs have no say in the width of floats.
struct Cells {
  std::vector<std::string> texts;
  int64_t width = 1;
  int64_t unpadded_width = 0;  ///< what a cell takes of a line beyond `width`
};

Cells format_integers(const std::vector<Scalar>& values) {
  Cells cells;
  for (const Scalar& value : values) {
    cells.texts.push_back(text(value));
    cells.width = std::max<int64_t>(cells.width, std::ssize(cells.texts.back()));
  }
  return cells;
}

std::string digits_of(double value, std::chars_format format, int64_t precision) {
  constexpr int64_t kRoomForWholePart = 320;
  std::string digits(kRoomForWholePart + precision, '\0');
  const char* end =
      std::to_chars(digits.data(), digits.data() + digits.size(), value, format, static_cast<int>(precision)).ptr;
  return digits.substr(0, end - digits.data());
}

Cells format_floats(const std::vector<Scalar>& values, const PrintOptions& options) {
  const auto is_ordinary = [](double value) { return std::isfinite(value) && value != 0; };
  double smallest = HUGE_VAL;
  double largest = 0;
  bool are_whole = true;
  for (const Scalar& scalar : values) {
    const auto value = scalar.to<double>();
    if (!is_ordinary(value)) continue;
    smallest = std::min(smallest, std::abs(value));
    largest = std::max(largest, std::abs(value));
    are_whole = are_whole && value == std::trunc(value);
  }
  const bool is_scientific =
      largest > 0 && options.scientific.value_or(largest / smallest > kWidestFixedRatio || largest > kLargestFixed ||
                                                 smallest < kSmallestFixed);
  const auto format = [&](double value) -> std::string {
    if (std::isnan(value)) return "nan";
    if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
    if (is_scientific) return digits_of(value, std::chars_format::scientific, options.precision);
    return are_whole ? digits_of(value, std::chars_format::fixed, 0) + "."
                     : digits_of(value, std::chars_format::fixed, options.precision);
  };
  Cells cells;
  for (const Scalar& scalar : values) {
    const auto value = scalar.to<double>();
    cells.texts.push_back(format(value));
    if (is_ordinary(value)) cells.width = std::max<int64_t>(cells.width, std::ssize(cells.texts.back()));
  }
  return cells;
}

/// Each of the two parts has a notation of its own, and only the real one is padded.
Cells format_complex(const std::vector<Scalar>& values, const PrintOptions& options) {
  std::vector<Scalar> reals;
  std::vector<Scalar> imaginaries;
  for (const Scalar& value : values) {
    reals.push_back(value.real());
    imaginaries.push_back(value.imag());
  }
  Cells cells = format_floats(reals, options);
  const Cells second = format_floats(imaginaries, options);
  for (size_t i = 0; i < values.size(); ++i) {
    std::string& cell = cells.texts[i];
    cell.insert(0, std::max<int64_t>(cells.width - std::ssize(cell), 0), ' ');
    cell += text(second.texts[i].starts_with('-') ? "" : "+", second.texts[i], "j");
  }
  cells.unpadded_width = second.width + 1;
  return cells;
}

/// Puts the cells in nested brackets.
class Grid {
 public:
  Grid(const std::vector<Dims>& chosen, Cells cells, int64_t line_width)
      : chosen_(chosen), cells_(std::move(cells)), line_width_(line_width) {}

  /// `column` is where the opening bracket goes.
  void write(std::string& out, int64_t dim, int64_t column) {
    const int64_t inner_dims = std::ssize(chosen_) - dim - 1;
    if (inner_dims < 0) {
      const std::string& cell = cells_.texts[next_++];
      out.append(std::max<int64_t>(cells_.width - std::ssize(cell), 0), ' ') += cell;
      return;
    }
    const int64_t per_line =
        inner_dims > 0 ? 1 : std::max<int64_t>((line_width_ - column) / (cells_.width + cells_.unpadded_width + 2), 1);
    const Dims& indices = chosen_[dim];
    out += '[';
    for (int64_t i = 0; i < indices.size(); ++i) {
      if (i > 0) out += i % per_line == 0 ? "," : ", ";
      if (i > 0 && i % per_line == 0) out.append(std::max<int64_t>(inner_dims, 1), '\n').append(column + 1, ' ');
      if (indices[i] != kGap) {
        write(out, dim + 1, column + 1);
      } else {
        out += inner_dims == 0 && indices.size() > 1 ? " ..." : "...";
      }
    }
    out += ']';
  }

 private:
  const std::vector<Dims>& chosen_;
  Cells cells_;
  int64_t line_width_;
  size_t next_ = 0;
};

void write_values(std::string& out, const Tensor& tensor, const PrintOptions& options) {
  const std::vector<Dims> chosen = choose_indices(tensor, options);
  std::vector<Scalar> values;
  gather(tensor, chosen, 0, tensor.offset(), values);
  const DType dtype = tensor.dtype();
  Cells cells = !is_inexact(dtype)  ? format_integers(values)
                : is_complex(dtype) ? format_complex(values, options)
                                    : format_floats(values, options);
  Grid(chosen, std::move(cells), options.line_width).write(out, 0, std::ssize(out));
}

std::string as_tuple(Ints sizes) {
  const std::string list = text(sizes);
  return text("(", list.substr(1, list.size() - 2), sizes.size() == 1 ? ",)" : ")");
}

/// `name=tensor([...])`, where `indent` is the column at which `out` ends.
void write_part(std::string& out, const char* name, const Tensor& part, int64_t indent, const PrintOptions& options) {
  std::string line = text(std::string(indent, ' '), name, "=tensor(");
  if (part.numel() > 0) {
    write_values(line, part, options);
  } else {
    line += text("[], size=", as_tuple(part.sizes()));
  }
  out += line.substr(indent) + ")";
}

void write_entries(std::string& out, const Tensor& tensor, const PrintOptions& options) {
  const int64_t indent = std::ssize(out);
  const SparseParts parts = sparse_parts(tensor);
  const auto write_indices = [&](const char* name, const Tensor& part) {
    write_part(out, name, part, indent, options);
    out += ",\n" + std::string(indent, ' ');
  };
  if (parts.row_starts.defined()) write_indices("crow_indices", parts.row_starts);
  write_indices(parts.row_starts.defined() ? "col_indices" : "indices", parts.indices);
  write_part(out, "values", parts.values, indent, options);
}

/// What the values do not show.
std::vector<std::string> facts_about(const Tensor& tensor) {
  const bool is_meta = tensor.device().type == DeviceType::Meta;
  const bool shows_values = !is_meta && (tensor.numel() > 0 || tensor.is_sparse());
  const DType dtype = tensor.dtype();
  std::vector<std::string> facts;
  if (tensor.device().type != DeviceType::CPU) facts.push_back(text("device='", tensor.device(), "'"));
  if (is_meta || tensor.is_sparse() || (!shows_values && tensor.dim() != 1))
    facts.push_back(text("size=", as_tuple(tensor.sizes())));
  if (tensor.is_sparse()) facts.push_back(text("nnz=", sparse_parts(tensor).count()));
  if (dtype != default_dtype() &&
      !(shows_values && (dtype == DType::Int64 || dtype == DType::Bool || dtype == complex_dtype(default_dtype())))) {
    facts.push_back(text("dtype=rushlight.", dtype));
  }
  if (tensor.is_sparse()) facts.push_back(text("layout=rushlight.", tensor.sparsity()));
  if (const Ref<Node> node = grad_fn(tensor)) {
    facts.push_back(text("grad_fn=<", node->name(), ">"));
  } else if (tensor.requires_grad()) {
    facts.emplace_back("requires_grad=True");
  }
  return facts;
}

}  // namespace

std::string format_tensor(const Tensor& tensor, const PrintOptions& options, std::string_view name) {
  std::string out = text(name, "(");
  const int64_t indent = std::ssize(out);
  if (tensor.device().type == DeviceType::Meta) {
    out += "...";
  } else if (tensor.is_sparse()) {
    write_entries(out, tensor, options);
  } else if (tensor.numel() == 0) {
    out += "[]";
  } else {
    write_values(out, on_host(tensor), options);
  }
  // PyTorch keeps two more columns free on the line where the values end than on those that follow.
  auto column = static_cast<int64_t>(out.size() - (out.rfind('\n') + 1)) + 2;
  for (const std::string& fact : facts_about(tensor)) {
    // Lines break where PyTorch's do, although its name is shorter.
    const int64_t length =
        std::ssize(fact) -
        (fact.find("=rushlight.") != std::string::npos ? std::ssize("rushlight") - std::ssize("torch") : 0);
    const bool follows_coo_values = tensor.sparsity() == Sparsity::Coo && fact.starts_with("size");
    const bool fits = column + 2 + length <= options.line_width && !follows_coo_values;
    out += fits ? ", " : ",\n" + std::string(indent, ' ');
    out += fact;
    column = (fits ? column + 2 : indent) + length;
  }
  return out + ")";
}

}  // namespace rushlight::io
