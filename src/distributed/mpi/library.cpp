#include "distributed/mpi/library.h"

#include <array>

#include "core/error.h"
#include "core/system.h"

namespace rushlight::distributed::mpi {
namespace {

// Both interfaces have been frozen for a decade, and so little of them is used that no header is needed. One build
// therefore runs on either, and builds where there is neither.

/// MPICH's, which Intel MPI, Cray's and MVAPICH share.
struct Mpich {
  using Native = int;
  static constexpr int kAnySource = -2;

  explicit Mpich(void* /*loaded*/) {}
  static Native native(Handle handle) { return static_cast<Native>(handle); }
  static Handle handle(Native native) { return static_cast<Handle>(native); }

  Native world = 0x44000000;
  Native byte = 0x4c00010d;
  Native errors_return = 0x54000001;
};

struct OpenMpi {
  using Native = void*;
  static constexpr int kAnySource = -1;

  explicit OpenMpi(void* loaded)
      : world(system::find_symbol(loaded, "ompi_mpi_comm_world")),
        byte(system::find_symbol(loaded, "ompi_mpi_byte")),
        errors_return(system::find_symbol(loaded, "ompi_mpi_errors_return")) {}
  static Native native(Handle handle) { return reinterpret_cast<Native>(handle); }
  static Handle handle(Native native) { return reinterpret_cast<Handle>(native); }

  Native world;
  Native byte;
  Native errors_return;
};

// The same in both.
constexpr int kThreadMultiple = 3;
constexpr size_t kLongestErrorText = 512;
/// Room for an `MPI_Status`, which is never read.
using Status = std::array<int64_t, 4>;

template <class Abi>
class Binding final : public Library {
  using Native = typename Abi::Native;

  /// A function of MPI, which returns an error code.
  template <class... Parameters>
  class Function {
   public:
    Function(void* loaded, const char* name)
        : loaded_(loaded),
          name_(name),
          address_(reinterpret_cast<int (*)(Parameters...)>(system::find_symbol(loaded, name))) {
      check(address_ != nullptr, "the MPI library has no ", name, ". Version 3 of the standard is needed.");
    }

    void operator()(Parameters... arguments) const {
      const int code = address_(arguments...);
      if (code == 0) return;
      std::array<char, kLongestErrorText + 1> reason{};
      int length = 0;
      Function<int, char*, int*>(loaded_, "MPI_Error_string")(code, reason.data(), &length);
      fail(name_, " failed: ", std::string_view(reason.data()));
    }

   private:
    void* loaded_;
    const char* name_;
    int (*address_)(Parameters...);
  };

 public:
  explicit Binding(void* loaded) : loaded_(loaded), abi_(loaded) {}

  bool is_started() override { return result_of<int>(initialized_) != 0; }

  Handle start() override {
    if (is_started()) {
      check(result_of<int>(query_thread_) == kThreadMultiple,
            "MPI was already initialised in this process, but not with MPI_THREAD_MULTIPLE");
    } else {
      // Only one thread of ours calls MPI, but the program may use it too.
      result_of<int>(init_thread_, nullptr, nullptr, kThreadMultiple);
    }
    const auto world = result_of<Native>(comm_dup_, abi_.world);
    comm_set_errhandler_(world, abi_.errors_return);
    return Abi::handle(world);
  }

  void finish() override {
    if (result_of<int>(finalized_) == 0) finalize_();
  }

  int rank(Handle communicator) override { return result_of<int>(comm_rank_, Abi::native(communicator)); }
  int size(Handle communicator) override { return result_of<int>(comm_size_, Abi::native(communicator)); }

  Handle subset(Handle communicator, std::span<const int> members) override {
    auto all = result_of<Native>(comm_group_, Abi::native(communicator));
    auto some = result_of<Native>(group_incl_, all, static_cast<int>(members.size()), members.data());
    const auto result = result_of<Native>(comm_create_group_, Abi::native(communicator), some, kCreationTag);
    comm_set_errhandler_(result, abi_.errors_return);
    group_free_(&some);
    group_free_(&all);
    return Abi::handle(result);
  }

  void free(Handle communicator) override {
    Native native = Abi::native(communicator);
    comm_free_(&native);
  }

  Handle send(Handle communicator, Bytes bytes, int destination, int tag) override {
    return Abi::handle(
        result_of<Native>(isend_, bytes.data(), count(bytes), abi_.byte, destination, tag, Abi::native(communicator)));
  }

  Handle receive(Handle communicator, Bytes bytes, std::optional<int> source, int tag) override {
    return Abi::handle(result_of<Native>(irecv_, bytes.data(), count(bytes), abi_.byte,
                                         source.value_or(Abi::kAnySource), tag, Abi::native(communicator)));
  }

  Handle broadcast(Handle communicator, Bytes bytes, int root) override {
    return Abi::handle(
        result_of<Native>(ibcast_, bytes.data(), count(bytes), abi_.byte, root, Abi::native(communicator)));
  }

  bool test(Handle request) override {
    Native native = Abi::native(request);
    int has_ended = 0;
    Status status{};
    test_(&native, &has_ended, &status);
    return has_ended != 0;
  }

  void cancel(Handle request) override {
    Native native = Abi::native(request);
    cancel_(&native);
    request_free_(&native);
  }

 private:
  static int count(Bytes bytes) { return static_cast<int>(bytes.size()); }

  /// For a function whose last parameter takes its result.
  template <class Result>
  static Result result_of(const auto& function, auto... arguments) {
    Result result{};
    function(arguments..., &result);
    return result;
  }

  void* loaded_;
  Abi abi_;
  Function<int*> initialized_{loaded_, "MPI_Initialized"};
  Function<int*> query_thread_{loaded_, "MPI_Query_thread"};
  Function<int*, char***, int, int*> init_thread_{loaded_, "MPI_Init_thread"};
  Function<int*> finalized_{loaded_, "MPI_Finalized"};
  Function<> finalize_{loaded_, "MPI_Finalize"};
  Function<Native, Native*> comm_dup_{loaded_, "MPI_Comm_dup"};
  Function<Native, Native> comm_set_errhandler_{loaded_, "MPI_Comm_set_errhandler"};
  Function<Native, int*> comm_rank_{loaded_, "MPI_Comm_rank"};
  Function<Native, int*> comm_size_{loaded_, "MPI_Comm_size"};
  Function<Native, Native*> comm_group_{loaded_, "MPI_Comm_group"};
  Function<Native, int, const int*, Native*> group_incl_{loaded_, "MPI_Group_incl"};
  Function<Native*> group_free_{loaded_, "MPI_Group_free"};
  Function<Native, Native, int, Native*> comm_create_group_{loaded_, "MPI_Comm_create_group"};
  Function<Native*> comm_free_{loaded_, "MPI_Comm_free"};
  Function<const void*, int, Native, int, int, Native, Native*> isend_{loaded_, "MPI_Isend"};
  Function<void*, int, Native, int, int, Native, Native*> irecv_{loaded_, "MPI_Irecv"};
  Function<void*, int, Native, int, Native, Native*> ibcast_{loaded_, "MPI_Ibcast"};
  Function<Native*, int*, Status*> test_{loaded_, "MPI_Test"};
  Function<Native*> cancel_{loaded_, "MPI_Cancel"};
  Function<Native*> request_free_{loaded_, "MPI_Request_free"};
};

}  // namespace

std::unique_ptr<Library> Library::over(void* loaded) {
  if (OpenMpi(loaded).world != nullptr) return std::make_unique<Binding<OpenMpi>>(loaded);
  return std::make_unique<Binding<Mpich>>(loaded);
}

}  // namespace rushlight::distributed::mpi
