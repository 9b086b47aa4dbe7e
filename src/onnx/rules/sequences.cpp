// Sequences and optionals.
#include "onnx/operators.h"
#include "ops/joining.h"
#include "ops/splitting.h"

namespace rushlight::onnx {
namespace {

using namespace ops;

Data sequence_of(TensorList items) { return {Sequence(items.begin(), items.end())}; }

/// The position that an input names, or else the last. An insertion has one `extra` place to go.
int64_t position(const Call& call, int64_t input, int64_t extra) {
  const int64_t length = std::ssize(call.sequence(0));
  const int64_t given = call.has(input) ? read_integer(call[input]) : length + extra - 1;
  check<ErrorKind::Index>(given >= -length && given < length + extra, "the position ", given,
                          " is out of range for a sequence of ", length, " tensors");
  return given < 0 ? given + length : given;
}

Data insert(const Call& call) {
  Sequence items = call.sequence(0);
  items.insert(items.begin() + position(call, 2, 1), call[1]);
  return {std::move(items)};
}

Data erase(const Call& call) {
  Sequence items = call.sequence(0);
  items.erase(items.begin() + position(call, 1, 0));
  return {std::move(items)};
}

Data split_to_sequence(const Call& call) {
  const int64_t axis = call.axis();
  if (call.has(1) && call[1].dim() > 0)
    return sequence_of(split_with_sizes.results(call[0], read_integers(call[1]), axis));
  if (call[0].size(axis) == 0) return sequence_of({});
  if (!call.has(1) && !call.flag("keepdims")) return sequence_of(unbind.results(call[0], axis));
  return sequence_of(split.results(call[0], call.has(1) ? read_integer(call[1]) : 1, axis));
}

Tensor join_items(const Call& call) {
  const Sequence& items = call.sequence(0);
  return (call.flag("new_axis") ? stack : cat)(TensorList(items.data(), std::ssize(items)), call.integer("axis"));
}

bool has_element(const Call& call) { return !call.data().empty() && is_present(call.data()[0]); }

const Family family{
    {"SequenceEmpty", [](const Call& /*call*/) { return sequence_of({}); }},
    {"SequenceConstruct", [](const Call& call) { return sequence_of(call.inputs()); }},
    {"SequenceInsert", insert, {.roles = "--h"}},
    {"SequenceErase", erase, {.roles = "-h"}},
    {"SequenceAt", [](const Call& call) { return call.sequence(0)[position(call, 1, 0)]; }, {.roles = "-h"}},
    {"SequenceLength",
     [](const Call& call) { return Tensor::from_scalar(call.sequence(0).size(), DType::Int64); },
     {.roles = "m"}},
    {"SplitToSequence", split_to_sequence, {.roles = "-h"}},
    {"ConcatFromSequence", join_items},
    {"Optional", [](const Call& call) { return has_element(call) ? call.data() : Data(1); }},
    {"OptionalHasElement",
     [](const Call& call) { return Tensor::from_scalar(has_element(call), DType::Bool); },
     {.roles = "m"}},
    {"OptionalGetElement",
     [](const Call& call) {
       check(has_element(call), "the optional is empty");
       return call.data();
     }},
};

}  // namespace
}  // namespace rushlight::onnx
