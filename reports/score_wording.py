"""The words and cells for a run of `score`, the same for every format."""

from collections.abc import Iterator

from profharness.model.judged.result import Result
from profharness.model.judged.score import Score
from profharness.model.request.scoring import SAMPLE_NAME
from profharness.model.text import first_of, tally
from profharness.reports import case_wording

HEADERS = ("candidate", "verdict", "format's rule", "speed-up", "95% interval", "relative error")


def cells(score: Score) -> list[str]:
    """Return a candidate's figures, for the columns after its verdict."""
    rule = {True: "passes", False: "fails", None: "-"}[score.passes_format_rule]
    speedup = case_wording.speedup(score), case_wording.speedup_interval(score)
    return [rule, *speedup, case_wording.error(score.relative_error)]


def _label(score: Score, *, has_several: bool) -> str:
    """Return a candidate's name, with its problem's in front if the run has several and the name does not tell."""
    names_problem = SAMPLE_NAME.fullmatch(score.name) or score.name == f"{score.problem}.py"
    return f"{score.problem}/{score.name}" if has_several and not names_problem else score.name


def answers(result: Result) -> list[tuple[str, Score]]:
    """Return each candidate with its label. The summary names the problems that have none, which may be hundreds."""
    has_several = len({score.problem for score in result.scores}) > 1
    return [(_label(score, has_several=has_several), score) for score in result.scores if score.verdict != "missing"]


def explanations(score: Score) -> list[str]:
    told = score.message, case_wording.counterexample(score.counterexample), case_wording.declared(score.declared)
    return [*filter(None, told), *(f"{name}: {evidence}" for name, evidence in score.notes.items())]


def summary(result: Result) -> Iterator[str]:
    """Yield a line for each further baseline, the unanswered problems, the count of verdicts, and `fast_p`."""
    for case in result.cases:
        if not case.candidate and not case.is_reference and case.verdict != "skipped":
            found = f"{case_wording.speedup(case)} beside eager" if case.speedup else case.verdict
            yield f"Baseline {case.id}: {found}. {case.short_reason}".rstrip()
    if unanswered := [score.problem for score in result.scores if score.verdict == "missing"]:
        yield f"No candidate answers {first_of(unanswered, 3)}."
    yield f"Candidates: {tally(score.verdict for score in result.scores)}"
    passed = [score for score in result.scores if score.passes_format_rule]
    yield f"The format's own rule alone passes {len(passed)}" + (
        f": {tally(score.verdict for score in passed)}" if passed else ""
    )
    yield ", ".join(f"fast_{p} {share:.0%}" for p, share in (result.fast_p or {}).items())
