"""What the page shows of a run of `score`, in the terminal's words."""

from collections.abc import Sequence
from typing import Any

from profharness.model.judged.page_data import Point
from profharness.model.judged.result import Result
from profharness.reports import score_wording

_SPEEDUP = ("speed-up", "speed-up by", "its 95% interval")


class Candidates:
    def __init__(self, runs: Sequence[Result], titled: Sequence[tuple[Point, str]]) -> None:
        """`titled` has the measurements that the page holds in full, each with its title there."""
        self._runs = runs
        self._scores = {(index, one.problem, one.name): one for index, run in enumerate(runs) for one in run.scores}
        valid_first = sorted(titled, key=lambda pair: pair[0].case.verdict != "valid")
        self._titles = {_key(point): title for point, title in valid_first}  # so a link opens a size that failed

    def table(self, index: int) -> dict[str, Any] | None:
        """Return a run's table of candidates. A run has none if later ones have scored all of them again."""
        run = self._runs[index]
        rows = [
            {
                "label": label,
                "title": self._titles.get((index, score.problem, score.name)),
                "verdict": score.verdict,
                "cells": score_wording.cells(score),
                "explanations": score_wording.explanations(score),
            }
            for label, score in score_wording.answers(run)
        ]
        if not any(row["title"] for row in rows):
            return None
        return {"headers": score_wording.HEADERS, "candidates": rows, "summary": list(score_wording.summary(run))}

    def with_verdict(self, case: dict[str, Any], point: Point) -> dict[str, Any]:
        """Give a case its candidate's verdict, since one that is wrong at any size has no speed-up at the others."""
        score = self._scores.get(_key(point))
        if score is None or score.verdict == "valid":
            return case
        lead = ["This size passes, but another does not."] * (point.case.verdict == "valid")
        return case | {
            "verdict": score.verdict,
            "why": " ".join([*lead, score.message]),
            "explanations": lead + score_wording.explanations(score),
            # The message has the remedy for a candidate. A finding's own is meant for the author of a workload.
            "findings": [finding | {"remedy": None} for finding in case["findings"]],
            "speedup": None,
            "figures": [(name, text) for name, text in case["figures"] if name not in _SPEEDUP],
        }


def _key(point: Point) -> tuple[int, str, str]:
    return point.run, point.case.workload, point.case.executor
