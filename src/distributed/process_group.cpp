#include "distributed/process_group.h"

namespace rushlight::distributed {

void ProcessGroup::check_rank(int rank) const {
  check<ErrorKind::Value>(rank >= 0 && rank < size(), "there is no rank ", rank, " in a group of ", size());
}

void ProcessGroup::check_list(TensorList list, const Tensor& model) const {
  check<ErrorKind::Value>(list.size() == size(), "expected a list of ", size(), " tensors, one for each rank, but got ",
                          list.size());
  for (const Tensor& tensor : list) {
    check<ErrorKind::Value>(tensor.dtype() == model.dtype(), "expected tensors of one dtype, but got ", model.dtype(),
                            " and ", tensor.dtype());
  }
  check(list[rank()].numel() == model.numel(), "this rank's own entry in the list has the shape ", list[rank()].sizes(),
        ", but its counterpart has ", model.sizes());
}

}  // namespace rushlight::distributed
