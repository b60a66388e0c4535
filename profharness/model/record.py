"""The base of every stored or exchanged record."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, WithJsonSchema, model_validator

Unbounded = Annotated[
    float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["Infinity", "-Infinity", "NaN"]}]})
]
"""A number that may not be finite."""


class Record(BaseModel):
    # Infinities are written as strings: an infinite error is evidence, and must survive a round trip.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")


FROM_DISK = {"from disk": True}
"""The context in which a stored run is validated."""


class Stored(Record):
    """Evidence. Its defaults serve the code that makes it. On disk, a missing field could hide a fault, and is damage.

    Only a field whose default is None may be absent, since None is never written.
    """

    @model_validator(mode="before")
    @classmethod
    def _is_whole(cls, fields: Any, info: ValidationInfo) -> Any:
        if info.context == FROM_DISK and isinstance(fields, dict):
            absent = [name for name, field in cls.model_fields.items() if field.default is not None]
            if absent := [name for name in absent if name not in fields]:
                raise ValueError(f"{absent[0]} is missing")
        return fields


def build_validators(kind: type[Record] = Record) -> None:
    """Build the validators of all imported records now. Each is otherwise built when it is first used."""
    for record in kind.__subclasses__():
        record.model_rebuild()
        build_validators(record)


def first_problem(error: ValidationError) -> str:
    """One line on what a record was refused for."""
    problem = error.errors()[0]
    location = ".".join(map(str, problem["loc"]))
    message = problem["msg"].removeprefix("Value error, ")
    return f"{location}: {message}" if location else message
