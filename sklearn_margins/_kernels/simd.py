"""The operations that Numba cannot vectorise by itself, written as portable LLVM IR."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from .._runtime.compile import intrinsic
from .._runtime.numba_internals import array_data, llvm_function, local_variable, tuple_class

# Eight AVX2 registers: enough independent sums to hide the latency of a multiply-add.
# LLVM splits a vector of this size into the registers that the CPU has.
PANEL_BYTES = 256

_FUSE = ("contract",)
# Bits of the fraction, exponent bias, terms of the series, least argument, and ln 2 as a
# short head, whose multiples are exact, and a tail.
_EXP_FORMATS = {
    32: (23, 127, 7, -80.0, 0.693359375, -2.1219444005469057e-4),
    64: (52, 1023, 13, -700.0, 0.6931471803691238, 1.9082149292705877e-10),
}


@dataclass(frozen=True)
class Reals:
    """One number, or a vector of them, in LLVM IR. Arithmetic on it emits the instructions."""

    builder: Any
    value: Any

    def __add__(self, other: "Reals") -> "Reals":
        return Reals(self.builder, self.builder.fadd(self.value, other.value, flags=_FUSE))

    def __sub__(self, other: "Reals") -> "Reals":
        return Reals(self.builder, self.builder.fsub(self.value, other.value, flags=_FUSE))

    def __mul__(self, other: "Reals") -> "Reals":
        return Reals(self.builder, self.builder.fmul(self.value, other.value, flags=_FUSE))

    def __truediv__(self, other: "Reals") -> "Reals":
        return Reals(self.builder, self.builder.fdiv(self.value, other.value))

    def __abs__(self) -> "Reals":
        kind = self.value.type
        lanes = f"v{kind.count}" if isinstance(kind, ir.VectorType) else ""
        name, signature = f"llvm.fabs.{lanes}f{self._bits}", ir.FunctionType(kind, [kind])
        function = llvm_function(self.builder, name, signature)
        return Reals(self.builder, self.builder.call(function, [self.value]))

    def halved(self) -> "Reals":
        kind = self.value.type
        half = kind([0.5] * kind.count if isinstance(kind, ir.VectorType) else 0.5)
        return self * Reals(self.builder, half)

    def at_least_tiny(self) -> "Reals":
        """No smaller than the least normal number, so that it is safe to divide by."""
        kind, least = self.value.type, float(np.finfo(f"float{self._bits}").tiny)
        tiny = kind([least] * kind.count if isinstance(kind, ir.VectorType) else least)
        is_larger = self.builder.fcmp_ordered(">", self.value, tiny)
        return Reals(self.builder, self.builder.select(is_larger, self.value, tiny))

    @property
    def _bits(self) -> int:
        element = getattr(self.value.type, "element", self.value.type)
        return 32 if isinstance(element, ir.FloatType) else 64


@intrinsic
def exp_of_negative(typing_context: Any, value: Any) -> Any:
    """exp(min(x, 0)) without a call or a branch; zero where it would nearly underflow.

    The relative error is below 3e-7 in float32 and 5e-16 in float64.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _emit_exp(builder, arguments[0], value.bitwidth)

    return value(value), generate


@intrinsic
def exp_of_lanes(typing_context: Any, values: Any, start: Any, factor: Any) -> Any:
    """The same of factor × values, in place, for the PANEL_BYTES from ``start``.

    Numba's own loop uses half of the widest registers, and waits for each term of one series.
    """
    bits = values.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.gep(array_data(context, builder, values, arguments[0]), [arguments[1]])
        factors = spread(builder, arguments[2], PANEL_BYTES * 8 // bits)
        lanes = builder.bitcast(first, factors.type.as_pointer())
        exponents = builder.fmul(factors, builder.load(lanes, align=4))
        builder.store(_emit_exp(builder, exponents, bits), lanes, align=4)
        return context.get_dummy_value()

    return types.none(values, types.int64, values.dtype), generate


def _emit_exp(builder: Any, x: Any, bits: int) -> Any:
    """For one number, or for a vector of them."""
    fraction_bits, bias, n_terms, least, ln2_head, ln2_tail = _EXP_FORMATS[bits]
    is_vector = isinstance(x.type, ir.VectorType)
    integer = ir.VectorType(ir.IntType(bits), x.type.count) if is_vector else ir.IntType(bits)

    def constant(number: float, kind: Any = x.type) -> Any:
        return kind([number] * kind.count if is_vector else number)

    def multiply_add(a: Any, b: Any, c: Any) -> Any:
        return builder.fadd(builder.fmul(a, b, flags=_FUSE), c, flags=_FUSE)

    x = builder.select(builder.fcmp_ordered("<", constant(0.0), x), constant(0.0), x)
    # Adding this rounds x / ln 2 to an integer n, and leaves n + bias in the low bits.
    rounder = constant(1.5 * 2.0**fraction_bits + bias)
    shifted = multiply_add(x, constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    rest = multiply_add(n, constant(-ln2_tail), multiply_add(n, constant(-ln2_head), x))
    series = constant(1 / math.factorial(n_terms - 1))
    for power in reversed(range(n_terms - 1)):
        series = multiply_add(series, rest, constant(1 / math.factorial(power)))
    exponent = builder.shl(builder.bitcast(shifted, integer), constant(fraction_bits, integer))
    result = builder.fmul(series, builder.bitcast(exponent, x.type))
    return builder.select(builder.fcmp_ordered("<", x, constant(least)), constant(0.0), result)


def spread(builder: Any, scalar: Any, n_lanes: int) -> Any:
    nowhere = ir.VectorType(scalar.type, n_lanes)(None)
    in_first_lane = builder.insert_element(nowhere, scalar, ir.IntType(32)(0))
    everywhere = ir.VectorType(ir.IntType(32), n_lanes)(None)
    return builder.shuffle_vector(in_first_lane, in_first_lane, everywhere)


@intrinsic
def row_against_panel(
    typing_context: Any,
    metric: Any,
    features: Any,
    values: Any,
    start: Any,
    stop: Any,
    limit: Any,
    slots: Any,
    panel: Any,
    offset: Any,
    so_far: Any,
    place: Any,
    out: Any,
    line: Any,
) -> Any:
    """Part of one compressed row against all the lanes of a panel, summed in registers.

    out[line] = so_far[place] + offset + Σ term(values[k], panel[slots[features[k]]]), over k from
    ``start`` while k < stop and features[k] < limit. It returns the k that is next. ``panel``,
    ``so_far`` and ``out`` are taken as rows of PANEL_BYTES.

    If ``metric`` is None, the term is the product. If the metric skips zeros, each of its terms
    replaces the term at zero, which ``so_far`` holds already.
    """
    n_lanes = PANEL_BYTES * 8 // values.dtype.bitwidth

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def data(position: int) -> Any:
            return array_data(context, builder, signature.args[position], arguments[position])

        def item(array: Any, index: Any) -> Any:
            return builder.load(builder.gep(array, [index]))

        def lanes(array: Any, row: Any) -> Any:
            first = builder.gep(array, [builder.mul(row, wide(n_lanes))])
            return builder.bitcast(first, vector.as_pointer())

        def emit_loop(term: Callable[[Reals, Reals], Reals]) -> None:
            test, body, more, done = (builder.append_basic_block() for _ in range(4))
            builder.branch(test)
            with builder.goto_block(test):
                k = builder.load(cursor)
                builder.cbranch(builder.icmp_signed("<", k, stop), more, done)
            with builder.goto_block(more):
                feature = builder.zext(item(features, k), wide)
                builder.cbranch(builder.icmp_signed("<", feature, limit), body, done)
            with builder.goto_block(body):
                slot = builder.zext(item(slots, feature), wide)
                x = Reals(builder, spread(builder, item(values, k), n_lanes))
                z = Reals(builder, builder.load(lanes(panel, slot), align=4))
                builder.store((Reals(builder, builder.load(total)) + term(x, z)).value, total)
                builder.store(builder.add(k, wide(1)), cursor)
                builder.branch(test)
            builder.position_at_end(done)

        features, values, slots, panel, so_far, out = map(data, (1, 2, 6, 7, 9, 11))
        start, stop, limit, offset, place, line = (arguments[i] for i in (3, 4, 5, 8, 10, 12))
        wide, vector = ir.IntType(64), ir.VectorType(offset.type, n_lanes)
        total = local_variable(builder, vector(None))
        cursor = local_variable(builder, start)
        if metric == types.none:
            emit_loop(lambda x, z: x * z)
        else:
            terms = tuple_class(metric)
            skips_zeros = builder.extract_value(arguments[0], metric.fields.index("skips_zeros"))
            with builder.if_else(skips_zeros) as (skipping, storing):
                with skipping:
                    emit_loop(lambda x, z: terms.term(x, z) - terms.term_at_zero(z))
                with storing:
                    emit_loop(terms.term)
        rest = builder.fadd(
            spread(builder, offset, n_lanes), builder.load(lanes(so_far, place), align=4)
        )
        builder.store(builder.fadd(builder.load(total), rest), lanes(out, line), align=4)
        return builder.load(cursor)

    index, real = types.int64, values.dtype
    row_kinds = features, values, index, index, index
    return index(metric, *row_kinds, slots, panel, real, so_far, index, out, index), generate
