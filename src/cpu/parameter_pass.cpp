#include "cpu/parameter_pass.h"

#include <algorithm>
#include <vector>

#include "core/threads.h"
#include "cpu/convert.h"

namespace rushlight::cpu {
namespace {

using Update = FunctionRef<void(const ParameterRun&)>;

constexpr int64_t kGradient = 1;
// Threads divide the work in blocks of this many elements, so that they meet at the edge of a cache line. It is also
// as many as are converted at once: all arrays together stay within the first-level cache.
constexpr int64_t kBlock = 512;

/// One tensor of one parameter.
struct Operand {
  Tensor tensor;
  int64_t array;  ///< its place in a run
  std::optional<Access> access;

  bool is_written() const { return array != kGradient; }
};

/// A parameter's operands, itself first.
struct Member {
  int64_t parameter;
  List<Operand> operands;

  const Tensor& param() const { return operands[0].tensor; }
  DType compute_type() const { return param().dtype() == DType::Float64 ? DType::Float64 : DType::Float32; }
  ParameterRun run(int64_t count) const { return {parameter, count, compute_type() == DType::Float64, {}}; }

  /// Whether all lie without gaps in the same order, whatever that is.
  bool is_flat() const {
    const Ints order = operands[0].access->strides();
    return is_dense(param().sizes(), order) && std::ranges::all_of(operands, [&](const Operand& operand) {
             return same_strides(param().sizes(), operand.access->strides(), order);
           });
  }
};

/// Updates at most `kBlock` elements of any dtypes and strides, through copies.
void update_copies(const Member& member, const Loop::Tile& tile, Update update) {
  alignas(64) std::array<std::array<std::byte, kBlock * sizeof(double)>, ParameterRun::kMostArrays> copies;
  const DType compute = member.compute_type();
  const auto copy = [&](int64_t i) -> Plane {
    return {copies[i].data(), itemsize(compute), tile.columns * itemsize(compute)};
  };
  ParameterRun run = member.run(tile.rows * tile.columns);
  for (int64_t i = 0; i < member.operands.size(); ++i) {
    converter(compute, member.operands[i].tensor.dtype())(copy(i), tile.planes[i], tile.rows, tile.columns);
    run.arrays[member.operands[i].array] = copies[i].data();
  }
  update(run);
  for (int64_t i = 0; i < member.operands.size(); ++i) {
    if (!member.operands[i].is_written()) continue;
    converter(member.operands[i].tensor.dtype(), compute)(tile.planes[i], copy(i), tile.rows, tile.columns);
  }
}

void update_strided(const Member& member, Update update) {
  std::vector<Strided> operands;
  for (const Operand& operand : member.operands) operands.emplace_back(operand.tensor, *operand.access);
  const Loop loop(member.param().sizes(), {operands.data(), std::ssize(operands)});
  loop.for_each_tile(kBlock, [&](const Loop::Tile& tile) { update_copies(member, tile, update); });
}

/// Updates the elements from `begin` to `end`, counted in memory order.
void update_flat(const Member& member, int64_t begin, int64_t end, Update update) {
  const auto is_ready = [&](const Operand& operand) { return operand.tensor.dtype() == member.compute_type(); };
  const auto address = [](const Operand& operand, int64_t element) {
    return operand.access->data() + element * operand.tensor.itemsize();
  };
  if (std::ranges::all_of(member.operands, is_ready)) {
    ParameterRun run = member.run(end - begin);
    for (const Operand& operand : member.operands) run.arrays[operand.array] = address(operand, begin);
    update(run);
    return;
  }
  for (int64_t first = begin; first < end; first += kBlock) {
    Loop::Tile tile{.rows = 1, .columns = std::min(kBlock, end - first), .planes = {}};
    for (int64_t i = 0; i < member.operands.size(); ++i) {
      tile.planes[i] = {address(member.operands[i], first), member.operands[i].tensor.itemsize(), 0};
    }
    update_copies(member, tile, update);
  }
}

/// The flat members share one parallel region, divided by elements, so their sizes and number do not matter.
void update_together(List<Member> members, Update update) {
  std::vector<const Member*> flat;
  std::vector<int64_t> first_block{0};
  for (const Member& member : members) {
    if (member.is_flat()) {
      flat.push_back(&member);
      first_block.push_back(first_block.back() + ceil_div(member.param().numel(), kBlock));
    } else {
      update_strided(member, update);
    }
  }
  parallel_for(first_block.back(), grain_for(kBlock), [&](int64_t begin, int64_t end) {
    for (int64_t i = std::ranges::upper_bound(first_block, begin) - first_block.begin() - 1; first_block[i] < end;
         ++i) {
      update_flat(*flat[i], std::max<int64_t>(begin - first_block[i], 0) * kBlock,
                  std::min((end - first_block[i]) * kBlock, flat[i]->param().numel()), update);
    }
  });
}

void open(std::vector<Operand>& operands) {
  // A view that strides cannot follow converts its storage, which must happen before anything else points into it.
  for (const Operand& operand : operands) {
    if (operand.tensor.storage().layout()) Access::read(operand.tensor);
  }
  // Writers lock their storages. Taking those in one order keeps two threads' steps from deadlocking.
  std::vector<Operand*> order;
  order.reserve(operands.size());
  for (Operand& operand : operands) order.push_back(&operand);
  std::ranges::sort(order, {}, [](const Operand* operand) { return &operand->tensor.storage(); });
  for (Operand* operand : order) {
    operand->access.emplace(operand->is_written() ? Access::write(operand->tensor) : Access::read(operand->tensor));
  }
}

bool any_may_overlap(const std::vector<Operand>& operands) {
  std::vector<std::pair<uintptr_t, uintptr_t>> ranges;
  ranges.reserve(operands.size());
  for (const Operand& operand : operands) {
    const auto begin = reinterpret_cast<uintptr_t>(operand.access->data());
    const int64_t reach = extent(operand.tensor.sizes(), operand.access->strides());
    ranges.emplace_back(begin, begin + reach * operand.tensor.itemsize());
  }
  std::ranges::sort(ranges);
  return std::ranges::adjacent_find(ranges, [](const auto& a, const auto& b) { return a.second > b.first; }) !=
         ranges.end();
}

}  // namespace

void update_parameters(TensorList params, TensorList grads, std::initializer_list<TensorList> states, Update update) {
  std::vector<TensorList> lists{params, grads};
  lists.insert(lists.end(), states);
  std::vector<Operand> operands;
  // The members point into this, so it must never grow.
  operands.reserve(lists.size() * params.size());
  std::vector<Member> members;
  for (int64_t i = 0; i < params.size(); ++i) {
    if (params[i].numel() == 0) continue;
    const int64_t first = std::ssize(operands);
    for (int64_t array = 0; array < std::ssize(lists); ++array) {
      if (!lists[array].empty()) operands.push_back({lists[array][i], array, {}});
    }
    members.push_back({i, {&operands[first], std::ssize(operands) - first}});
  }
  open(operands);
  if (!any_may_overlap(operands)) {
    update_together({members.data(), std::ssize(members)}, update);
    return;
  }
  for (const Member& member : members) update_together({&member, 1}, update);
}

}  // namespace rushlight::cpu
