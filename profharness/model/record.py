"""The base of every stored or exchanged record."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, ValidationError, WithJsonSchema

Unbounded = Annotated[
    float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["Infinity", "-Infinity", "NaN"]}]})
]
"""A number that may not be finite."""


class Record(BaseModel):
    # Infinities are written as strings: an infinite error is evidence, and must survive a round trip.
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="strings")


def build_validators(kind: type[Record] = Record) -> None:
    """Build the validators of all imported records now. Each is otherwise built when it is first used."""
    for record in kind.__subclasses__():
        record.model_rebuild()
        build_validators(record)


def first_problem(error: ValidationError) -> str:
    """One line on what a record was refused for."""
    problem = error.errors()[0]
    location = ".".join(map(str, problem["loc"]))
    return f"{location}: {problem['msg']}" if location else problem["msg"]
