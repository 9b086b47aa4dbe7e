#include "distributed/replicas.h"

#include <algorithm>

#include "dispatch/modes.h"
#include "dispatch/sparse.h"
#include "ops/copy.h"
#include "ops/creation.h"

namespace rushlight::distributed {
namespace {

// Bytes travel as int64, which every store must carry exactly.
constexpr int64_t kWordBytes = sizeof(int64_t);
constexpr int64_t kWidestElement = 16;
// Bounds the memory that a broadcast needs beside the model.
constexpr int64_t kMessageBytes = int64_t{32} << 20;

Tensor zero_words(int64_t bytes, Device device) {
  return ops::zeros(Ints{ceil_div(bytes, kWordBytes)}, DType::Int64, device);
}

/// A line for each tensor: its form, a tab, and its name, in which ranks may differ.
std::string describe(const std::vector<NamedTensor>& tensors) {
  std::string lines;
  for (const auto& [name, tensor, has_sparse_gradient] : tensors) {
    const std::string_view gradient = !tensor.requires_grad() ? " without gradients"
                                      : has_sparse_gradient   ? " with sparse gradients"
                                                              : "";
    lines += text(tensor.dtype(), " ", tensor.sizes(), gradient, "\t", name, "\n");
  }
  return lines;
}

struct Line {
  /// Removes the first line from `lines`. One past the end is empty.
  static Line take(std::string_view& lines) {
    if (lines.empty()) return {};
    const std::string_view line = lines.substr(0, lines.find('\n'));
    lines.remove_prefix(line.size() + 1);
    const size_t tab = line.find('\t');
    return {.form = line.substr(0, tab), .name = line.substr(tab + 1)};
  }
  std::string spoken() const { return form.empty() ? "nothing more" : text("'", name, "' (", form, ")"); }

  std::string_view form;
  std::string_view name;
};

int64_t room_for(const Tensor& tensor) { return round_up(tensor.numel() * tensor.itemsize(), kWidestElement); }

void replicate_together(Store& store, TensorList tensors, int64_t bytes, int64_t root) {
  const Tensor words = zero_words(bytes, tensors[0].device());
  const auto for_each_place = [&](const auto& visit) {
    int64_t offset = 0;
    for (const Tensor& tensor : tensors) {
      const Ints sizes = tensor.sizes();
      visit(tensor, words.alias_as(tensor.dtype(), sizes, contiguous_strides(sizes), offset / tensor.itemsize()));
      offset += room_for(tensor);
    }
  };
  const bool is_root = store.rank() == root;
  if (is_root) for_each_place([](const Tensor& tensor, const Tensor& place) { ops::copy.in_place(place, tensor); });
  store.broadcast("replicas", words, root);
  if (!is_root) for_each_place([](const Tensor& tensor, const Tensor& place) { ops::copy.in_place(tensor, place); });
}

}  // namespace

std::vector<std::string> gather_bytes(Store& store, std::string_view bytes) {
  const Tensor own = zero_words(kWordBytes + std::ssize(bytes), Device());
  own.data<int64_t>()[0] = std::ssize(bytes);
  std::ranges::copy(bytes, own.data<char>() + kWordBytes);
  const Tensor all = concatenate(store, "bytes", own);
  std::vector<std::string> gathered;
  for (int64_t word = 0; std::ssize(gathered) < store.size();) {
    const int64_t length = word < all.numel() ? all.data<int64_t>()[word++] : -1;
    check(length >= 0 && length <= (all.numel() - word) * kWordBytes,
          "the store's pushpull did not return the sum of all ranks' int64 values");
    gathered.emplace_back(all.data<char>() + word * kWordBytes, length);
    word += ceil_div(length, kWordBytes);
  }
  return gathered;
}

void check_replicas_match(Store& store, const std::vector<NamedTensor>& tensors) {
  const std::vector<std::string> descriptions = gather_bytes(store, describe(tensors));
  for (size_t rank = 1; rank < descriptions.size(); ++rank) {
    std::string_view first_lines = descriptions[0];
    std::string_view other_lines = descriptions[rank];
    while (!first_lines.empty() || !other_lines.empty()) {
      const Line first = Line::take(first_lines);
      const Line other = Line::take(other_lines);
      if (first.form == other.form) continue;
      fail("the ranks' models differ: where rank 0 has ", first.spoken(), ", rank ", rank, " has ", other.spoken());
    }
  }
}

void replicate(Store& store, TensorList tensors, int64_t root) {
  check<ErrorKind::Value>(root >= 0 && root < store.size(), "there is no rank ", root, " among ", store.size());
  const GradMode no_grad(false);
  Tensors batch;
  int64_t bytes = 0;
  for (int64_t i = 0; i < tensors.size(); ++i) {
    check_is_strided(tensors[i], "broadcasting a model's tensors");
    batch.push_back(tensors[i]);
    bytes += room_for(tensors[i]);
    if (bytes < kMessageBytes && i + 1 < tensors.size()) continue;
    replicate_together(store, batch, std::exchange(bytes, 0), root);
    batch.clear();
  }
}

}  // namespace rushlight::distributed
