"""Telling a fault in the source from one of the quick way's. torch's own command need not confirm the first kind."""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

from profharness.tools.builds.command import Command, run
from profharness.tools.builds.declarations import WORD, Source, Unsplittable

_FIRST_ERROR = re.compile(
    r"^(?P<file>.+?)(:(?P<gcc>\d+):\d+|\((?P<nvcc>\d+)\)): (fatal )?error: (?P<text>.*)", re.MULTILINE
)
_WITHIN_A_FUNCTION = re.compile(
    r"""expected (an? )?["'‘][;,)\]}]["'’]|redeclaration of |"\w+" has already been declared in the current scope"""  # noqa: RUF001
)
_UNDECLARED = re.compile(
    r"(?:identifier )?.([A-Za-z]\w*). (is undefined|was not declared|is not a member of|in namespace .* does not name)"
)
_DEPENDENCY_OPTIONS = re.compile(r" (-MM?D -MF|--generate-dependencies-with-compile --dependency-output) \S+")
_MACRO = re.compile(r"\b([A-Z][A-Z0-9]*_[A-Z0-9_]+|PRI\w+)\b")


def is_own_error(output: str, file: Path, source: Source, headers_text: Callable[[], str]) -> bool:
    """Return whether a compiler's first error is one that more of torch's headers could not have prevented."""
    error = _FIRST_ERROR.search(output)
    if not error:
        return False
    if re.match(r"redefinition of .*(PyInit_|pybind11_)", error["text"]):  # `functions=` beside a PYBIND11_MODULE
        return True
    if error["file"] != str(file):
        return False
    lines = source.text.splitlines(keepends=True)
    number = int(error["gcc"] or error["nvcc"])
    line, position = "".join(lines[number - 1 : number]), len("".join(lines[:number]))
    try:
        if undeclared := _UNDECLARED.match(error["text"]):
            name = undeclared[1]
            if line.startswith(f'm.def("{name}"'):
                return "using namespace" not in source.masked
            return _is_only_local(name, source) and not re.search(rf"\b{name}\b", headers_text())
        if not _WITHIN_A_FUNCTION.match(error["text"]) or set(_MACRO.findall(line)) - source.macros.keys():
            return False
        return any(one.body and one.body < position <= one.end + 1 for one in source.declarations)
    except Unsplittable:
        return False


def _is_only_local(name: str, source: Source) -> bool:
    """Return whether a name stands only in functions' bodies and parameters, so that no split can have hidden it."""
    if "##" in source.masked or "__CUDA_ARCH__" in source.masked:
        return False
    using = [one for one in source.declarations if name in WORD.findall(source.code[one.start : one.end])]
    return all(
        one.is_function and one.outline.count("()") == 1 and name not in WORD.findall(one.outline) for one in using
    )


def preprocessed_headers(command: Command, source: Source) -> str:
    """Return all that torch's own command would include, with the macros. That takes a second or two."""
    directives, output = (Path(f"{command.output}.headers{suffix}") for suffix in (command.source.suffix, ".ii"))
    directives.write_text("".join(f"{source.text[slice(*one.span())]}\n" for one in source.directives), "utf-8")
    words = ["-E" if word == "-c" else word for word in command.replacing(directives, output)]
    words = shlex.split(_DEPENDENCY_OPTIONS.sub("", shlex.join(words)))  # nvcc takes those only when it compiles
    run(*words, f"-I{command.source.parent}", *(["-Xcompiler"] if command.source.suffix == ".cu" else []), "-dD")
    text = output.read_text("utf-8", "replace")
    output.unlink()
    return text
