// What the pointwise loop and the reduction share: their axes, their parameters and the source of their kernels.
#pragma once

#include "cuda/device/walk.h"
#include "cuda/reduction.h"

namespace rushlight::cuda {

class Nest {
 public:
  enum class Role : uint8_t { Output, Input, Position, Result };
  struct Operand {
    Role role;
    DType dtype;
    int64_t origin;  ///< an address, or the first position
    Reach reach = Reach::Scattered;

    int64_t unit() const { return itemsize(dtype); }
    bool is_streamed() const { return role == Role::Output || role == Role::Input; }
  };
  struct Dimension {
    int64_t size;
    SmallVector<int64_t, 6> steps;  ///< for each operand
  };
  using Dimensions = SmallVector<Dimension, 4>;

  /// The dimensions are merged where all operands allow it, and put in the memory order of the first operands.
  Nest(DeviceFunction function, Ints shape, DimSet reduced_dims, List<Strided> outputs, List<Total> totals,
       List<Input> inputs);

  /// Whether the launch takes longer than the work. All such calls share one kernel, whatever their strides.
  bool is_small() const;
  /// The most lanes, of up to 16 bytes together, that vectors along `dimension` should have. 1 if none would pay.
  int64_t widest_vector(const Dimension& dimension) const;
  /// Chooses each operand's `Reach` for such vectors.
  void use_vectors(const Dimension& dimension, int64_t width);
  /// How many vectors each thread should have in flight.
  int64_t depth_for(int64_t width) const;

  /// "int32_t" if that can count every element and offset, and otherwise "int64_t".
  const char* index_type() const;
  /// `kernel` is a template of `header`, and gets the generated body before its other arguments.
  DeviceKernel compile(const char* header, const char* kernel, std::initializer_list<TemplateArgument> arguments) const;
  /// `reduced` goes to the first axes of the walk, and `kept` to those from `first_kept` on.
  void launch(const DeviceKernel& kernel, DeviceKernel::Extent grid, DeviceKernel::Extent block, Walk walk,
              int64_t first_kept, int64_t vector_axis, int64_t width) const;

  /// The outputs, the inputs that vary, and then the totals' results.
  SmallVector<Operand, 6> operands;
  // Innermost first, and never empty.
  Dimensions kept;
  Dimensions reduced;
  /// Whether the innermost dimension of all is a reduced one.
  bool is_reduced_inside = false;

 private:
  bool is_inside(const Dimension& a, const Dimension& b) const;
  void arrange(Dimensions& dimensions) const;
  bool is_adjacent(int64_t operand, const Dimension& dimension, int64_t width) const;
  std::string write_body() const;

  DeviceFunction function_;
  List<Total> totals_;
  List<Input> inputs_;
  int64_t output_count_;
};

int64_t element_count(const Nest::Dimensions& dimensions);

/// Whether every loop indexes with 64 bits, as only tensors of gigabytes would otherwise make it. For tests.
bool forces_wide_indices();

}  // namespace rushlight::cuda
