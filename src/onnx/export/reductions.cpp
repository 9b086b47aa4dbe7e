// Operators that combine or order the elements along dimensions.
#include "onnx/export/rules.h"

namespace rushlight::onnx::exporting {
namespace {

/// No dimensions stand for all.
Dims reduced_dims(const Call& call) {
  const Dims dims = call.has("dim") ? call.dims("dim") : Dims();
  return dims.empty() ? dims_between(0, call.input().dim()) : dims;
}

bool keeps_dims(const Call& call) { return call.has("keepdim") && call.fixed<bool>("keepdim"); }

Wire reduced(const char* type, Wire x, const Call& call) {
  return reduce(type, x, reduced_dims(call), keeps_dims(call));
}

Wire in_result_dtype(const Call& call) { return working(cast(call.input(), call.dtype())); }

Wire count_of(const Call& call, DType dtype) {
  Wire count = call.builder().number(1);
  for (const int64_t dim : reduced_dims(call)) count = size_of(call.input(), dim) * count;
  return cast(count, dtype);
}

/// How many elements are true, or are false.
Wire count_truths(const Call& call, bool wanted) {
  const Wire truths = cast(call.input(), DType::Bool);
  const Wire counted = cast(wanted ? truths : node("Not", {truths}), DType::Int64);
  const bool reduces_nothing = call.has("dim") && call.fixed<Ints>("dim").empty() && call.has("keepdim");
  return reduces_nothing ? counted : reduced("ReduceSum", counted, call);
}

bool seeks_maximum(const Call& call) { return call.op().name().ends_with("max"); }

Wire position_of_extreme(const Call& call) {
  const char* type = seeks_maximum(call) ? "ArgMax" : "ArgMin";
  const Wire x = working(call.input());
  if (call.has("dim") && x.dim() > 0)
    return node(DType::Int64, type, {x}, {{"axis", call.dim()}, {"keepdims", keeps_dims(call)}});
  const Wire position = node(DType::Int64, type, {flattened(x)}, {{"axis", 0}, {"keepdims", 0}});
  return keeps_dims(call) ? unsqueeze(position, dims_between(0, x.dim())) : position;
}

Wires extremes(const Call& call) {
  Wires results{reduced(seeks_maximum(call) ? "ReduceMax" : "ReduceMin", working(call.input()), call)};
  if (call.results().size() > 1) results.push_back(position_of_extreme(call));
  return results;
}

Wires moments(const Call& call) {
  const Wire x = widened(call.input());
  const Dims dims = reduced_dims(call);
  const Wire mean = reduce("ReduceMean", x, dims, true);
  const Wire gaps = x - mean;
  const Wire freedom = count_of(call, x.dtype()) - call.operand("correction", x.dtype());
  const Wire variance = reduced("ReduceSum", gaps * gaps, call) / maximum(freedom, x.like(0));
  return {call.fixed<bool>("takes_root") ? node("Sqrt", {variance}) : variance,
          keeps_dims(call) ? mean : squeeze(mean, dims)};
}

Wires leading(const Call& call, Wire count, bool largest) {
  const Wire x = working(call.input());
  if (x.dim() == 0) return {x, call.builder().number(0)};
  require(count.integer() != 0, "of no elements");
  return call.builder().emit("TopK", {x, call.builder().vector({count})}, {{"axis", call.dim()}, {"largest", largest}},
                             {x.dtype(), DType::Int64});
}

Wires kth_value(const Call& call) {
  Wires results = leading(call, call["k"], false);
  if (call.input().dim() == 0) return results;
  const Wire last = keeps_dims(call) ? call.builder().integers({-1}) : call.builder().number(-1);
  for (Wire& result : results) result = gather(result, call.dim(), last);
  return results;
}

Wire bisect(const Call& call) {
  require(call.input().dim() == 1, "in more than one sequence");
  const Wire sorted = working(call.input());
  const Wire values = unsqueeze(working(call["values"]), {-1});
  const Wire is_before = call.fixed<bool>("right") ? at_most(sorted, values) : less(sorted, values);
  const Wire counted = node("Or", {is_before, node("Not", {equal(values, values)})});
  return reduce("ReduceSum", cast(counted, DType::Int64), {call["values"].dim()}, false);
}

const Rules rules{
    {"sum", [](const Call& call) { return reduced("ReduceSum", in_result_dtype(call), call); }},
    {"mean", [](const Call& call) { return reduced("ReduceMean", in_result_dtype(call), call); }},
    {"prod", [](const Call& call) { return reduced("ReduceProd", in_result_dtype(call), call); }},
    {"_sum_of_numbers",
     [](const Call& call) {
       const Wire x = in_result_dtype(call);
       return reduced("ReduceSum", choose(equal(x, x), x, x.like(0)), call);
     }},
    {"count_nonzero", [](const Call& call) { return count_truths(call, true); }},
    {"any", [](const Call& call) { return cast(count_truths(call, true), DType::Bool); }},
    {"all", [](const Call& call) { return equal(count_truths(call, false), call.builder().number(0)); }},
    {"amax, amin, max, min", extremes},
    {"argmax, argmin", position_of_extreme},
    {"_moments", moments},
    {"_euclidean_norm",
     [](const Call& call) {
       const Wire x = widened(call.input());
       return x.dim() == 0 ? node("Abs", {x}) : reduced("ReduceL2", x, call);
     }},
    {"_softmax, _log_softmax",
     [](const Call& call) {
       return softmax(call.op().name() == "_softmax" ? "Softmax" : "LogSoftmax", working(call.input()),
                      call.input().dim(), call.dim());
     }},
    {"_running_sum",
     [](const Call& call) {
       const Wire x = widened(cast(call.input(), call.dtype()));
       if (x.dim() == 0) return x;
       return node("CumSum", {x, call.builder().number(call.dim())}, {{"reverse", call.fixed<bool>("from_end")}});
     }},
    {"topk", [](const Call& call) { return leading(call, call["k"], call.fixed<bool>("largest")); }},
    {"sort",
     [](const Call& call) {
       const Wire length = call.input().dim() > 0 ? size_of(call.input(), call.dim()) : Wire();
       return leading(call, length, call.fixed<bool>("descending"));
     }},
    {"kthvalue", kth_value},
    {"_bisect", bisect},
};

}  // namespace
}  // namespace rushlight::onnx::exporting
