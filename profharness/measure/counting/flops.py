"""The FLOPs of one call of an aten operator, from its shapes.

A multiply-add is two FLOPs. Any other arithmetic is one for each element, even an exponential. Moving data is none.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from profharness.measure.counting.products import FACTORS, PRODUCTS, Arguments
from profharness.measure.internals import tensors_in
from profharness.measure.step.tensors import is_packed
from profharness.model.stored.counts import ALIGNMENT_BYTES, OperatorKind, Precision

_MOVES_DATA = frozenset(
    """
    _to_copy copy clone cat stack fill zero zeros zeros_like ones ones_like full full_like new_zeros new_ones new_full
    arange linspace eye scalar_tensor lift_fresh_copy _local_scalar_dense embedding index _unsafe_index index_select
    gather take index_put _index_put_impl index_copy index_fill scatter masked_fill masked_select masked_scatter
    nonzero repeat repeat_interleave roll flip tril triu constant_pad_nd reflection_pad1d reflection_pad2d
    replication_pad1d replication_pad2d slice_backward select_backward diagonal_backward slice_scatter select_scatter
    as_strided_scatter diag_embed pixel_shuffle pixel_unshuffle channel_shuffle im2col upsample_nearest1d
    upsample_nearest2d upsample_nearest3d _upsample_nearest_exact2d split_with_sizes_copy rand rand_like randn
    randn_like randint randint_like randperm bernoulli uniform normal random exponential sort topk nll_loss_backward
    nll_loss2d_backward _assert_async equal reflection_pad3d replication_pad3d multinomial isin bucketize searchsorted
    _unique2 unique_consecutive unique_dim median kthvalue nonzero_static tril_indices triu_indices put
    _upsample_nearest_exact1d _upsample_nearest_exact3d _cudnn_rnn_flatten_weight _cudnn_init_dropout_state
    _pack_padded_sequence _chunk_cat
    """.split()  # noqa: SIM905
)
# FLOPs for each element of the operator's largest tensor, by the textbook's formula. Softmax, for example, takes a
# maximum, a difference, an exponential, a sum and a quotient.
_PER_ELEMENT = {
    name: flops
    for flops, names in {
        1: """sum nansum mean prod amax amin max min argmax argmin any all cumsum cumprod avg_pool2d avg_pool3d
            avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d _adaptive_avg_pool2d_backward
            max_pool2d_with_indices max_pool3d_with_indices max_pool2d_with_indices_backward
            max_pool3d_with_indices_backward adaptive_max_pool2d upsample_nearest2d_backward col2im where floor_divide
            rsub hardtanh hardtanh_backward leaky_relu leaky_relu_backward _prelu_kernel histc bincount cummax cummin
            count_nonzero trace unfold_backward reflection_pad1d_backward reflection_pad2d_backward
            reflection_pad3d_backward replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward
            adaptive_max_pool2d_backward _adaptive_avg_pool3d _adaptive_avg_pool3d_backward upsample_nearest1d_backward
            upsample_nearest3d_backward softshrink_backward hardshrink_backward""",
        2: "linalg_vector_norm norm native_dropout native_dropout_backward aminmax _prelu_kernel_backward addr",
        3: """var std var_mean std_mean mse_loss mse_loss_backward smooth_l1_loss smooth_l1_loss_backward huber_loss
            glu hardsigmoid hardsigmoid_backward hardswish hardswish_backward elu elu_backward softplus
            softplus_backward log_sigmoid_forward log_sigmoid_backward mish mish_backward huber_loss_backward
            upsample_linear1d upsample_linear1d_backward _weight_norm_interface""",
        4: "logsumexp _softmax_backward_data _log_softmax_backward_data _fused_rms_norm _fused_sgd glu_backward",
        5: """_softmax _safe_softmax _log_softmax _masked_softmax binary_cross_entropy binary_cross_entropy_backward
            _thnn_fused_lstm_cell _thnn_fused_lstm_cell_backward_impl _thnn_fused_gru_cell
            _thnn_fused_gru_cell_backward""",
        7: """native_layer_norm native_group_norm native_batch_norm cudnn_batch_norm _native_batch_norm_legit
            _native_batch_norm_legit_no_training _batch_norm_with_update upsample_bilinear2d
            upsample_bilinear2d_backward _fused_rms_norm_backward binary_cross_entropy_with_logits _fused_adagrad
            _weight_norm_interface_backward""",
        12: """native_layer_norm_backward native_group_norm_backward native_batch_norm_backward
            cudnn_batch_norm_backward batch_norm_backward _fused_adam _fused_adamw""",
    }.items()
    for name in names.split()
}
# These do one addition for each element of the named argument, however large their other tensors are.
_PER_ELEMENT_OF = {
    "embedding_dense_backward": "grad_output",
    "index_add": "source",
    "scatter_add": "index",
    "scatter_reduce": "index",
    "nll_loss_forward": "target",
    "nll_loss2d_forward": "target",
}
_PRECISIONS: dict[torch.dtype, Precision] = {
    torch.float64: "fp64",
    torch.complex128: "fp64",
    torch.float16: "fp16",
    torch.bfloat16: "bf16",
    torch.int8: "int8",
    torch.uint8: "int8",
}


def kind_of(name: str) -> OperatorKind:
    return PRODUCTS[name].kind if name in PRODUCTS else "other"


def flops_of(name: str, arguments: Arguments, result: object, *, is_elementwise: bool) -> int | None:
    """Return the FLOPs of a call, or None if there is no formula. `name` is without an in-place form's underscore."""
    if name.removeprefix("_foreach_") in _MOVES_DATA:
        return 0
    tensors = tensors_in([list(arguments.values()), result])
    if any(tensor.layout != torch.strided or tensor.is_nested for tensor in tensors):
        return None
    if product := PRODUCTS.get(name):
        if not is_packed(arguments[product.operand].dtype):
            return int(product.flops(arguments, result))
        # An element holds two values. A grouped product's offsets count values, so its formula does not fit.
        return None if "grouped" in name else 2 * int(product.flops(arguments, result))
    if name in ("_embedding_bag", "_embedding_bag_forward_only", "_embedding_bag_backward"):
        return int(arguments["indices"].numel() * arguments.get("weight", arguments.get("grad")).shape[-1])
    if name in _PER_ELEMENT_OF:
        return int(arguments[_PER_ELEMENT_OF[name]].numel())
    if name.startswith(("_foreach_", "_fused_adam", "_fused_adagrad", "_fused_sgd")):
        return _PER_ELEMENT.get(name, 1) * sum(tensor.numel() for tensor in tensors_in(arguments["self"]))
    if name in _PER_ELEMENT or is_elementwise:
        return _PER_ELEMENT.get(name, 1) * max((tensor.numel() for tensor in tensors), default=0)
    return None


def precision_of_dtype(dtype: torch.dtype) -> Precision:
    if dtype.is_floating_point and dtype.itemsize == 1:
        return "fp4" if is_packed(dtype) else "fp8"
    return _PRECISIONS.get(dtype, "fp32")


def precision_of(name: str, arguments: Arguments) -> Precision:
    """Return the precision of a call's arithmetic. Outside tensor cores, torch computes narrow floats in float32."""
    kind = kind_of(name)
    if kind == "other":
        is_double = any(tensor.dtype == torch.float64 for tensor in tensors_in(list(arguments.values()))[:1])
        return "fp64" if is_double else "fp32"
    factor = arguments[PRODUCTS[name].operand]
    precision, setting = precision_of_dtype(factor.dtype), "rnn" if name.startswith("_cudnn_rnn") else kind
    return "tf32" if precision == "fp32" and factor.is_cuda and uses_tf32(setting) else precision


def uses_tf32(kind: str) -> bool:
    """Return whether torch's settings let float32 work run on tensor cores. `kind` is an operator's kind, or `rnn`."""
    if kind == "attention":  # the memory-efficient kernel always does
        return True
    backend: Any = torch.backends.cuda.matmul if kind == "matmul" else torch.backends.cudnn
    try:
        return bool(backend.allow_tf32)
    except RuntimeError:  # torch refuses the older name once the newer setting has been used
        return bool(getattr(backend, "rnn" if kind == "rnn" else "conv", backend).fp32_precision == "tf32")


def unaligned_rows(name: str, arguments: Arguments, outputs: Sequence[Tensor]) -> list[int]:
    """Return the lengths of a matmul's rows in memory that rule out the fastest kernels for tensor cores."""
    if name not in FACTORS:
        return []
    matrices = [*(arguments[factor] for factor in FACTORS[name]), *outputs[:1]]
    if any(matrix.ndim < 2 or 1 in matrix.shape[-2:] for matrix in matrices):
        return []
    rows = {(max(matrix.stride()[-2:]), matrix.itemsize) for matrix in matrices}
    return sorted({length for length, itemsize in rows if length * itemsize % ALIGNMENT_BYTES})
