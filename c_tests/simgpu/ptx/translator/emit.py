"""Writes a kernel as a C function that runs one thread, with its description for the driver."""

from __future__ import annotations

from instructions import ACCESSES, COMPUTATIONS, Access, Computation
from operands import Operands, bits_of, c_name, storage, value_of
from syntax import TYPE_BITS, Instruction, InvalidPtx, Kernel

# The first two are those of CUDA. Local memory has to fit on a thread's stack.
MOST_BYTES = {"param": 4096, "shared": 48 << 10, "local": 64 << 10}
JUMPS = ("bra", "bra.uni")
ENDS = ("ret", "exit")


class Body:
    """The C statements of a kernel, and what the driver must know about them."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.sites: list[str] = []
        self.has_barriers = False
        self.statements = [self._guarded(instruction) for instruction in kernel.instructions]
        self.statements.append("return executed;")
        for start, end in basic_blocks(kernel):
            self.statements[start] = f"executed += {end - start}; {self.statements[start]}"
        for index in set(kernel.labels.values()):
            label = f"at_{index}: __attribute__((unused));"
            self.statements[index] = f"{label} {self.statements[index]}"

    def _guarded(self, instruction: Instruction) -> str:
        operands = Operands(self._kernel, instruction)
        statement = self._statement(instruction.opcode, instruction.line, operands)
        if instruction.guard is None:
            return statement
        guard = operands.register(instruction.guard, "pred")
        return f"if ({'!' * instruction.guard_is_negated}{guard}) {{ {statement} }}"

    def _statement(self, opcode: str, line: int, operands: Operands) -> str:
        if opcode in COMPUTATIONS:
            return compute(COMPUTATIONS[opcode], line, operands)
        if opcode in ACCESSES:
            return self._access(ACCESSES[opcode], line, operands)
        if opcode in JUMPS:
            return f"goto {operands.label(*operands.exactly(1))};"
        if opcode in ENDS:
            operands.exactly(0)
            return "return executed;"
        if opcode == "bar.sync" and operands.exactly(1) == [0]:
            self.has_barriers = True
            return f"machine.barrier({line});"
        raise operands.invalid("the simulator has no such instruction")

    def _access(self, access: Access, line: int, operands: Operands) -> str:
        of, held_as = access.type, storage(access.type)
        if access.kind == "LOAD":
            results, address = operands.exactly(2)
            moves = [
                f"{operands.register(result, of)} = ({held_as if of[0] == 'f' else of})at[{index}];"
                for index, result in enumerate(operands.elements(results, access.elements))
            ]
            stored = "0"
        elif access.kind == "STORE":
            address, sources = operands.exactly(2)
            values = [
                bits_of(operands.source(source, of), of)
                for source in operands.elements(sources, access.elements)
            ]
            moves = [f"at[{index}] = {value};" for index, value in enumerate(values)]
            stored = values[0]
        else:
            result, address, source = operands.exactly(3)
            moves = [
                f"{of} old = {value_of('*at', of)};",
                f"*at = {access.expression.format(operands.source(source, of))};",
                f"{operands.register(result, of)} = old;",
            ]
            stored = "0"
        size = access.elements * TYPE_BITS[of] // 8
        pointer = self._pointer(access, line, operands.address(address, access.space, size), stored)
        return f"{{ {held_as} *at = {pointer}; {' '.join(moves)} }}"

    def _pointer(self, access: Access, line: int, address: str, stored: str) -> str:
        if access.space == "param":
            return f"(void *)(machine.params + {address})"
        size = access.elements * TYPE_BITS[access.type] // 8
        site = len(self.sites)
        kind = "VECTOR_STORE" if access.kind == "STORE" and access.elements > 1 else access.kind
        self.sites.append(f"{{{line}, {size}, PTX_{access.space.upper()}, PTX_{kind}}},")
        if access.space == "local":
            return f"in_local({site}, {size}, {address}, local)"
        return f"in_{access.space}({site}, {size}, {address}, {stored})"


def basic_blocks(kernel: Kernel) -> list[tuple[int, int]]:
    """The ranges of instructions that a thread enters only at the start and leaves at the end."""
    edges = {0, len(kernel.instructions), *kernel.labels.values()}
    for index, instruction in enumerate(kernel.instructions):
        if instruction.opcode in JUMPS + ENDS:
            edges.add(index + 1)
    ordered = sorted(edges)
    return [(ordered[index], end) for index, end in enumerate(ordered[1:])]


def compute(computation: Computation, line: int, operands: Operands) -> str:
    result, *sources = operands.exactly(1 + len(computation.sources))
    values = [operands.source(*pair) for pair in zip(sources, computation.sources)]
    value = bits_of(computation.expression.format(*values, line=line), computation.result)
    return f"{operands.register(result, computation.result)} = {value};"


def c_source(kernel: Kernel) -> str:
    for space, most in MOST_BYTES.items():
        if kernel.space_bytes[space] > most:
            raise InvalidPtx(kernel.line, f"{kernel.name} has over {most} bytes of {space} memory")
    body = Body(kernel)
    params = [
        f"{{{variable.offset}, {variable.size}}},"
        for variable in kernel.variables.values()
        if variable.space == "param"
    ]
    registers = [
        f"__attribute__((unused)) {storage(of)} {c_name(name)} = ({storage(of)})GARBAGE;"
        for name, of in kernel.registers.items()
    ]
    newline = "\n"
    return f"""\
enum {{ SITES = {len(body.sites)}, LOCAL_BYTES = {kernel.space_bytes["local"]} }};
#include "access.h"

static uint64_t run(__attribute__((unused)) const uint32_t thread[3])
{{
uint64_t executed = 0;
DECLARE_LOCAL_MEMORY(local);
{newline.join(registers)}
{newline.join(body.statements)}
}}

static const struct ptx_param params[] = {{{" ".join(params)} {{0}}}};
static const struct ptx_site sites[] = {{
{newline.join(body.sites)}
{{0}}}};

const struct ptx_kernel simgpu_kernel = {{
    .name = "{kernel.name}",
    .most_threads = {kernel.most_threads},
    .shared_bytes = {kernel.space_bytes["shared"]},
    .has_barriers = {int(body.has_barriers)},
    .param_bytes = {kernel.space_bytes["param"]},
    .param_count = {len(params)},
    .params = params,
    .site_count = SITES,
    .sites = sites,
    .windows = windows,
    .machine = &machine,
    .run = run,
}};
"""
