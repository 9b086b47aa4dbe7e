// What an emulated kernel and the emulator know of each other. Kernels have no standard headers.
#pragma once

namespace rushlight::cuda::emulator {

struct Triple {
  unsigned x, y, z;
};

struct Machine {
  Triple thread, block, block_size, grid_size;
  /// A `site` is a line of the source: threads that meet must come from the same one.
  void (*wait_for_block)(int site);
  /// Waits for the whole warp, and returns each lane's word.
  const unsigned* (*exchange_in_warp)(unsigned word, int site);
  /// Ends the launch.
  void (*fail)(const char* reason);
  /// Ends the launch unless the kernel may touch these bytes.
  void (*check_access)(const char* address, unsigned long bytes);
  unsigned short (*float_to_half)(float value);
  float (*half_to_float)(unsigned short bits);
};

struct Image {
  const char* name;
  void (*run_thread)(const void* parameters);
  unsigned most_threads;
  unsigned parameter_bytes;
  const char* library_begin;
  /// The library's zero-initialised data is the shared memory, and nothing else.
  char* shared_begin;
  char* shared_end;
  Machine* machine;
};

}  // namespace rushlight::cuda::emulator
