#include "cuda/parameter_pass.h"

#include <algorithm>
#include <vector>

#include "cuda/dense.h"

namespace rushlight::cuda {
namespace {

/// Members of one dtype, gathered until they fill a launch.
class Queue {
 public:
  Queue(const char* rule, const PassParameters::Options& options, int64_t arrays) : rule_(rule), arrays_(arrays) {
    parameters_.options = options;
  }

  void add(DType dtype, PassMember member) {
    const int64_t blocks = ceil_div(member.count, kPassElements);
    if (dtype != dtype_ || parameters_.count == kMostMembers || blocks_ + blocks > INT32_MAX) launch();
    dtype_ = dtype;
    member.first_block = static_cast<uint32_t>(std::exchange(blocks_, blocks_ + blocks));
    parameters_.members[parameters_.count++] = member;
  }

  void launch() {
    if (parameters_.count == 0) return;
    DeviceKernel("cuda/device/parameter_pass.cuh", "ParameterPass",
                 {specialization(rule_, {compute_dtype(dtype_), arrays_}), dtype_})
        .launch({blocks_}, {kPassThreads}, parameters_);
    parameters_.earlier_blocks += std::exchange(blocks_, 0);
    parameters_.count = 0;
  }

 private:
  const char* rule_;
  int64_t arrays_;
  DType dtype_ = DType::Float32;
  int64_t blocks_ = 0;
  PassParameters parameters_{};
};

/// Fills in the arrays if all lie without gaps in one order, whatever that is, and have one dtype.
bool find_flat_arrays(List<PassList> lists, int64_t entry, PassMember& member, std::vector<Opened>& opened) {
  const Tensor& first = lists[0].tensors[entry];
  const size_t start = opened.size();
  for (int64_t i = 0; i < lists.size(); ++i) {
    const Tensor& tensor = lists[i].tensors[entry];
    const Opened& own = opened.emplace_back(lists[i].is_written ? Opened::write(tensor) : Opened::read(tensor));
    if (tensor.dtype() != first.dtype() || !same_strides(first.sizes(), own.strides(), opened[start].strides()))
      return false;
    member.arrays[i] = own.data();
  }
  return is_dense(first.sizes(), opened[start].strides());
}

void run_on_copies(Queue& queue, List<PassList> lists, int64_t entry, PassMember member) {
  const Tensor& first = lists[0].tensors[entry];
  const auto has_own_dtype = [&](const PassList& list) { return list.tensors[entry].dtype() != first.dtype(); };
  const DType dtype = std::ranges::any_of(lists, has_own_dtype) ? compute_dtype(first.dtype()) : first.dtype();
  const Dims strides = dense_strides_like(first.sizes(), Opened::read(first).strides());
  std::array<std::optional<DenseInput>, kMostArrays> read;
  std::array<std::optional<DenseOutput>, kMostArrays> written;
  for (int64_t i = 0; i < lists.size(); ++i) {
    const Tensor& tensor = lists[i].tensors[entry];
    member.arrays[i] = lists[i].is_written ? written[i].emplace(tensor, dtype, strides, true).data()
                                           : const_cast<std::byte*>(read[i].emplace(tensor, dtype, strides).data());
  }
  queue.add(dtype, member);
  queue.launch();
  for (const std::optional<DenseOutput>& output : written) {
    if (output) output->finish();
  }
}

}  // namespace

bool any_may_overlap(List<PassList> lists) {
  std::vector<std::pair<std::byte*, std::byte*>> ranges;
  for (const PassList& list : lists) {
    for (const Tensor& tensor : list.tensors) {
      const Opened opened = Opened::read(tensor);
      const int64_t bytes = extent(tensor.sizes(), opened.strides()) * tensor.itemsize();
      if (bytes > 0) ranges.emplace_back(opened.data(), opened.data() + bytes);
    }
  }
  std::ranges::sort(ranges);
  return std::ranges::adjacent_find(ranges, [](auto a, auto b) { return a.second > b.first; }) != ranges.end();
}

void run_pass(const char* rule, const PassParameters::Options& options, List<PassList> given, PassTerms terms,
              TensorList steps) {
  SmallVector<PassList, kMostArrays> lists;
  for (const PassList& list : given) {
    if (!list.tensors.empty()) lists.push_back(list);
  }
  if (lists.empty()) return;
  // A view that strides cannot follow converts its storage, which must happen before anything else points into it.
  for (const PassList& list : lists) {
    for (const Tensor& tensor : list.tensors) {
      check(tensor.device().type == DeviceType::CUDA, "expected all tensors on a GPU, but one is on ", tensor.device());
      if (tensor.storage().layout()) Opened::read(tensor);
    }
  }
  const bool takes_turns = any_may_overlap(lists);
  Queue queue(rule, options, lists.size());
  std::vector<Opened> opened;
  opened.reserve(lists.size() * lists[0].tensors.size());
  for (int64_t entry = 0; entry < lists[0].tensors.size(); ++entry) {
    const Tensor& first = lists[0].tensors[entry];
    if (first.numel() == 0) continue;
    const auto [first_term, second_term] = terms(entry);
    PassMember member{.count = first.numel(), .terms = {first_term, second_term}};
    if (!steps.empty()) member.steps = reinterpret_cast<const float*>(Opened::read(steps[entry]).data());
    if (!find_flat_arrays(lists, entry, member, opened)) {
      run_on_copies(queue, lists, entry, member);
      continue;
    }
    queue.add(first.dtype(), member);
    if (takes_turns) queue.launch();
  }
  queue.launch();
}

int64_t pass_blocks(TensorList tensors) {
  int64_t blocks = 0;
  for (const Tensor& tensor : tensors) blocks += ceil_div(tensor.numel(), kPassElements);
  return blocks;
}

}  // namespace rushlight::cuda
