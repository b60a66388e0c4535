"""Which candidates answer which problem."""

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from profharness.model.errors import UsageError
from profharness.model.request.scoring import SAMPLE_NAME
from profharness.model.units import plural
from profharness.run.problems.reading import FoundProblem, read, read_problem

_LEVEL, _NUMBER = re.compile(r"level_?(\d+)"), re.compile(r"(\d+)_")
_DEFINITION = re.compile(rb'"definition"\s*:\s*"([^"]*)"')
_MARKS = {"KernelBench": b"ModelNew", "GPU MODE": b"custom_kernel", "SOL-ExecBench": b'"entry_point"'}
_EXPECTED = "a file with Model and get_inputs, or a folder with task.yml or definition.json"


@dataclass(frozen=True)
class Pairing:
    problems: list[FoundProblem]
    candidates: dict[Path, list[Path]]
    """By the problem's path."""
    in_folder: bool
    remarks: list[str]

    @property
    def files(self) -> list[str]:
        """Those of the answered problems, and of their candidates."""
        answered = [problem for problem in self.problems if self.candidates[problem.path]]
        return [str(file) for problem in answered for file in (*problem.files, *self.candidates[problem.path])]


def existing(path: str | os.PathLike[str]) -> Path:
    resolved = Path(path).expanduser().resolve()
    if not (resolved.is_file() or resolved.is_dir()):
        raise UsageError(f"there is no file or folder {os.fspath(path)}")
    return resolved


def _in_natural_order(path: Path) -> list[str | int]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", str(path)))]


def _walk(folder: Path) -> Iterator[Path]:
    """Yield all that is in a folder, without hidden files and Python's caches."""
    for path in sorted(folder.rglob("*"), key=_in_natural_order):
        if not any(part.startswith((".", "__")) for part in path.relative_to(folder).parts):
            yield path


def find_problems(given: str | os.PathLike[str]) -> tuple[list[FoundProblem], bool]:
    """Return the problems at a path, and whether it is a folder of them."""
    path = existing(given)
    if problem := read_problem(path):
        return [problem], False
    if path.is_file():
        raise UsageError(f"{os.fspath(given)} is not a problem of a known format: give {_EXPECTED}")
    found = (read_problem(inner) for inner in _walk(path) if not SAMPLE_NAME.match(inner.name))
    if not (problems := list({problem.path: problem for problem in found if problem}.values())):
        raise UsageError(f"{os.fspath(given)} holds no problem of a known format, such as {_EXPECTED}")
    return problems, True


def check_candidate(path: Path, problem: FoundProblem) -> None:
    if path.suffix != problem.candidate_suffix:
        raise UsageError(
            f"{path} is not a candidate of a known format: {problem.format} takes a {problem.candidate_suffix} file"
        )


def _may_answer(path: Path, problem: FoundProblem) -> bool:
    """Whether a file in a folder of candidates is one, and not a problem or a module that candidates import."""
    if path.suffix != problem.candidate_suffix or path in problem.files:
        return False
    has_usual_name = SAMPLE_NAME.fullmatch(path.name) or path.stem in (problem.name, "submission", "solution")
    return bool(has_usual_name) or _MARKS[problem.format] in (text := read(path)) or _is_broken(path, text)


def _is_broken(path: Path, text: bytes) -> bool:
    """Whether a file holds no code, as when a model refused or was cut short. It still counts against `fast_p`."""
    try:
        if path.suffix == ".json":
            return not json.loads(text)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(text).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return True
    return all(isinstance(one, ast.Expr) and isinstance(one.value, ast.Constant | ast.Name) for one in statements)


def _names_problem(path: Path, problem: FoundProblem) -> bool:
    """Whether a candidate has the problem's level and number in its name, or has its name or a folder of that name."""
    if (sample := SAMPLE_NAME.fullmatch(path.name)) and (number := _NUMBER.match(problem.name)):
        level = _LEVEL.fullmatch(problem.path.parent.name)
        return int(sample[2]) == int(number[1]) and (not level or int(sample[1]) == int(level[1]))
    if problem.definition and _definition_of(path) == problem.definition:
        return True
    return problem.name in (path.stem, path.parent.name)


def _definition_of(path: Path) -> str | None:
    named = _DEFINITION.search(read(path)) if path.suffix == ".json" else None
    return named[1].decode(errors="replace") if named else None


def _says_what_it_answers(path: Path, problem: FoundProblem) -> bool:
    is_numbered = SAMPLE_NAME.fullmatch(path.name) and _NUMBER.match(problem.name)
    return bool(is_numbered or (problem.definition and _definition_of(path)))


def pair(problem: str | os.PathLike[str], candidates: Sequence[str | os.PathLike[str]]) -> Pairing:
    """Find the problems and their candidates. A file that the user names is a candidate, whatever is in it."""
    problems, in_folder = find_problems(problem)
    if not candidates:
        raise UsageError("name a candidate's file, or a folder of candidates, after the problem")
    paths = list(map(existing, candidates))
    named = [path for path in paths if path.is_file()]
    found = [inner for path in paths if path.is_dir() for inner in _walk(path) if inner.is_file()]
    answers = {}
    for one in problems:
        own = [path for path in named if not in_folder or _names_problem(path, one)]
        for path in own:
            check_candidate(path, one)
        for path in found:
            is_for_any = not in_folder and not _says_what_it_answers(path, one)
            if (is_for_any or _names_problem(path, one)) and _may_answer(path, one):
                own.append(path)
        answers[one.path] = list(dict.fromkeys(own))
    used = {path for own in answers.values() for path in own}
    if not used:
        raise UsageError(
            f"no candidate in {', '.join(map(str, candidates))} answers {os.fspath(problem)}. Name one "
            "level_L_problem_ID_sample_S_kernel.py, or give it or its folder the problem's name"
        )
    left = [path for path in (*named, *found) if path not in used]
    return Pairing(problems, answers, in_folder, list(_remarks(left, problems, in_folder=in_folder)))


def _remarks(left: Sequence[Path], problems: Sequence[FoundProblem], *, in_folder: bool) -> Iterator[str]:
    """Say which files were passed over, since they do not count in `fast_p`."""
    first, own = problems[0], {file for problem in problems for file in problem.files}
    left = [path for path in left if path.suffix == first.candidate_suffix and path not in own]
    answers = {path for path in left if _may_answer(path, first)}
    reasons = {
        "a problem": [path for path in left if path in answers and in_folder],
        _MARKS[first.format].decode(): [path for path in left if path not in answers],
    }
    for lacking, paths in reasons.items():
        if paths:
            yield f"Not scored, for lack of {lacking}: {plural(len(paths), 'file')}, such as {paths[0].name}."
