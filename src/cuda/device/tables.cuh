#pragma once

namespace rushlight::cuda {

/// Of the entries among which a launch is divided, the one that this block works on.
template <class Entry>
const Entry& entry_of_block(const Entry* entries, int count) {
  int first = 0;
  while (count > 1) {
    const int half = count / 2;
    if (entries[first + half].first_block <= blockIdx.x) first += half;
    count -= half;
  }
  return entries[first];
}

}  // namespace rushlight::cuda
