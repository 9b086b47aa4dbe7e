#include "cuda/jit/faults.h"

#include <atomic>
#include <bit>

#include "cuda/runtime/memory.h"
#include "dispatch/op.h"

namespace rushlight::cuda {
namespace {

std::atomic<FaultRecord*> made_record{nullptr};

Error error_for(const FaultRecord& fault) {
  const auto error = [](ErrorKind kind, const auto&... pieces) {
    return Error(kind, text(pieces..., ". The GPU found this some time after the call had returned."));
  };
  switch (fault.kind) {
    case FaultKind::Target:
      return error(ErrorKind::Index, "Target ", fault.value, " is out of bounds for ", fault.size, " classes");
    case FaultKind::DivisionByZero:
      return error(ErrorKind::Runtime, "ZeroDivisionError: an integer was divided by zero");
    case FaultKind::Probability:
      return error(ErrorKind::Runtime, "expected a probability from 0 to 1, but got ",
                   std::bit_cast<double>(fault.value));
    case FaultKind::Weight:
      return error(ErrorKind::Runtime, "the weights must be finite, not negative and not all 0 in a row, but one is ",
                   std::bit_cast<double>(fault.value));
    default:
      return error(fault.kind == FaultKind::Index ? ErrorKind::Index : ErrorKind::Runtime, "index ", fault.value,
                   " is out of bounds for dimension ", fault.dim, " with size ", fault.size);
  }
}

}  // namespace

Faults faults_of(const Op& op) {
  static FaultRecord* const record = made_record = static_cast<FaultRecord*>(allocate_mapped(sizeof(FaultRecord)));
  return {record, static_cast<int64_t>(op.id())};
}

FaultRecord* fault_record() { return made_record; }

void raise_pending_fault() {
  FaultRecord* record = made_record;
  if (record == nullptr) return;
  const std::atomic_ref state(record->state);
  uint32_t expected = FaultRecord::kWritten;
  // Claimed again, so that only one thread raises it.
  if (state != expected || !state.compare_exchange_strong(expected, FaultRecord::kClaimed)) return;
  const FaultRecord fault = *record;
  state = FaultRecord::kEmpty;
  Error error = error_for(fault);
  error.blame(all_ops()[fault.culprit]->name());
  throw Error(error);
}

}  // namespace rushlight::cuda
