"""The names of the kernels that torch, cuBLAS and cuDNN launch."""

import re

_LIBRARY_KERNEL = re.compile(
    # A kernel of the candidate's own may take an `at::PackedTensorAccessor`, so `at::` alone says nothing.
    r"\b(at::(native|cuda)::|at_cuda_detail::|pytorch_flash::|fmha_cutlass|cudnn|cublas|cutlass::Kernel2?<cutlass_"
    r"|cutlass3x_sm\d+_|nvjet_|sm\d+_xmma|magma_"
    r"|(volta|turing|ampere)_|internal::|implicit_convolve|gemv2[NT]_kernel|gemmk1_kernel|softmax_warp_forward<"
    r"|[sdh]gemm_largek_lds64<|gemmSN_[NT]{2}_kernel<|elemWiseRNNcell<|convolve_common_engine_"
    r"|convolveNd_\w+_engine<)|_cudnn::"
    r"|^(conv2d_c1_k1_n[chw]{3}|reduction_prod_kernel|\[(copy|memset)\])$"
    r"|^mem(cpy|set)(8|16|32|64|128)(_post)?$",  # the driver runs some of a graph's copies as kernels
    re.IGNORECASE,
)


def is_library_kernel(name: str) -> bool:
    return bool(_LIBRARY_KERNEL.search(name))


_LIBRARIES = {
    "Inductor": r"^triton_(poi|red|per|spl|for|unk|tem)_",
    "nvFuser": r"nvfuser_",
    "cuDNN": r"cudnn|xmma_(fprop|dgrad|wgrad)",
    "flash": r"flash(?!infer)",
    "memory-efficient attention": r"fmha_cutlass",
    "cuBLAS": r"nvjet_|cublas|xmma_gemm|cutlass::Kernel2?<cutlass_|(volta|turing|ampere)_\w*gemm|gemv2[NT]_kernel",
    "NCCL": r"^nccl",
    "eager's kernels": r"at::native::",
}


def library_of(kernel: str) -> str | None:
    return next((name for name, pattern in _LIBRARIES.items() if re.search(pattern, kernel)), None)


def function_name(kernel: str) -> str:
    """Return a kernel's name without its type, namespaces and arguments, which each tool spells in its own way."""
    # ncu shortens `ns::<unnamed>` to `unnamed>`, so a bracket that follows a name opens its template's arguments.
    bare = re.sub(r"(?<!\w)<?unnamed>|\(anonymous namespace\)", "", kernel)
    return re.split(r"::| ", re.split(r"[<(]", bare)[0].strip())[-1]
