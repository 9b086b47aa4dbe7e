// Weights on disk, in the files that Python's `rushlight.safetensors` reads and writes.
#pragma once

#include "rushlight/tensor.h"

namespace rushlight::v1::safetensors {

using Metadata = std::map<std::string, std::string>;

/// Replaces the file in one step, so a failure leaves the old one whole.
void save_file(const StateDict& tensors, const std::string& path, const Metadata& metadata = {});
/// The tensors are on the CPU, in memory of their own.
StateDict load_file(const std::string& path);
Metadata read_metadata(const std::string& path);

}  // namespace rushlight::v1::safetensors
