#pragma once

#include "core/storage.h"

namespace rushlight {

/// Writes in plain order what `from` holds in this layout: the CPU's form of `DeviceBackend::undo_layout`. The CPU's
/// back end sets it, as only that has vector code.
inline void (*undo_layout_on_host)(Storage& to, Storage& from, const Layout& layout) = nullptr;

}  // namespace rushlight
