"""Parses PTX text into kernels. What the instructions mean is left to instructions.py."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

NEWEST_VERSION = (8, 0)
TYPE_BITS = {"pred": 1, "f32": 32, "f64": 64} | {
    f"{kind}{bits}": bits for kind in "bus" for bits in (8, 16, 32, 64)
}

LEXEME = re.compile(r'(\s+|//[^\n]*|/\*.*?\*/)|"[^"\n]*"|[\w$%.]+|.', re.ASCII | re.DOTALL)
IDENTIFIER = re.compile(r"[A-Za-z][\w$]*|[_$%][\w$]+", re.ASCII)
DOTTED_NAME = re.compile(rf"({IDENTIFIER.pattern})(\.\w+)*", re.ASCII)
INTEGER = re.compile(r"(0|[1-9][0-9]*|0[xX][0-9a-fA-F]+)U?")
REAL = re.compile(r"0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")


class InvalidPtx(Exception):
    """The text is malformed, or uses something that the simulator does not have."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@dataclass
class Real:
    """A floating-point literal, which PTX spells as its bits."""

    type: str
    bits: int


@dataclass
class Address:
    base: str
    offset: int


@dataclass
class Instruction:
    """An operand that is a string is a name, and one that is a list is a vector of registers."""

    line: int
    guard: str | None
    guard_is_negated: bool
    opcode: str
    operands: list[str | int | Real | Address | list[str]]


@dataclass
class Variable:
    space: str
    offset: int
    size: int


@dataclass
class Kernel:
    name: str
    line: int
    most_threads: int = 1024
    registers: dict[str, str] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    space_bytes: dict[str, int] = field(
        default_factory=lambda: {"param": 0, "shared": 0, "local": 0}
    )
    # The index of the instruction that follows each label.
    labels: dict[str, int] = field(default_factory=dict)
    instructions: list[Instruction] = field(default_factory=list)


class Tokens:
    """The words and punctuation of a text, taken one at a time."""

    def __init__(self, text: str) -> None:
        self._tokens: list[tuple[str, int]] = []
        line = 1
        for match in LEXEME.finditer(text):
            if match[1]:
                line += match[1].count("\n")
            else:
                self._tokens.append((match[0], line))
        self._tokens.append(("", line))
        self._at = 0

    @property
    def line(self) -> int:
        return self._tokens[self._at][1]

    def peek(self) -> str:
        """The next token, which is empty at the end of the text."""
        return self._tokens[self._at][0]

    def unexpected(self, wanted: str) -> InvalidPtx:
        return InvalidPtx(self.line, f"expected {wanted}, not {self.peek() or 'the end'}")

    def take(self, pattern: re.Pattern[str], wanted: str) -> str:
        token = self.peek()
        if not pattern.fullmatch(token):
            raise self.unexpected(wanted)
        self._at += 1
        return token

    def skip(self, token: str) -> bool:
        found = self.peek() == token
        self._at += found
        return found

    def expect(self, token: str) -> None:
        if not self.skip(token):
            raise self.unexpected(token)

    def name(self) -> str:
        return self.take(IDENTIFIER, "a name")

    def count(self) -> int:
        value = int(self.take(INTEGER, "an integer").rstrip("U"), 0)
        if value >> 64:
            raise InvalidPtx(self.line, f"{value} does not fit in 64 bits")
        return value

    def integer(self) -> int:
        return -self.count() if self.skip("-") else self.count()

    def number(self) -> int | Real:
        if not REAL.fullmatch(self.peek()):
            return self.integer()
        digits = self.take(REAL, "a number")[2:]
        return Real(f"f{4 * len(digits)}", int(digits, 16))

    def type(self) -> str:
        for name in TYPE_BITS:
            if self.skip(f".{name}"):
                return name
        raise self.unexpected("a type")


def parse_module(text: str) -> list[Kernel]:
    tokens = Tokens(text)
    parse_header(tokens)
    kernels: dict[str, Kernel] = {}
    while tokens.peek():
        tokens.skip(".visible")
        if tokens.skip(".global"):
            skip_global(tokens)
            continue
        kernel = parse_kernel(tokens)
        if kernels.setdefault(kernel.name, kernel) is not kernel:
            raise InvalidPtx(kernel.line, f"{kernel.name} is defined twice")
    return list(kernels.values())


def parse_header(tokens: Tokens) -> None:
    tokens.expect(".version")
    version = tokens.take(re.compile(r"[0-9]+\.[0-9]"), "a version")
    if tuple(map(int, version.split("."))) > NEWEST_VERSION:
        raise InvalidPtx(tokens.line, f"version {version} is newer than that of CUDA 12.0")
    tokens.expect(".target")
    tokens.take(re.compile(r"sm_[0-9]+"), "a target")
    tokens.expect(".address_size")
    tokens.expect("64")


def parse_variable(tokens: Tokens) -> tuple[str, int, int]:
    """Gives the name, size and alignment in `.align 8 .b8 name[32]`."""
    alignment = tokens.count() if tokens.skip(".align") else None
    size = TYPE_BITS[tokens.type()] // 8
    alignment = size if alignment is None else alignment
    name = tokens.name()
    if tokens.skip("["):
        size *= tokens.count()
        tokens.expect("]")
    if size == 0 or alignment == 0 or alignment & (alignment - 1):
        raise InvalidPtx(tokens.line, f"{name} has an impossible size or alignment")
    return name, size, alignment


def skip_global(tokens: Tokens) -> None:
    """NVRTC emits a variable for each constexpr. No kernel can refer to one here."""
    parse_variable(tokens)
    if tokens.skip("="):
        is_list = tokens.skip("{")
        tokens.number()
        while is_list and not tokens.skip("}"):
            tokens.expect(",")
            tokens.number()
    tokens.expect(";")


def require_new(tokens: Tokens, kernel: Kernel, name: str) -> None:
    if name in kernel.registers or name in kernel.variables or name in kernel.labels:
        raise InvalidPtx(tokens.line, f"{name} is defined twice")


def declare_variable(tokens: Tokens, kernel: Kernel, space: str) -> None:
    name, size, alignment = parse_variable(tokens)
    require_new(tokens, kernel, name)
    offset = kernel.space_bytes[space] + -kernel.space_bytes[space] % alignment
    kernel.variables[name] = Variable(space, offset, size)
    kernel.space_bytes[space] = offset + size


def declare_registers(tokens: Tokens, kernel: Kernel) -> None:
    """Takes `.b32 name` or `.b32 name<count>`."""
    register_type = tokens.type()
    names = [tokens.name()]
    if tokens.skip("<"):
        names = [f"{names[0]}{index}" for index in range(tokens.count())]
        tokens.expect(">")
    for name in names:
        require_new(tokens, kernel, name)
        kernel.registers[name] = register_type


def parse_kernel(tokens: Tokens) -> Kernel:
    tokens.expect(".entry")
    kernel = Kernel(line=tokens.line, name=tokens.name())
    tokens.expect("(")
    while not tokens.skip(")"):
        if kernel.variables:
            tokens.expect(",")
        tokens.expect(".param")
        declare_variable(tokens, kernel, "param")
    if tokens.skip(".maxntid"):
        threads = tokens.count()
        for _ in "yz":
            threads *= tokens.count() if tokens.skip(",") else 1
        kernel.most_threads = min(threads, kernel.most_threads)
    if tokens.skip(".minnctapersm"):
        tokens.count()
    tokens.expect("{")
    while not tokens.skip("}"):
        parse_statement(tokens, kernel)
    return kernel


def parse_statement(tokens: Tokens, kernel: Kernel) -> None:
    if tokens.skip(".reg"):
        declare_registers(tokens, kernel)
    elif tokens.skip(".shared"):
        declare_variable(tokens, kernel, "shared")
    elif tokens.skip(".local"):
        declare_variable(tokens, kernel, "local")
    elif tokens.skip(".pragma"):
        tokens.expect('"nounroll"')
    else:
        line, guard, negated = tokens.line, None, False
        if tokens.skip("@"):
            negated = tokens.skip("!")
            guard = tokens.name()
        word = tokens.take(DOTTED_NAME, "an instruction")
        if guard is None and IDENTIFIER.fullmatch(word) and tokens.skip(":"):
            require_new(tokens, kernel, word)
            kernel.labels[word] = len(kernel.instructions)
            return
        instruction = Instruction(line, guard, negated, word, [])
        while tokens.peek() != ";":
            if instruction.operands:
                tokens.expect(",")
            instruction.operands.append(parse_operand(tokens))
        kernel.instructions.append(instruction)
    tokens.expect(";")


def parse_operand(tokens: Tokens) -> str | int | Real | Address | list[str]:
    if tokens.skip("["):
        address = Address(tokens.name(), tokens.integer() if tokens.skip("+") else 0)
        tokens.expect("]")
        return address
    if tokens.skip("{"):
        names = [tokens.name()]
        while not tokens.skip("}"):
            tokens.expect(",")
            names.append(tokens.name())
        return names
    if DOTTED_NAME.fullmatch(tokens.peek()):
        return tokens.take(DOTTED_NAME, "a name")
    return tokens.number()
