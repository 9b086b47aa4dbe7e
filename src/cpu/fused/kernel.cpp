// Shares a fused program's boxes among threads, and finishes its reductions.
#include <algorithm>
#include <map>

#include "core/threads.h"
#include "cpu/backend.h"
#include "cpu/fused/worker.h"
#include "cpu/pointwise_choice.h"
#include "ops/sum.h"

namespace rushlight::cpu::fused {
namespace {

using ops::fusion::Program;
using ops::fusion::Reducer;

// Groups are cut into pieces until there are this many tasks, whatever the thread count.
constexpr int64_t kEnoughTasks = 128;
constexpr size_t kMostRemembered = 1024;

/// Valid until the thread's next call.
const Code& code_for(const std::shared_ptr<const Program>& program, int64_t target_count, uint32_t uniform_inputs) {
  struct Entry {
    std::shared_ptr<const Program> program;  // so that no other takes its address
    Code code;
  };
  thread_local std::map<std::tuple<const Program*, int64_t, uint32_t>, Entry> entries;
  const std::tuple key(program.get(), target_count, uniform_inputs);
  if (const auto found = entries.find(key); found != entries.end()) return found->second.code;
  if (entries.size() == kMostRemembered) entries.clear();
  return entries.emplace(key, Entry{program, Code(*program, target_count, uniform_inputs)}).first->second.code;
}

class Execution {
 public:
  /// `length` is how many elements go into each reduced result.
  Execution(const Program& program, const Code& code, const Boxes& boxes, int64_t length)
      : program_(program),
        code_(code),
        boxes_(boxes),
        length_(length),
        abreast_(boxes.rows_abreast()),
        totals_bytes_(Worker::totals_bytes(boxes)),
        all_totals_bytes_(totals_bytes_ * std::ssize(code.reductions)) {}

  void run() const {
    const int64_t groups = boxes_.group_count();
    if (groups == 0) return;
    const int64_t work = boxes_.boxes_in_group() * boxes_.capacity() * code_.cost / 2;
    const int64_t pieces = std::min({work / kGrain, kEnoughTasks / groups, boxes_.boxes_in_group()});
    if (pieces > 1) {
      run_in_pieces(pieces);
    } else {
      parallel_for(groups, grain_for(work), [&](int64_t begin, int64_t end) { run_groups(begin, end); });
    }
  }

 private:
  void start(std::byte* totals, int64_t count) const {
    for (const Code::Reduction& reduction : code_.reductions) {
      reduction.fold->start(totals, count * abreast_);
      totals += totals_bytes_;
    }
  }

  void finish(std::byte* totals, const Boxes::Cursor& box) const {
    for (const Code::Reduction& reduction : code_.reductions) {
      for (int64_t half = abreast_ / 2 * box.result_count(); half >= box.result_count(); half /= 2)
        reduction.fold->merge(totals, totals + half * itemsize(reduction.fold->total), half);
      if (reduction.is_mean) {
        auto* sums = reinterpret_cast<double*>(totals);
        for (int64_t i = 0; i < box.result_count(); ++i) sums[i] /= static_cast<double>(length_);
      }
      box.store_totals(reduction.tensor, totals, reduction.fold->total);
      totals += totals_bytes_;
    }
  }

  /// Leaves the cursor on the last of the boxes.
  void run_boxes(Worker& worker, Boxes::Cursor& box, int64_t count, std::byte* totals) const {
    start(totals, box.result_count());
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) box.advance();
      worker.run(box, totals);
    }
  }

  void run_groups(int64_t begin, int64_t end) const {
    Worker worker(code_, boxes_, program_);
    const Allocation totals = code_.reductions.empty() ? Allocation() : Allocation(all_totals_bytes_);
    Boxes::Cursor box(boxes_, begin * std::max<int64_t>(boxes_.boxes_in_group(), 1));
    for (int64_t group = begin; group < end; ++group) {
      if (group > begin) box.advance();
      run_boxes(worker, box, boxes_.boxes_in_group(), totals.data());
      finish(totals.data(), box);
    }
  }

  /// Pieces merge in order, so the thread count never changes a bit.
  void run_in_pieces(int64_t pieces) const {
    const int64_t length = boxes_.boxes_in_group();
    const Allocation partial(boxes_.group_count() * pieces * all_totals_bytes_);
    parallel_for(boxes_.group_count() * pieces, 1, [&](int64_t begin, int64_t end) {
      Worker worker(code_, boxes_, program_);
      for (int64_t task = begin; task < end; ++task) {
        const int64_t first = task * length / pieces;
        Boxes::Cursor box(boxes_, first);
        run_boxes(worker, box, (task + 1) * length / pieces - first, partial.data() + task * all_totals_bytes_);
      }
    });
    for (int64_t group = 0; group < boxes_.group_count(); ++group) {
      const Boxes::Cursor box(boxes_, group * length);
      std::byte* totals = partial.data() + group * pieces * all_totals_bytes_;
      for (int64_t i = 0; i < std::ssize(code_.reductions); ++i) {
        std::byte* own = totals + i * totals_bytes_;
        for (int64_t piece = 1; piece < pieces; ++piece)
          code_.reductions[i].fold->merge(own, own + piece * all_totals_bytes_, box.result_count() * abreast_);
      }
      finish(totals, box);
    }
  }

  const Program& program_;
  const Code& code_;
  const Boxes& boxes_;
  int64_t length_;
  int64_t abreast_;
  int64_t totals_bytes_;  // of one reduction
  int64_t all_totals_bytes_;
};

void run_program(const Launch& launch, std::string_view text, TensorList inputs, TensorList targets, Ints shape,
                 Ints dims) {
  const std::shared_ptr<const Program> program = ops::fusion::parsed(text);
  const DimSet reduced(dims, shape.size());
  const Dims kept_sizes = dims.empty() ? Dims(shape) : ops::reduced_shape(shape, reduced, true);
  const Dims kept_strides = contiguous_strides(kept_sizes);

  SmallVector<Access, ops::fusion::kMostTensors> accesses;
  SmallVector<Strided, ops::fusion::kMostTensors> tensors;
  for (const Tensor& input : inputs) {
    accesses.push_back(Access::read(input));
    tensors.push_back({input, accesses.back()});
  }
  for (int64_t i = 0; i < std::ssize(program->outputs); ++i) {
    const Tensor& output = i < targets.size() ? targets[i] : launch.results[i - targets.size()];
    if (program->outputs[i].reducer != Reducer::None) {
      tensors.push_back({output.data(), kept_sizes, kept_strides, output.dtype()});
    } else {
      accesses.push_back(Access::write(output));
      tensors.push_back({output, accesses.back()});
    }
  }

  const bool replaces_input = !launch.results.empty() && std::ranges::any_of(inputs, [&](const Tensor& input) {
    return input.is(launch.results[0]);
  });
  const Boxes boxes(shape, reduced, tensors, inputs.size());
  uint32_t uniform_inputs = 0;
  for (uint32_t i = 0; i < inputs.size(); ++i) uniform_inputs |= boxes.is_uniform(i) ? 1U << i : 0;
  Execution(*program, code_for(program, targets.size() + (replaces_input ? 1 : 0), uniform_inputs), boxes,
            ops::reduced_length(shape, reduced))
      .run();
}

const KernelFamily family([] {
  implement(ops::fused, run_program);
  ops::fusion::register_support(
      DeviceType::CPU, [](const Op& op, DType dtype) { return choose_function(op, {}, dtype).function != nullptr; });
});

}  // namespace
}  // namespace rushlight::cpu::fused
