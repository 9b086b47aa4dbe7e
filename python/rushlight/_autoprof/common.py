"""The operators that are held to the higher bar: those that common training scripts, torchvision and timm use."""

COMMON = frozenset(
    """
    T __add__ __and__ __getitem__ __iadd__ __imul__ __invert__ __lt__ __matmul__ __mul__ __rsub__ __rtruediv__
    __setitem__ abs abs_ adaptive_avg_pool2d adaptive_max_pool2d add add_ addcmul affine_grid all amax amin aminmax any
    arange argmax argsort as_strided as_tensor atan atan2 avg_pool1d avg_pool2d batch_norm bernoulli_ bfloat16
    binary_cross_entropy binary_cross_entropy_with_logits bincount bitwise_left_shift_ bitwise_not bitwise_right_shift
    bitwise_xor bmm bool bucketize cat ceil ceil_ celu chunk clamp clamp_ clone constant_ contiguous conv1d conv2d
    conv3d conv_transpose2d copy_ cos cpu cross_entropy cumsum cumsum_ data detach detach_ diff dim div div_ double
    dropout dropout2d einsum element_size elu embedding empty empty_like eq erfinv_ exp expand expand_as eye fill_
    flatten flip float floor floor_ fmod fmod_ fold from_numpy frombuffer full full_like gather ge_ gelu grid_sample
    group_norm gru hardsigmoid hardswish histc index_add_ index_select instance_norm int interpolate is_contiguous
    is_floating_point isclose isfinite isnan item kaiming_normal_ kaiming_uniform_ layer_norm leaky_relu linear linspace
    local_response_norm log log2 log_softmax logical_and_ logical_not logical_not_ long lstm lstm_cell masked_fill
    masked_fill_ matmul max max_pool2d max_pool3d maximum mean median meshgrid min mish mm movedim mse_loss mul mul_
    multi_head_attention_forward multinomial narrow ne neg neg_ new_empty new_full new_ones new_zeros nll_loss nonzero
    norm normal_ normalize numel numpy one_hot ones ones_ ones_like orthogonal_ pad permute pixel_shuffle pow pow_ prelu
    prod rand randint randn randn_like randperm real relu relu6 remainder_ repeat repeat_interleave requires_grad_
    reshape reshape_as rms_norm rnn_tanh roll rot90 round round_ rsqrt scaled_dot_product_attention scatter scatter_add_
    selu shape sigmoid sigmoid_ sign silu sin size smooth_l1_loss softmax softplus sort split sqrt sqrt_ square squeeze
    stack stride sub sub_ sum swapaxes t tanh tanh_ tensor tensor_split tile to tolist topk transpose tril triu_ trunc_
    trunc_normal_ type type_as unbind unfold uniform_ unique unsqueeze unsqueeze_ var var_mean view view_as where
    xavier_normal_ xavier_uniform_ zero_ zeros zeros_ zeros_like
    """.split()
)


def is_common(operator: str) -> bool:
    namespace, _, name = operator.rpartition(".")
    return name in COMMON and namespace in ("", "Tensor", "nn.functional", "nn.init")
