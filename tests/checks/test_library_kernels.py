import pytest

from profharness.model.library_kernels import is_library_kernel


@pytest.mark.parametrize(
    ("name", "is_library"),
    [
        ("void sgemm_largek_lds64<true, false, 5, 5, 4, 4, 4, 34>(float*)", True),
        ("void convolveNd_dgrad_float_engine<float, 3, 512, 6, 5, 3, 3, 3, false>(int, float const*)", True),
        ("memcpy32_post", True),
        ("memset32", True),
        ("memcpy_tiles", False),
        ("sgemm_tiled(float*, at::GenericPackedTensorAccessor<float, 2>)", False),
    ],
)
def test_a_librarys_kernel_is_known_by_its_name(name, is_library):
    assert is_library_kernel(name) == is_library
