#include "cpu/onednn/onednn.h"

#ifndef RUSHLIGHT_ONEDNN

std::optional<std::string> rushlight::cpu::onednn::version() { return std::nullopt; }

#else

#include "core/allocator.h"
#include "cpu/backend.h"
#include "cpu/onednn/plans.h"

namespace rushlight::cpu::onednn {
namespace {

template <class T>
constexpr Type kTypeOf = std::is_same_v<T, float> ? Type::f32 : Type::bf16;

/// A convolution primitive, with the reordering between our layout of the weight and the one that it asks for.
class ConvPlan {
 public:
  ConvPlan(Type type, ConvPass pass, const ConvShape& shape, bool has_bias) : pass_(pass) {
    const auto floats = [&](const dnnl::memory::dims& sizes, Tag tag) { return Descriptor(sizes, type, tag); };
    const ConvAxis& y = shape.height;
    const ConvAxis& x = shape.width;
    // Asked for by name: with `any`, float32 training may get older kernels and blocked activations.
    input_ = floats({shape.batch, shape.in_channels, y.input, x.input}, Tag::nhwc);
    output_ = floats({shape.batch, shape.out_channels, y.output, x.output}, Tag::nhwc);
    if (has_bias) bias_ = floats({shape.out_channels}, Tag::x);
    dnnl::memory::dims sizes{shape.group_outputs(), shape.group_inputs(), y.kernel, x.kernel};
    if (shape.groups > 1) sizes.insert(sizes.begin(), shape.groups);
    weight_ = floats(sizes, shape.groups > 1 ? Tag::gohwi : Tag::ohwi);

    const dnnl::primitive_desc description = describe(shape, floats(sizes, Tag::any));
    if (!is_usable(description)) return;
    // oneDNN 3.13 takes this older kernel for some grouped layers. Under an emulator its outputs and input gradients
    // were wrong, and no real processor has shown which of the two is at fault.
    const std::string_view kernel = description.impl_info_str();
    if (pass != ConvPass::WeightGradient && kernel == "jit_bf16:avx512_core_bf16") return;
    primitive_ = dnnl::primitive(description);
    scratch_ = description.scratchpad_desc();
    packed_ = pass == ConvPass::WeightGradient ? description.diff_weights_desc() : description.weights_desc();
    if (packed_ == weight_) return;
    const bool unpacks = pass == ConvPass::WeightGradient;
    reorder_ = dnnl::reorder(
        dnnl::reorder::primitive_desc(engine(), unpacks ? packed_ : weight_, engine(), unpacks ? weight_ : packed_));
    const std::vector<uint8_t> blob = packed_.get_blob();
    format_ = {static_cast<int64_t>(packed_.get_size() / sizeof(float)),
               std::hash<std::string>()({blob.begin(), blob.end()})};
  }

  bool exists() const { return static_cast<bool>(primitive_); }

  PackedFormat format() const { return format_; }

  void pack(void* to, const void* from) const {
    dnnl::memory weight = wrap(weight_, from);
    dnnl::memory packed = wrap(packed_, to);
    dnnl::stream stream(engine());
    reorder_.execute(stream, weight, packed);
    stream.wait();
  }

  template <class T>
  void run(const ConvProblem<T>& problem) const {
    const bool reorders = reorder_ && problem.packed == nullptr;
    const Allocation scratch(static_cast<int64_t>(scratch_.get_size()));
    const Allocation repacked = reorders ? Allocation(static_cast<int64_t>(packed_.get_size())) : Allocation();
    dnnl::memory weight = wrap(weight_, pass_ == ConvPass::WeightGradient ? problem.result : problem.second);
    dnnl::memory packed = reorder_ ? wrap(packed_, reorders ? repacked.data<T>() : problem.packed) : weight;
    std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_SCRATCHPAD, wrap(scratch_, scratch.data())}};
    if (pass_ == ConvPass::Output) {
      arguments.insert({{DNNL_ARG_SRC, wrap(input_, problem.first)},
                        {DNNL_ARG_WEIGHTS, packed},
                        {DNNL_ARG_DST, wrap(output_, problem.result)}});
      if (problem.bias != nullptr) arguments.emplace(DNNL_ARG_BIAS, wrap(bias_, problem.bias));
    } else if (pass_ == ConvPass::InputGradient) {
      arguments.insert({{DNNL_ARG_DIFF_DST, wrap(output_, problem.first)},
                        {DNNL_ARG_WEIGHTS, packed},
                        {DNNL_ARG_DIFF_SRC, wrap(input_, problem.result)}});
    } else {
      arguments.insert({{DNNL_ARG_DIFF_DST, wrap(output_, problem.first)},
                        {DNNL_ARG_SRC, wrap(input_, problem.second)},
                        {DNNL_ARG_DIFF_WEIGHTS, packed}});
    }
    dnnl::stream stream(engine());
    if (reorders && pass_ != ConvPass::WeightGradient) reorder_.execute(stream, weight, packed);
    primitive_.execute(stream, arguments);
    if (reorders && pass_ == ConvPass::WeightGradient) reorder_.execute(stream, packed, weight);
    stream.wait();
  }

 private:
  /// Empty if the library has no kernel.
  dnnl::primitive_desc describe(const ConvShape& shape, const Descriptor& weight) const {
    const dnnl::memory::dims stride{shape.height.stride, shape.width.stride};
    const dnnl::memory::dims gaps{shape.height.dilation - 1, shape.width.dilation - 1};
    const dnnl::memory::dims padding{shape.height.padding, shape.width.padding};
    constexpr auto kDirect = dnnl::algorithm::convolution_direct;
    const dnnl::primitive_attr attributes = with_our_scratch();
    dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training, kDirect, input_,
                                                      weight, bias_, output_, stride, gaps, padding, padding,
                                                      attributes, true);
    if (pass_ == ConvPass::Output || !forward) return forward;
    if (pass_ == ConvPass::InputGradient) {
      return dnnl::convolution_backward_data::primitive_desc(engine(), kDirect, input_, weight, output_, stride, gaps,
                                                             padding, padding, forward, attributes, true);
    }
    return dnnl::convolution_backward_weights::primitive_desc(engine(), kDirect, input_, weight, output_, stride, gaps,
                                                              padding, padding, forward, attributes, true);
  }

  ConvPass pass_;
  Descriptor input_;
  Descriptor output_;
  Descriptor bias_;
  Descriptor weight_;
  Descriptor packed_;
  Descriptor scratch_;
  dnnl::primitive primitive_;
  dnnl::reorder reorder_;
  PackedFormat format_;
};

/// The sizes of a matrix, and then its strides.
using MatrixShape = std::array<int64_t, 4>;

/// Nothing unless the matrix lies as separate rows, or as separate columns, within reach of 32-bit byte offsets.
template <class T>
std::optional<MatrixShape> shape_of(const Matrix<T>& matrix, int64_t rows, int64_t columns) {
  const bool is_by_rows = matrix.column_stride == 1 && matrix.row_stride >= columns;
  const bool is_by_columns = matrix.row_stride == 1 && matrix.column_stride >= rows;
  const int64_t span = std::max(rows * matrix.row_stride, columns * matrix.column_stride);
  if ((!is_by_rows && !is_by_columns) || span > INT32_MAX / int64_t{sizeof(float)}) return std::nullopt;
  return MatrixShape{rows, columns, matrix.row_stride, matrix.column_stride};
}

/// A product primitive that reads both factors where they lie.
class ProductPlan {
 public:
  ProductPlan(Type type, const MatrixShape& a, const MatrixShape& b, const MatrixShape& c, bool has_bias) {
    const auto describe = [&](const MatrixShape& x) { return Descriptor({x[0], x[1]}, type, {x[2], x[3]}); };
    a_ = describe(a);
    b_ = describe(b);
    c_ = describe(c);
    if (has_bias) bias_ = describe({1, c[1], c[1], 1});
    const dnnl::matmul::primitive_desc description(engine(), a_, b_, bias_, c_, with_our_scratch(), true);
    if (!is_usable(description)) return;
    primitive_ = dnnl::primitive(description);
    scratch_ = description.scratchpad_desc();
  }

  bool exists() const { return static_cast<bool>(primitive_); }

  template <class T>
  void run(const Product<T>& product) const {
    const Allocation scratch(static_cast<int64_t>(scratch_.get_size()));
    std::unordered_map<int, dnnl::memory> arguments{{DNNL_ARG_SCRATCHPAD, wrap(scratch_, scratch.data())},
                                                    {DNNL_ARG_SRC, wrap(a_, product.a.data)},
                                                    {DNNL_ARG_WEIGHTS, wrap(b_, product.b.data)},
                                                    {DNNL_ARG_DST, wrap(c_, product.c)}};
    if (product.bias != nullptr) arguments.emplace(DNNL_ARG_BIAS, wrap(bias_, product.bias));
    dnnl::stream stream(engine());
    primitive_.execute(stream, arguments);
    stream.wait();
  }

 private:
  Descriptor a_;
  Descriptor b_;
  Descriptor c_;
  Descriptor bias_;
  Descriptor scratch_;
  dnnl::primitive primitive_;
};

/// The library's older routine for float32. A plan is a fifth faster on shallow products, but it takes longer to make
/// and to enter, and its error grows faster with the depth.
bool suits_sgemm(const Product<float>& product) {
  constexpr int64_t kShallow = 256;
  constexpr double kWorkForAPlan = 1 << 22;
  return product.k > kShallow || work_of(product.m, product.n, product.k) < kWorkForAPlan;
}

bool try_sgemm(const Product<float>& product) {
  const auto is_by_rows = [](const Matrix<float>& x) { return x.column_stride == 1; };
  const auto form = [&](const Matrix<float>& x) { return is_by_rows(x) ? 'N' : 'T'; };
  const auto leading = [&](const Matrix<float>& x) { return is_by_rows(x) ? x.row_stride : x.column_stride; };
  for (int64_t row = 0; row < product.m && product.bias != nullptr; ++row)
    std::copy_n(product.bias, product.n, product.c + row * product.c_stride);
  const OurThreads threads;
  return dnnl_sgemm(form(product.a), form(product.b), product.m, product.n, product.k, 1, product.a.data,
                    leading(product.a), product.b.data, leading(product.b), product.bias != nullptr ? 1 : 0, product.c,
                    product.c_stride) == dnnl_success;
}

bool is_safe(const ConvShape& shape) {
  // Windows wholly in the padding, steps beyond the image and arrays beyond 32-bit indices are rare enough to keep to
  // our own code.
  const auto is_ordinary = [](const ConvAxis& axis) {
    return axis.padding <= (axis.kernel - 1) * axis.dilation && axis.dilation <= axis.input &&
           axis.stride <= axis.input;
  };
  const int64_t elements = std::max(shape.batch * shape.height.input * shape.width.input * shape.in_channels,
                                    shape.output_pixels() * shape.out_channels);
  if (!is_ordinary(shape.height) || !is_ordinary(shape.width) || elements > INT32_MAX) return false;
  // oneDNN 3.13 writes past its scratch memory on strided 1x1 layers whose channels do not fill a vector.
  constexpr int64_t kWidestVector = 16;
  const bool is_strided = shape.height.stride > 1 || shape.width.stride > 1;
  const bool fills_vectors = shape.group_inputs() % kWidestVector == 0 && shape.group_outputs() % kWidestVector == 0;
  return shape.taps() > 1 || !is_strided || fills_vectors;
}

/// AVX512_BF16, which every processor with AMX has too.
bool multiplies_bfloat16() { return has_instructions(dnnl::cpu_isa::avx512_core_bf16); }

}  // namespace

std::optional<std::string> version() {
  const dnnl_version_t* number = dnnl_version();
  return text(number->major, ".", number->minor, ".", number->patch);
}

template <class T>
bool is_preferred() {
  static const bool suits = instruction_set() == "AVX512" && (std::is_same_v<T, float> || multiplies_bfloat16());
  return suits;
}

template <class T>
bool try_multiply(const Product<T>& product) {
  if (std::min({product.m, product.n, product.k}) < 2 || product.accumulates) return false;
  const auto a = shape_of(product.a, product.m, product.k);
  const auto b = shape_of(product.b, product.k, product.n);
  const auto c = shape_of<T>({product.c, product.c_stride}, product.m, product.n);
  if (!a || !b || !c) return false;
  if constexpr (std::is_same_v<T, float>) {
    if (suits_sgemm(product)) return try_sgemm(product);
  }
  return try_plan<ProductPlan>(product, kTypeOf<T>, *a, *b, *c, product.bias != nullptr);
}

template <class T>
bool try_convolve(const ConvProblem<T>& problem) {
  return is_safe(problem.shape) &&
         try_plan<ConvPlan>(problem, kTypeOf<T>, problem.pass, problem.shape, problem.bias != nullptr);
}

std::optional<PackedFormat> weight_format(const ConvShape& shape) {
  if (!is_safe(shape)) return std::nullopt;
  const OurThreads threads;
  const auto& plan = plan_for<ConvPlan>(Type::f32, ConvPass::Output, shape, false);
  return plan.exists() ? std::optional(plan.format()) : std::nullopt;
}

void pack_weight(float* to, const ConvShape& shape, const float* weight) {
  const OurThreads threads;
  plan_for<ConvPlan>(Type::f32, ConvPass::Output, shape, false).pack(to, weight);
}

template bool is_preferred<float>();
template bool is_preferred<BFloat16>();
template bool try_multiply(const Product<float>&);
template bool try_multiply(const Product<BFloat16>&);
template bool try_convolve(const ConvProblem<float>&);
template bool try_convolve(const ConvProblem<BFloat16>&);

}  // namespace rushlight::cpu::onednn

#endif
