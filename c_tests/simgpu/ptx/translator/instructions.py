"""The instructions that the simulator has, each under its whole opcode.

An expression is C, with {0}, {1} and so on for the sources. It may use arithmetic.h.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from syntax import TYPE_BITS

UNSIGNED = ("u16", "u32", "u64")
SIGNED = ("s16", "s32", "s64")
INTEGERS = UNSIGNED + SIGNED
BITS = ("b16", "b32", "b64")
REALS = ("f32", "f64")


@dataclass
class Computation:
    """An instruction that sets one register from others."""

    result: str
    sources: list[str]
    expression: str


@dataclass
class Access:
    """A load, a store or an atomic. The expression gives an atomic's new value from the old."""

    kind: str
    space: str
    type: str
    elements: int = 1
    expression: str = ""


Entries = Iterator[tuple[str, Computation]]


def uniform(opcode: str, of: str, sources: int, expression: str) -> tuple[str, Computation]:
    """An instruction whose operands all have one type."""
    return f"{opcode}.{of}", Computation(of, [of] * sources, expression)


def integer_arithmetic() -> Entries:
    for of in INTEGERS:
        bits = TYPE_BITS[of]
        wide = f"{of[0]}{2 * bits}"
        product = f"({wide}){{0}} * {{1}}"
        yield uniform("add", of, 2, "{0} + {1}")
        yield uniform("sub", of, 2, "{0} - {1}")
        yield uniform("mul.lo", of, 2, "{0} * {1}")
        yield uniform("mad.lo", of, 3, "{0} * {1} + {2}")
        yield uniform("mul.hi", of, 2, f"{product} >> {bits}")
        yield uniform("min", of, 2, "{0} < {1} ? {0} : {1}")
        yield uniform("max", of, 2, "{0} > {1} ? {0} : {1}")
        if bits < 64:
            yield f"mul.wide.{of}", Computation(wide, [of, of], product)
    for of in UNSIGNED:
        yield uniform("div", of, 2, "{0} / DIVISOR({line}, {1})")
        yield uniform("rem", of, 2, "{0} % DIVISOR({line}, {1})")
    for of in SIGNED:
        yield uniform("neg", of, 1, "-{0}")
        yield uniform("abs", of, 1, "{0} < 0 ? -{0} : {0}")
    yield uniform("dp4a.u32", "u32", 3, "dot_product_of_bytes({0}, {1}) + {2}")


def real_arithmetic() -> Entries:
    """Without .rn, the driver may fuse a product with a sum, so those forms are left out."""
    for of in REALS:
        for name, operator in ("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/"):
            yield uniform(f"{name}.rn", of, 2, f"canonical_{of}({{0}} {operator} {{1}})")
        yield uniform("neg", of, 1, f"canonical_{of}(-{{0}})")
        yield uniform("abs", of, 1, f"canonical_{of}(__builtin_fabs({{0}}))")


def logic() -> Entries:
    for of in (*BITS, "pred"):
        for name, operator in ("and", "&"), ("or", "|"), ("xor", "^"):
            yield uniform(name, of, 2, f"{{0}} {operator} {{1}}")
        yield uniform("not", of, 1, "!{0}" if of == "pred" else "~{0}")
    # Unlike in C, a shift by the width or more moves every bit out.
    for of in BITS + INTEGERS:
        bits = TYPE_BITS[of]
        sign = "{0} < 0 ? -1 : 0" if of in SIGNED else "0"
        yield f"shr.{of}", Computation(of, [of, "u32"], f"{{1}} < {bits} ? {{0}} >> {{1}} : {sign}")
        if of in BITS:
            yield f"shl.{of}", Computation(of, [of, "u32"], f"{{1}} < {bits} ? {{0}} << {{1}} : 0")
    yield uniform("shf.l.wrap", "b32", 3, "joined({1}, {0}) << {2} % 32 >> 32")
    yield uniform("shf.r.wrap", "b32", 3, "joined({1}, {0}) >> {2} % 32")


def bit_fields() -> Entries:
    for bits in 32, 64:
        of = f"b{bits}"
        zeros = f"leading_zeros({{0}}) - {64 - bits}"
        yield f"clz.{of}", Computation("u32", [of], zeros)
        yield f"popc.{of}", Computation("u32", [of], "__builtin_popcountll({0})")
        yield f"bfind.shiftamt.u{bits}", Computation("u32", [of], f"{{0}} ? {zeros} : ~0u")
        yield f"bfind.u{bits}", Computation("u32", [of], "63 - leading_zeros({0})")
        yield uniform("brev", of, 1, f"reversed({{0}}) >> {64 - bits}")
        yield f"bfi.{of}", Computation(of, [of, of, "u32", "u32"], "inserted({0}, {1}, {2}, {3})")
    yield uniform("prmt", "b32", 3, "permuted(joined({1}, {0}), {2})")


def choices() -> Entries:
    ordered = {"lt": "<", "le": "<=", "gt": ">", "ge": ">="}
    for of in BITS + INTEGERS + REALS:
        operators = {"eq": "==", "ne": "!="} | ({} if of in BITS else ordered)
        for name, operator in operators.items():
            holds = f"{{0}} {operator} {{1}}"
            if of in REALS:
                is_nan = "__builtin_isunordered({0}, {1})"
                yield f"setp.{name}u.{of}", Computation("pred", [of, of], f"{is_nan} || {holds}")
                holds = f"!{is_nan} && {holds}"
            yield f"setp.{name}.{of}", Computation("pred", [of, of], holds)
        yield f"selp.{of}", Computation(of, [of, of, "pred"], "{2} ? {0} : {1}")
        yield uniform("mov", of, 1, "{0}")
    yield uniform("mov", "pred", 1, "{0}")


def conversions() -> Entries:
    integers = (*INTEGERS, "u8", "s8")
    for source in integers:
        for result in integers:
            yield f"cvt.{result}.{source}", Computation(result, [source], "{0}")
        for result in REALS:
            yield f"cvt.rn.{result}.{source}", Computation(result, [source], "{0}")
    for mode, function in ("rzi", "trunc"), ("rmi", "floor"), ("rpi", "ceil"), ("rni", "rint"):
        whole = f"__builtin_{function}({{0}})"
        for source in REALS:
            yield uniform(f"cvt.{mode}.{source}", source, 1, f"canonical_{source}({whole})")
            for result in "u32", "s32", "u64", "s64":
                bits = TYPE_BITS[result]
                for_nan = 0 if (source, bits) == ("f32", 32) else 1 << bits - 1
                value = f"clamped_{result[0]}({whole}, {bits}, {for_nan}u)"
                yield f"cvt.{mode}.{result}.{source}", Computation(result, [source], value)
    yield "cvt.f64.f32", Computation("f64", ["f32"], "canonical_f64({0})")
    yield "cvt.rn.f32.f64", Computation("f32", ["f64"], "canonical_f32({0})")
    # Only global memory has generic addresses here, and they are the same as its own.
    yield uniform("cvta.to.global", "u64", 1, "{0}")
    yield uniform("cvta.global", "u64", 1, "{0}")


def accesses() -> Iterator[tuple[str, Access]]:
    """An opcode that names no space takes a generic address."""
    spaces = {"": "global"} | {f".{name}": name for name in ("global", "shared", "local", "param")}
    atomics = [
        ("add", ("u32", "s32", "u64"), "old + {0}"),
        ("min", ("u32", "s32", "u64", "s64"), "old < {0} ? old : {0}"),
        ("max", ("u32", "s32", "u64", "s64"), "old > {0} ? old : {0}"),
        ("and", ("b32", "b64"), "old & {0}"),
        ("or", ("b32", "b64"), "old | {0}"),
        ("xor", ("b32", "b64"), "old ^ {0}"),
    ]
    for suffix, space in spaces.items():
        for of, bits in TYPE_BITS.items():
            for vector, elements in ("", 1), (".v2", 2), (".v4", 4):
                if of == "pred" or elements * bits > 128:
                    continue
                yield f"ld{suffix}{vector}.{of}", Access("LOAD", space, of, elements)
                if space != "param":
                    yield f"st{suffix}{vector}.{of}", Access("STORE", space, of, elements)
        for name, types, expression in atomics if space in ("global", "shared") else []:
            for of in types:
                yield f"atom{suffix}.{name}.{of}", Access("ATOMIC", space, of, 1, expression)


COMPUTATIONS = {
    opcode: computation
    for group in (integer_arithmetic, real_arithmetic, logic, bit_fields, choices, conversions)
    for opcode, computation in group()
}
ACCESSES = dict(accesses())
