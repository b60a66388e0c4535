import pytest

from profharness.checks.rules.scoring import _LIBRARY_KERNEL


@pytest.mark.parametrize(
    ("name", "is_library"),
    [
        ("void sgemm_largek_lds64<true, false, 5, 5, 4, 4, 4, 34>(float*)", True),
        ("memcpy32_post", True),
        ("memset32", True),
        ("memcpy_tiles", False),
        ("sgemm_tiled(float*, at::GenericPackedTensorAccessor<float, 2>)", False),
    ],
)
def test_a_librarys_kernel_is_known_by_its_name(name, is_library):
    assert bool(_LIBRARY_KERNEL.search(name)) == is_library
