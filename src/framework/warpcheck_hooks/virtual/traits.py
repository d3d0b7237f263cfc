"""What an operator's schema does not tell. Operators go by their names without the overload."""

# Like those that make views, these launch no kernel: they allocate, copy through the runtime, or choose a backend.
KEPT = {
    *("empty", "empty_strided", "_efficientzerotensor", "resize_", "_resize_output_", "set_", "is_set_to"),
    *("record_stream", "is_pinned", "_pin_memory", "_local_scalar_dense"),
    *("_fused_sdp_choice", "_use_cudnn_ctc_loss", "_use_miopen_ctc_loss"),
}

# These have one kernel for all devices, which goes straight to the device's code.
GENERIC = ("aten::convolution", "aten::_convolution", "aten::convolution_backward")

# These too have one, but it calls an `out` form, which is served slowly. Computed whole, they are quick.
WHOLE = ("aten::_safe_softmax", "aten::abs")

# The sparse operators, and their forms in place, that have device code. The others work through dense ones.
SPARSE = {
    *("add", "mul", "addmm", "addmv", "baddbmm", "bmm", "mm", "hspmm", "sspaddmm", "sparse_sampled_addmm", "_coalesce"),
    *("index_select", "sparse_mask", "_sparse_mask_projection", "_sparse_sparse_matmul", "triangular_solve"),
    *("_sparse_softmax", "_sparse_softmax_backward_data", "_sparse_log_softmax", "_sparse_log_softmax_backward_data"),
    *("_sparse_sum_backward", "_sparse_csr_sum", "_sparse_csr_prod", "_spsolve"),
}

# Likewise for nested tensors in the strided layout, and for quantized ones.
NESTED = {
    *("add", "mul", "bmm", "matmul", "_softmax", "native_layer_norm", "native_layer_norm_backward", "to_padded_tensor"),
    *("_softmax_backward_data", "_nested_tensor_softmax_with_shape", "_transform_bias_rescale_qkv"),
    *("_native_multi_head_attention", "_transformer_encoder_layer_fwd"),
}

QUANTIZED = {"dequantize", "int_repr", "relu", "gelu", "index_select", "masked_fill", "_index_put_impl", "flip", "fill"}

# These do not compute with what was in the tensor that they change.
OVERWRITING = {
    *("copy_", "fill_", "zero_", "_foreach_zero_", "_foreach_copy_", "normal_", "uniform_", "random_", "bernoulli_"),
    *("exponential_", "cauchy_", "geometric_", "log_normal_"),
}

# These write their running statistics, unless `training` is false, though their schemas do not say so.
UPDATING = {"native_batch_norm", "batch_norm_update_stats"}

# These make the host wait only for a mask among their indices.
INDEXING = {"index", "_index_put_impl_"}

# Parts of the names of those whose results are not plain dense tensors, or that may resize what they change.
NOT_DENSE_OR_RESIZING = "sparse", "quantize", "nested", "jagged", "mkldnn", "resize", "addbmm_", "obs_fq"

# The parameters that a card takes from the host, beside tensors with no dimensions.
FROM_HOST = {"indices", "scalars", "p", "input_lengths", "target_lengths", "state_steps", "lr"}
