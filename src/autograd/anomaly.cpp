#include "autograd/anomaly.h"

#include "core/host.h"
#include "dispatch/modes.h"
#include "ops/logic.h"
#include "ops/sum.h"

namespace rushlight::autograd {
namespace {

constinit FindOrigin locate_in_host = nullptr;
constinit bool checks_nan = true;
constinit thread_local const Node* running_node = nullptr;

/// A node that a backward pass made has a call of `backward` as its place, which says little without its parent's.
class DerivedOrigin final : public Origin {
 public:
  DerivedOrigin(Ref<Origin> own, const Node& parent)
      : own_(std::move(own)), parent_(parent.origin), parent_name_(parent.name()) {}

  std::string describe() const override {
    return text(own_->describe(), "That call was computing ", parent_name_, ", whose forward call was:\n",
                parent_->describe());
  }

 private:
  Ref<Origin> own_;
  Ref<Origin> parent_;
  std::string parent_name_;
};

Ref<Origin> locate_with_parent() {
  Ref<Origin> own = locate_in_host();
  if (running_node == nullptr || !running_node->origin) return own;
  return make_ref<DerivedOrigin>(std::move(own), *running_node);
}

void check_no_nan(const Node& node, TensorList grads) {
  const GradMode no_grad(false);
  for (int64_t i = 0; i < grads.size(); ++i) {
    if (!grads[i].defined() || grads[i].device().type == DeviceType::Meta) continue;
    if (ops::any(ops::isnan(grads[i])).item().to<bool>()) {
      fail("Function '", node.name(), "' returned nan values in its ", i, "th output.");
    }
  }
}

std::string report(const Node& node) {
  const std::string start = text("Error detected in ", node.name(), ". ");
  if (!node.origin) return start + "To see where it came from, run the forward pass under anomaly detection too.";
  return start + "Traceback of forward call that caused the error:\n" + node.origin->describe();
}

}  // namespace

void set_anomaly_detection(FindOrigin locate, bool check_nan) {
  locate_in_host = locate;
  find_origin = locate != nullptr ? locate_with_parent : nullptr;
  checks_nan = check_nan;
}

bool anomaly_checks_nan() { return checks_nan; }

Tensors run_watched(const Node& node, FunctionRef<Tensors()> step) {
  const Node* outer = std::exchange(running_node, &node);
  try {
    Tensors grads = step();
    if (checks_nan) check_no_nan(node, grads);
    running_node = outer;
    return grads;
  } catch (const std::exception&) {
    running_node = outer;
    warn(report(node).c_str());
    throw;
  }
}

}  // namespace rushlight::autograd
