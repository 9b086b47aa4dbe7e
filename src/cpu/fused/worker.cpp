#include "cpu/fused/worker.h"

namespace rushlight::cpu::fused {
namespace {

using Action = Code::Action;

// Rows shorter than this leave a fold's vectors so empty that it pays to transpose the box.
constexpr int64_t kShortRow = 8;

/// What a chain computes beyond the last element goes nowhere, but leftovers that look like subnormal numbers would
/// slow it.
void pad(std::byte* buffer, int64_t bytes) {
  std::fill(buffer + bytes, buffer + round_up(bytes, kChunkBytes), std::byte{});
}

}  // namespace

Worker::Worker(const Code& code, const Boxes& boxes, const ops::fusion::Program& program)
    : code_(code), boxes_(boxes), rows_abreast_(boxes.rows_abreast()), totals_bytes_(totals_bytes(boxes)) {
  // One more line than needed keeps the buffers out of each other's cache sets.
  const int64_t buffer_bytes = round_up(boxes.capacity() * code.widest_itemsize, kChunkBytes) + int64_t{kAlignment};
  const int64_t bytes = code.chunk_count * kChunkBytes + (code.buffer_count + 1) * buffer_bytes;
  if (bytes > kInlineBytes) spilled_ = Allocation(bytes);
  std::byte* chunks = bytes > kInlineBytes ? spilled_.data() : inline_.data();
  std::byte* buffers = chunks + code.chunk_count * kChunkBytes;
  transposed_ = buffers + code.buffer_count * buffer_bytes;
  for (const Code::Slot& slot : code.slots) {
    switch (slot.home) {
      case Code::Home::Buffer: slots_.push_back(slot.place < 0 ? nullptr : buffers + slot.place * buffer_bytes); break;
      case Code::Home::Chunk: slots_.push_back(chunks + slot.place * kChunkBytes); break;
      case Code::Home::Constant:
        slots_.push_back(const_cast<std::byte*>(code.constants[slot.place].bytes.data()));
        break;
    }
  }

  const int64_t inputs = std::ssize(program.inputs);
  for (int64_t i = 0; i < inputs + std::ssize(program.outputs); ++i) {
    if (i < inputs && boxes.is_uniform(i)) {
      uniform_.push_back(i);
    } else if (i < inputs || program.outputs[i - inputs].reducer == ops::fusion::Reducer::None) {
      const bool is_chained = !code.links.empty() && chain_parts(code.slots[i].dtype) != nullptr;
      (i < inputs ? inputs_ : outputs_)
          .push_back(
              {i, boxes.is_dense(i), itemsize(code.slots[i].dtype), is_chained ? boxes.end_of(i) : nullptr, slots_[i]});
    }
  }
}

void Worker::load(const Boxes::Cursor& box) {
  const bool is_whole = box.size() == boxes_.capacity();
  for (Route& input : inputs_) {
    std::byte* data = box.data(input.tensor);
    slots_[input.tensor] = input.is_direct(box) ? data : input.buffer;
    // A broadcast tensor's box is often the one before.
    if (input.is_direct(box) || (input.buffered == data && is_whole)) continue;
    box.gather(input.tensor, input.buffer);
    if (input.end != nullptr) pad(input.buffer, box.size() * input.unit);
    input.buffered = is_whole ? data : nullptr;
  }
  for (const Route& output : outputs_)
    slots_[output.tensor] = output.is_direct(box) ? box.data(output.tensor) : output.buffer;
  bool has_moved = !std::exchange(has_started_, true);
  for (const int64_t i : uniform_) has_moved = std::exchange(slots_[i], box.data(i)) != box.data(i) || has_moved;
  if (!has_moved) return;
  for (const Code::Step& step : code_.prologue) perform(step, kChunkBytes / itemsize(step.to));
}

inline void Worker::perform(const Code::Step& step, int64_t count) const {
  if (step.action == Action::Chain) {
    step.chain->run(&code_.links[step.output], slots_.data(), count);
    return;
  }
  std::byte* output = slots_[step.output];
  std::byte* first = slots_[step.inputs[0]];
  if (step.action == Action::Compute) {
    std::array<const void*, Loop::kMostOperands> inputs;
    for (int64_t i = 0; i < step.inputs.size(); ++i) inputs[i] = slots_[step.inputs[i]];
    step.function(inputs.data(), step.repeated, output, count);
  } else if (step.action == Action::Convert) {
    step.convert(output, first, count);
  } else {
    const int64_t unit = itemsize(step.to);
    converter(step.to, step.from)({output, unit, 0}, {first, step.action == Action::Copy ? unit : 0, 0}, 1, count);
  }
}

void Worker::fold(const Code::Step& step, const Boxes::Cursor& box, std::byte* totals) const {
  const Fold& fold = *code_.reductions[step.output].fold;
  bool along_rows = boxes_.reduces_rows();
  const int64_t length = box.size() / box.result_count();
  int64_t columns = along_rows ? length : box.result_count();
  int64_t rows = along_rows ? box.result_count() : length;
  std::byte* data = slots_[step.inputs[0]];
  totals += step.output * totals_bytes_;
  if (rows_abreast_ > 1) {
    const int64_t wide = rows_abreast_ * columns;
    const int64_t rest = box.size() % wide;
    fold.down_columns(totals, {data, rows / rows_abreast_, wide, wide});
    fold.down_columns(totals, {data + (box.size() - rest) * itemsize(fold.element), 1, rest, rest});
    return;
  }
  if (columns < kShortRow && rows > columns) {
    const int64_t unit = itemsize(fold.element);
    plane_copier(fold.element)({transposed_, unit, rows * unit}, {data, columns * unit, unit}, columns, rows);
    data = transposed_;
    std::swap(rows, columns);
    along_rows = !along_rows;
  }
  (along_rows ? fold.along_rows : fold.down_columns)(totals, {data, rows, columns, columns});
}

void Worker::run(const Boxes::Cursor& box, std::byte* totals) {
  load(box);
  for (const Code::Step& step : code_.steps) {
    if (step.action == Action::Fold) {
      fold(step, box, totals);
    } else {
      perform(step, box.size());
      if (!code_.links.empty() && step.action != Action::Chain && step.output >= code_.tensor_count)
        pad(slots_[step.output], box.size() * itemsize(step.to));
    }
  }
  for (const Route& output : outputs_) {
    if (!output.is_direct(box)) box.scatter(output.tensor, output.buffer);
  }
}

}  // namespace rushlight::cpu::fused
