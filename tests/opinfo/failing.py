"""The tests that are known to fail."""
# ruff: noqa: E501

FAILING = {
    *(
        f"{x}-scattered"
        for x in "addmm addmm.decomposed baddbmm masked_fill roll index_copy index_add scatter normal normal.number_mean bernoulli scatter_add".split()
    ),
    *(f"sum_to_size-{x}" for x in "float32 float64 bfloat16 float16 int64 int32 int16 int8 scattered".split()),
    "norm-scattered",
    "nn.functional.softplus-out",
    "clamp_max-bfloat16",
    "narrow-errors",
    "norm-Tensor.norm",
    "norm-float16",
    "linspace-errors",
    "pow-errors",
    "nn.functional.normalize-float16",
    "sum_to_size-bool",
    "norm-float64",
    "fmod-errors",
    "norm-bfloat16",
    "clamp_min-bfloat16",
    "nn.functional.logsigmoid-out",
    "linspace.tensor_overload-errors",
    "norm-float32",
    "remainder-errors",
    "scatter-out",
    "nn.functional.gelu-out",
    "sum_to_size-uint8",
}
