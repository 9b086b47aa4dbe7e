// A tensor from one rank to another. An envelope goes first, so that the receiver can check what is coming.
#pragma once

#include "distributed/mpi/task.h"

namespace rushlight::distributed::mpi {

std::shared_ptr<Task> make_send(std::shared_ptr<Channel> channel, const Tensor& tensor, int destination, int tag);
std::shared_ptr<Task> make_receive(std::shared_ptr<Channel> channel, const Tensor& tensor, std::optional<int> source,
                                   int tag);

}  // namespace rushlight::distributed::mpi
