// The stores that outside libraries have registered with `rl_store_register`.
#pragma once

#include <string>
#include <vector>

#include "distributed/store.h"

namespace rushlight::api {

std::vector<std::string> store_names();
/// Makes a store of one of those names, or "local".
std::shared_ptr<distributed::Store> create_store(std::string_view name, const std::string& options = "");

/// Raises unless a store can be given this tensor.
void check_store_value(const Tensor& value);

}  // namespace rushlight::api
