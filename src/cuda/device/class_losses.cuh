#pragma once

#include "cuda/device/faults.cuh"

namespace rushlight::cuda {

inline bool is_counted(int64_t label, int64_t ignored, int64_t classes, Faults faults) {
  if (label == ignored) return false;
  if (static_cast<uint64_t>(label) < static_cast<uint64_t>(classes)) return true;
  report(faults, FaultKind::Target, label, classes);
  return false;
}

template <class T>
void pick_target(T& value, int64_t label, int64_t position, const T* scores, int64_t class_step, int64_t ignored,
                 int64_t classes, Faults faults) {
  value = is_counted(label, ignored, classes, faults) ? scores[position + label * class_step] : T();
}

/// The labels were checked when their targets were picked.
template <class T>
void place_target(T& score, T value, int64_t label, int64_t own_class, int64_t ignored) {
  score = label == own_class && label != ignored ? value : T();
}

}  // namespace rushlight::cuda
