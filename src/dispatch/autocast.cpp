#include "dispatch/autocast.h"

#include <algorithm>
#include <unordered_map>

#include "dispatch/history.h"
#include "dispatch/modes.h"

namespace rushlight::autocast {
namespace {

bool is_on_gpu(Args args) {
  return std::ranges::any_of(
      args, [](const Value& value) { return value.is_tensor() && value.tensor().device().type == DeviceType::CUDA; });
}

class Caster final : public Interceptor {
 public:
  Tensors intercept(const Op& op, Args args, CallForm form, FunctionRef<Tensors(Args)> proceed) override {
    if (modes.is_inside_operator) return proceed(args);
    // A composite chooses the precision of its own steps.
    const InsideOperator inside(true);
    const bool widens_for_gpu = op.has(CastsFloat32OnGpu) && is_on_gpu(args);
    if (form != CallForm::Plain || !(widens_for_gpu || op.has(CastsLow | CastsFloat32 | CastsWidest)))
      return proceed(args);
    const bool is_wide = widens_for_gpu || op.has(CastsFloat32) || (op.has(CastsWidest) && needs_float32(args));
    Values changed(args);
    std::vector<Tensors> converted(args.size());
    for (int64_t i = 0; i < args.size(); ++i) {
      if (args[i].tensors().empty()) continue;
      for (const Tensor& tensor : args[i].tensors()) converted[i].push_back(convert(tensor, is_wide));
      changed[i] = args[i].is_tensor() ? Value(converted[i][0]) : Value(converted[i]);
    }
    return proceed(changed);
  }

  struct Setting {
    bool is_enabled;
    DType low;
  };
  struct Conversion {
    Tensor weight;  ///< held, so that its address cannot be reused
    const Storage* storage;
    uint32_t version;
    Tensor result;
  };

  std::array<Setting, kDeviceTypeCount> settings{
      {{false, DType::BFloat16}, {false, DType::Float16}, {false, DType::BFloat16}}};
  bool is_caching = true;
  std::unordered_map<const TensorImpl*, Conversion> cache;

 private:
  const Setting& setting_for(const Tensor& tensor) const { return settings[static_cast<size_t>(tensor.device().type)]; }

  bool is_eligible(const Tensor& tensor) const {
    return tensor.defined() && setting_for(tensor).is_enabled && is_floating(tensor.dtype()) &&
           tensor.dtype() != DType::Float64;
  }

  bool needs_float32(Args args) const {
    return std::ranges::any_of(args, [&](const Value& value) {
      return std::ranges::any_of(value.tensors(),
                                 [&](const Tensor& x) { return is_eligible(x) && x.dtype() != setting_for(x).low; });
    });
  }

  Tensor convert(const Tensor& tensor, bool is_wide) {
    static const Op& to_copy = find_op("_to_copy");
    if (!is_eligible(tensor)) return tensor;
    const DType dtype = is_wide ? DType::Float32 : setting_for(tensor).low;
    if (tensor.dtype() == dtype) return tensor;
    if (!is_caching || !tensor.requires_grad() || tensor.impl()->base || !is_leaf(tensor))
      return to_copy(tensor, dtype);
    Conversion& known = cache[tensor.impl()];
    const bool is_current = known.result.defined() && known.storage == &tensor.storage() &&
                            known.version == tensor.version() && known.result.dtype() == dtype &&
                            known.result.requires_grad() == modes.grad_enabled;
    if (!is_current) known = {tensor, &tensor.storage(), tensor.version(), to_copy(tensor, dtype)};
    return known.result;
  }
};

thread_local Caster caster;

}  // namespace

bool is_enabled(DeviceType device) { return caster.settings[static_cast<size_t>(device)].is_enabled; }

void set_enabled(DeviceType device, bool enabled) {
  caster.settings[static_cast<size_t>(device)].is_enabled = enabled;
  caster.set_active(std::ranges::any_of(caster.settings, &Caster::Setting::is_enabled));
}

DType low_dtype(DeviceType device) { return caster.settings[static_cast<size_t>(device)].low; }

void set_low_dtype(DeviceType device, DType dtype) {
  check<ErrorKind::Value>(is_floating(dtype), "autocast needs a floating-point dtype, but got ", dtype);
  caster.settings[static_cast<size_t>(device)].low = dtype;
}

bool is_caching() { return caster.is_caching; }

void set_caching(bool caching) { caster.is_caching = caching; }

void clear_cache() {
  // Freeing a tensor can run the host's code, which may come back here.
  const auto old = std::exchange(caster.cache, {});
}

}  // namespace rushlight::autocast
