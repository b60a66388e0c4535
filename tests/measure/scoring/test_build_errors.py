import pytest

from profharness.measure.scoring.build_errors import describe_build_error


@pytest.mark.parametrize("place", ["main.cpp:2:37", "cuda.cu(12)"])
def test_a_compilers_first_error_is_kept_without_its_command_lines(tmp_path, place):
    command = "[1/2] c++" + " -isystem /usr/include" * 200
    output = f"Error building extension 'e': {command}\n/cache/e/{place}: error: no oops\nninja: build stopped"
    assert describe_build_error(RuntimeError(output), tmp_path) == f"{place}: error: no oops"


def test_markdown_is_named_as_the_cause(tmp_path):
    (tmp_path / "a.py").write_text("Here it is:\n```python\npass\n```\n")
    assert describe_build_error(SyntaxError(), tmp_path / "a.py").startswith("a.py is Markdown")


def test_a_chain_of_includes_does_not_crowd_out_the_next_error(tmp_path):
    chain = "In file included from /torch/a.h:1,\n" + "                 from /torch/b.h:2,\n" * 20
    error = RuntimeError(f"Error building extension\nmain.cpp:1:2: error: one\n{chain}main.cpp:3:4: error: two")
    assert describe_build_error(error, tmp_path) == "main.cpp:1:2: error: one\nmain.cpp:3:4: error: two"
