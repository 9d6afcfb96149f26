"""Tells the variables that code reads from those that it only adds to, such as a log or a counter of calls."""

import dis
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType

PLAIN_TYPES = (int, float, list, set, dict, deque, Counter, defaultdict)
"""Adding to a value of these types cannot affect anything but that value."""

_VARIABLE_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ADDING_METHODS = ("append", "extend", "add")


@dataclass
class Uses:
    read_variables: set[str] = field(default_factory=set)
    read_attributes: set[str] = field(default_factory=set)
    """Includes every string constant of the code, since it may be passed to `getattr`."""
    added_attributes: set[str] = field(default_factory=set)

    def update(self, other: "Uses") -> None:
        self.read_variables |= other.read_variables
        self.read_attributes |= other.read_attributes
        self.added_attributes |= other.added_attributes

    def unread_attributes(self) -> set[str]:
        if "vars" in self.read_variables or "__dict__" in self.read_attributes:
            return set()
        return self.added_attributes - self.read_attributes


def uses_in(code: CodeType) -> Uses:
    uses = Uses()
    instructions = [each for each in instructions_of(code) if each.opname != "EXTENDED_ARG"]
    # In `x += 1`, the load and the store of `x` have the same place in the source.
    stores = {(each.argval, each.positions) for each in instructions if _is_store_with_place(each)}
    for index, instruction in enumerate(instructions):
        name = instruction.argval
        if instruction.opname in _VARIABLE_LOADS + _ATTRIBUTE_LOADS:
            only_adds = (name, instruction.positions) in stores or _adds_an_item(instructions[index + 1 : index + 4])
            if instruction.opname in _ATTRIBUTE_LOADS:
                attributes = uses.added_attributes if only_adds else uses.read_attributes
                attributes.add(name)
            elif not only_adds:
                uses.read_variables.add(name)
        elif instruction.opname == "LOAD_CONST":
            constants = name if isinstance(name, tuple) else [name]
            uses.read_attributes.update(each for each in constants if isinstance(each, str))
    return uses


def instructions_of(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of the functions and comprehensions within it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions_of(constant)


def _is_store_with_place(instruction: dis.Instruction) -> bool:
    place = instruction.positions
    return instruction.opname.startswith("STORE_") and place is not None and place.col_offset is not None


def _adds_an_item(following: list[dis.Instruction]) -> bool:
    """Whether the value just loaded is used as in `x.append(...)`, `x[key] = ...` or `x[key] += ...`."""
    names = [instruction.opname for instruction in following]
    if names[0] in _ATTRIBUTE_LOADS:
        return following[0].argval in _ADDING_METHODS
    has_simple_key = names[0] in ("LOAD_CONST", "LOAD_FAST")
    return has_simple_key and (names[1] == "STORE_SUBSCR" or names[1:] == ["COPY", "COPY"])
