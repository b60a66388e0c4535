"""What goes to nvcc, what goes to the host's compiler, and what is left to torch's own command."""

from pathlib import Path

import pytest

from profharness.tools.builds import headers
from profharness.tools.builds.declarations import Source, Unsplittable
from profharness.tools.builds.own_errors import is_own_error
from profharness.tools.builds.splitting import device_headers, split

MANY = (Path(__file__).parents[2] / "scripts" / "many_kernels.cu").read_text()
KERNEL = "__global__ void k(float* x) { x[0] = 1; }\n"


def words(text):
    return " ".join(text.split())


def test_each_part_has_its_own_declarations_on_their_own_lines():
    parts = split(Source(MANY))
    assert parts.on_device == {"factors", "offset", "twice", "shift", "scale", "add", "add_four"}
    assert "torch" not in parts.device
    assert not any(word in Source(parts.host).code for word in ("<<<", "__global__", "position", "cooperative"))
    assert "extern const float* offset;" in words(parts.host)
    assert parts.host.count("\n") == parts.device.count("\n") == MANY.count("\n")
    assert all("struct Sizes" in part for part in (parts.host, parts.device))


@pytest.mark.parametrize("kernel", ["k", "a::b<float, (1 > 0)>", "::k", "table[i]", "(*pointer)", "self->k"])
def test_a_launch_becomes_the_calls_that_nvcc_makes(kernel):
    host = split(Source(f"void f() {{ if (x) {kernel} <<<g(1, 2), n >> 1>>> (a, b); }}")).host
    assert f"if (x) (__cudaPushCallConfiguration(g(1, 2), n >> 1) ? (void)0 : {kernel} (a, b));" in words(host)


@pytest.mark.parametrize(
    "text",
    [
        "#ifdef __CUDACC__\n#define N 2\n#endif\n",
        "__managed__ int count;",
        "template <class T> struct Of {};\ntemplate <> struct Of<float> { static constexpr auto t = at::kFloat; };",
        KERNEL + "void f() { k(nullptr); }",
        KERNEL + "void f() { cudaMemcpyFromSymbol(&a, b, 4); }",
        "#define NAME k\n__global__ void NAME() {}",
        "void f() { thrust::sort(a, b); }",
        "void f() { {",
    ],
)
def test_what_could_change_its_meaning_is_not_split(text):
    with pytest.raises(Unsplittable):
        split(Source(text))


def test_the_host_cannot_read_a_constant_of_the_devices():
    assert "LIMIT =" not in (host := split(Source("__constant__ const int LIMIT = 5;\nint f() { return LIMIT; }")).host)
    assert "extern" not in host


def test_kernels_get_only_the_headers_that_they_name():
    assert "Half.h" not in device_headers(KERNEL)
    assert "c10/util/Half.h" in device_headers("k<c10::Half>")


@pytest.mark.parametrize(
    ("text", "may"),
    [
        ("#include <vector>\n#include <torch/extension.h>\nPYBIND11_MODULE(a, m) {}", True),
        ("#include <torch/types.h>\nPYBIND11_MODULE(a, m) {}", False),
        ("#undef __CUDA_NO_HALF_OPERATORS__\n#include <torch/types.h>", False),
        ("// #include <torch/types.h>", False),
    ],
)
def test_our_header_goes_only_where_torchs_own_would_be(text, may):
    assert headers.includes_torch_first(Source(text)) is may


@pytest.mark.parametrize(
    ("line", "error", "is_final"),
    [
        ("int a = 1", 'a.cu(2): error: expected a ";"', True),
        ("int a = 1", "a.cu:2:9: error: expected ',' or ';' before '}' token", True),
        ("C10_SOMETHING int a;", 'a.cu(2): error: expected a ";"', False),
        ("std::vector<int> a;", 'a.cu(2): error: namespace "std" has no member "vector"', False),
        ('m.def("f", f);', "a.cu:2:12: error: 'f' was not declared in this scope", True),
        ("usleep(1);", "a.cu:2:1: error: 'usleep' was not declared in this scope", False),
        ("y = factor;", 'a.cu(2): error: identifier "factor" is undefined', True),
        ("y = factor; } void f(int factor) {", 'a.cu(2): error: identifier "factor" is undefined', True),
        ("y = factor; } enum { factor }; void f() {", 'a.cu(2): error: identifier "factor" is undefined', False),
        ("factor(); } void factor() {", 'a.cu(2): error: identifier "factor" is undefined', False),
        ("y = factor; } DEFINE(factor) void f() {", 'a.cu(2): error: identifier "factor" is undefined', False),
        ("torch::Tuple a;", "a.cu:2:8: error: 'Tuple' is not a member of 'torch'", True),
        ("int a, a;", 'a.cu(2): error: "a" has already been declared in the current scope', True),
    ],
)
def test_only_an_error_that_no_header_could_mend_is_final(line, error, is_final):
    source = Source(f"void g() {{\n{line}\n}}")
    assert is_own_error(error, Path("a.cu"), source, lambda: "int usleep(int);") is is_final
