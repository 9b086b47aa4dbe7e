// A thread runs until it has to wait, and a warp until it reaches a barrier. So a missing barrier shows, as warps are
// never in step. Blocks go from the last to the first, and warps in an order that alternates with the block.
//
// Fibers are started with `makecontext`, but switch with `_longjmp`, which makes no system call. Its checked form takes
// that for a damaged stack.
#undef _FORTIFY_SOURCE
#include <ucontext.h>

#include <csetjmp>
#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "core/error.h"
#include "core/half.h"
#include "cuda/emulator/emulator.h"
#include "cuda/emulator/machine.h"
#include "cuda/jit/faults.h"
#include "cuda/runtime/device.h"
#include "cuda/simulation/machine.h"

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp, bugprone-unsafe-functions)
namespace rushlight::cuda::emulator {
namespace {

constexpr uint32_t kWarp = 32;
constexpr size_t kStackBytes = size_t{64} << 10U;
constexpr size_t kMostSharedBytes = size_t{48} << 10U;

enum class State : uint8_t { New, InWarp, AtBarrier, Done };

struct Fiber {
  std::unique_ptr<std::array<std::byte, kStackBytes>> stack =
      std::make_unique_for_overwrite<std::array<std::byte, kStackBytes>>();
  std::jmp_buf start;
  std::jmp_buf paused;
  State state = State::New;
  int site = 0;
  uint32_t word = 0;
};

// The state of the one launch that runs.
std::mutex mutex;
std::vector<std::unique_ptr<Fiber>> fibers;
std::jmp_buf scheduler;
Fiber* current = nullptr;
const Image* image = nullptr;
const void* arguments = nullptr;
const char* failure = nullptr;
std::array<uint32_t, kWarp> exchanged;

void pause(State state, int site) {
  current->state = state;
  current->site = site;
  if (_setjmp(current->paused) == 0) _longjmp(scheduler, 1);
}

void abandon(const char* reason) {
  failure = reason;
  _longjmp(scheduler, 1);
}

void check_access(const char* address, size_t bytes);

Machine machine{
    .wait_for_block = [](int site) { pause(State::AtBarrier, site); },
    .exchange_in_warp = [](uint32_t word, int site) -> const uint32_t* {
      current->word = word;
      pause(State::InWarp, site);
      return exchanged.data();
    },
    .fail = abandon,
    .check_access = check_access,
    .float_to_half = [](float value) { return Half(value).bits; },
    .half_to_float = [](uint16_t bits) { return static_cast<float>(std::bit_cast<Half>(bits)); },
};

void check_access(const char* address, size_t bytes) {
  const auto lies_in = [&](const void* start, size_t size) {
    return bytes <= size && reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(start) <= size - bytes;
  };
  if (lies_in(current->stack->data(), kStackBytes) || lies_in(arguments, image->parameter_bytes) ||
      lies_in(&machine, sizeof(machine)) || lies_in(exchanged.data(), sizeof(exchanged)) ||
      lies_in(image->library_begin, image->shared_end - image->library_begin)) {
    return;
  }
  for (int device = 0; device < simulated_device_count(); ++device) {
    if (simulation::device_at(device).memory.holds(address, static_cast<int64_t>(bytes))) return;
  }
  if (!lies_in(fault_record(), sizeof(FaultRecord))) abandon("an address is outside every allocation of the devices");
}

/// It never returns, so every thread that the fiber is given can start from the same place.
void live() {
  if (_setjmp(current->start) != 0) {
    image->run_thread(arguments);
    current->state = State::Done;
  }
  _longjmp(scheduler, 1);
}

[[gnu::noinline]] void add_fiber() {
  current = fibers.emplace_back(std::make_unique<Fiber>()).get();
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = current->stack->data(), .ss_size = kStackBytes};
  context.uc_link = nullptr;
  makecontext(&context, live, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

[[gnu::noinline]] void resume(uint32_t thread) {
  const Triple size = machine.block_size;
  machine.thread = {thread % size.x, thread / size.x % size.y, thread / size.x / size.y};
  current = fibers[thread].get();
  if (_setjmp(scheduler) == 0) _longjmp(current->state == State::New ? current->start : current->paused, 1);
}

/// Raises unless all of these threads have come to the same point, and returns what they do there.
State meeting_of(uint32_t first, uint32_t end) {
  const Fiber& leader = *fibers[first];
  for (uint32_t thread = first; thread < end; ++thread) {
    const Fiber& other = *fibers[thread];
    if (other.state == leader.state && (other.state == State::Done || other.site == leader.site)) continue;
    const auto place = [](const Fiber& fiber) {
      if (fiber.state == State::Done) return text("has ended");
      return text("waits at the ", fiber.state == State::InWarp ? "shuffle" : "barrier", " in line ", fiber.site);
    };
    fail("the threads of ", image->name, " diverge: thread ", first, " ", place(leader), ", but thread ", thread, " ",
         place(other));
  }
  return leader.state;
}

void run_warp(uint32_t first, uint32_t end) {
  while (true) {
    for (uint32_t thread = first; thread < end; ++thread) {
      resume(thread);
      if (failure != nullptr) fail("in thread ", thread, " of ", image->name, ", ", std::exchange(failure, nullptr));
    }
    if (meeting_of(first, end) != State::InWarp) return;
    check(end - first == kWarp, image->name, " shuffles in a warp of only ", end - first, " threads");
    for (uint32_t lane = 0; lane < kWarp; ++lane) exchanged[lane] = fibers[first + lane]->word;
  }
}

void run_block(uint32_t threads, bool is_backward) {
  std::memset(image->shared_begin, 0xff, image->shared_end - image->shared_begin);
  for (uint32_t thread = 0; thread < threads; ++thread) fibers[thread]->state = State::New;
  const uint32_t warps = (threads + kWarp - 1) / kWarp;
  do {
    for (uint32_t turn = 0; turn < warps; ++turn) {
      const uint32_t first = (is_backward ? warps - 1 - turn : turn) * kWarp;
      run_warp(first, std::min(first + kWarp, threads));
    }
  } while (meeting_of(0, threads) != State::Done);
}

void check_limits(const Image& kernel, Dim3 grid, Dim3 block, size_t shared_bytes) {
  const uint64_t threads = uint64_t{block[0]} * block[1] * block[2];
  check(threads > 0 && threads <= std::min(kernel.most_threads, 1024U) && block[2] <= 64, kernel.name,
        " cannot have blocks of ", block[0], " by ", block[1], " by ", block[2], " threads");
  check(grid[0] - 1 < INT32_MAX && grid[1] - 1 < UINT16_MAX && grid[2] - 1 < UINT16_MAX, kernel.name,
        " cannot have a grid of ", grid[0], " by ", grid[1], " by ", grid[2], " blocks");
  const size_t fixed_bytes = kernel.shared_end - kernel.shared_begin;
  check(fixed_bytes <= kMostSharedBytes, kernel.name, " declares ", fixed_bytes, " bytes of shared memory");
  check(shared_bytes == 0, "the emulator has no dynamic shared memory, which ", kernel.name, " asks for");
}

}  // namespace

void run(void* function, Dim3 grid, Dim3 block, size_t shared_bytes, const void* parameters) {
  auto* kernel = static_cast<Image*>(function);
  check_limits(*kernel, grid, block, shared_bytes);
  const std::lock_guard lock(mutex);
  kernel->machine = &machine;
  image = kernel;
  arguments = parameters;
  machine.block_size = {block[0], block[1], block[2]};
  machine.grid_size = {grid[0], grid[1], grid[2]};
  const uint32_t threads = block[0] * block[1] * block[2];
  while (fibers.size() < threads) add_fiber();
  for (uint64_t index = uint64_t{grid[0]} * grid[1] * grid[2]; index-- > 0;) {
    machine.block = {static_cast<uint32_t>(index % grid[0]), static_cast<uint32_t>(index / grid[0] % grid[1]),
                     static_cast<uint32_t>(index / grid[0] / grid[1])};
    run_block(threads, index % 2 == 0);
  }
}

}  // namespace rushlight::cuda::emulator
// NOLINTEND(modernize-avoid-setjmp-longjmp, bugprone-unsafe-functions)
