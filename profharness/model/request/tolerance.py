"""How far a result may be from eager's, where the user says so."""

import math
from numbers import Real

from pydantic import Field

from profharness.model.errors import UsageError
from profharness.model.record import Record


class ResultTolerance(Record):
    """Each element must be within `atol + rtol * abs(eager)`. If only one is set, the other counts as zero."""

    atol: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    rtol: float | None = Field(default=None, ge=0, allow_inf_nan=False)

    @staticmethod
    def checked(atol: object, rtol: object) -> "ResultTolerance":
        """Return the tolerance that a user gave, or raise a `UsageError`."""
        for name, value in (("atol", atol), ("rtol", rtol)):
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 <= value < math.inf):  # type: ignore[operator]
                raise UsageError(f"{name} must be a finite number that is zero or more, not {value!r}")
        return ResultTolerance.model_validate({"atol": atol, "rtol": rtol})

    def __bool__(self) -> bool:
        return self.atol is not None or self.rtol is not None

    def over(self, other: "ResultTolerance") -> "ResultTolerance":
        """Return this tolerance, with what it leaves unset taken from `other`."""
        return other.model_copy(update=self.model_dump(exclude_none=True))
