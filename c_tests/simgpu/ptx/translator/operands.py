"""Checks the operands of an instruction against PTX's rules for types, and spells them in C."""

from __future__ import annotations

import re

from syntax import TYPE_BITS, Address, Instruction, InvalidPtx, Kernel, Real

SPECIAL_REGISTERS = {
    f"%{name}.{axis}": f"{array}[{index}]"
    for name, array in [
        ("tid", "thread"),
        ("ntid", "machine.block_size"),
        ("ctaid", "machine.block"),
        ("nctaid", "machine.grid_size"),
    ]
    for index, axis in enumerate("xyz")
}


def c_name(name: str) -> str:
    """A C identifier that no other PTX name has."""
    return "ptx_" + re.sub(r"[_$%]", lambda match: f"_{ord(match[0]):x}", name)


def storage(of: str) -> str:
    """The C type that holds a value of this type: reals are kept as their bits."""
    return "pred" if of == "pred" else f"b{TYPE_BITS[of]}"


def value_of(bits: str, of: str) -> str:
    return f"as_{of}({bits})" if of[0] == "f" else f"({of}){bits}"


def bits_of(value: str, of: str) -> str:
    return f"bits_{of}({value})" if of[0] == "f" else f"({of})({value})"


class Operands:
    """The operands of one instruction of a kernel."""

    def __init__(self, kernel: Kernel, instruction: Instruction) -> None:
        self._kernel = kernel
        self._instruction = instruction
        self._family = instruction.opcode.split(".")[0]

    def invalid(self, cause: str) -> InvalidPtx:
        return InvalidPtx(self._instruction.line, f"{self._instruction.opcode}: {cause}")

    def exactly(self, count: int) -> list[object]:
        if len(self._instruction.operands) != count:
            raise self.invalid(f"it takes {count} operands")
        return list(self._instruction.operands)

    def register(self, operand: object, of: str) -> str:
        """A register that can hold this type. Loads, stores and conversions take wider ones."""
        if not isinstance(operand, str) or operand not in self._kernel.registers:
            raise self.invalid(f"{operand} is not a register")
        declared = self._kernel.registers[operand]
        kinds = {declared[0], of[0]}
        may_be_wider = self._family in ("ld", "st", "cvt") and not kinds & {"f", "p"}
        spare_bits = TYPE_BITS[declared] - TYPE_BITS[of]
        if kinds in ({"f", "u"}, {"f", "s"}) or spare_bits < 0 or spare_bits and not may_be_wider:
            raise self.invalid(f"{operand} is a .{declared}, which cannot stand for a .{of}")
        return c_name(operand)

    def source(self, operand: object, of: str) -> str:
        """The value of a register or a literal; mov also takes special registers and addresses."""
        if isinstance(operand, int) and of[0] != "f":
            return value_of(f"{operand % 2**64}ul", of)
        if isinstance(operand, Real) and operand.type == of:
            return value_of(f"{operand.bits}ul", of)
        if isinstance(operand, str) and self._family == "mov" and of[0] != "f":
            variable = self._kernel.variables.get(operand)
            if variable and variable.space != "param" and TYPE_BITS[of] >= 32:
                return value_of(str(variable.offset), of)
            if operand in SPECIAL_REGISTERS and TYPE_BITS[of] == 32:
                return value_of(SPECIAL_REGISTERS[operand], of)
        return value_of(self.register(operand, of), of)

    def elements(self, operand: object, count: int) -> list[object]:
        if count == 1:
            return [operand]
        if not isinstance(operand, list) or len(operand) != count:
            raise self.invalid(f"it takes a vector of {count} registers")
        return operand

    def address(self, operand: object, space: str, size: int) -> str:
        """Where `size` bytes lie in a space. A parameter is read only by name, and checked here."""
        if not isinstance(operand, Address):
            raise self.invalid(f"{operand} is not an address")
        variable = self._kernel.variables.get(operand.base)
        if variable and variable.space == space:
            offset = variable.offset + operand.offset
            inside = 0 <= operand.offset <= variable.size - size
            if space == "param" and (offset % size or not inside):
                raise self.invalid(f"it is misaligned or outside {operand.base}")
            return f"{offset % 2**64}ul"
        if space == "param" or self._kernel.registers.get(operand.base) not in ("b64", "u64"):
            raise self.invalid(f"{operand.base} is no address in {space} memory")
        return f"{c_name(operand.base)} + {operand.offset % 2**64}ul"

    def label(self, operand: object) -> str:
        if not isinstance(operand, str) or operand not in self._kernel.labels:
            raise self.invalid(f"{operand} is not a label")
        return f"at_{self._kernel.labels[operand]}"
