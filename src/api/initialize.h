#pragma once

namespace rushlight::api {

/// Readies the back ends of this build. Each way into the library calls it, on any thread; only the first call works.
void initialize();

}  // namespace rushlight::api
