"""Arithmetic that writes ONNX nodes as it goes, so that a formula reads as it does in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

#: From this version of ONNX's operators, ReduceSum takes its axes as an input.
OLDEST_OPSET = 13
# The same for ReduceMax.
_AXES_AS_INPUT = 18
DOUBLE = TensorProto.DOUBLE
# An ONNX file ends at 2 GB, and holds its constants as dense arrays.
_MOST_BYTES = 1.9e9


class Graph:
    """``unique_name`` turns a suggestion into a name that no other part of the model has.

    ``n_bytes`` is what the model's constants take so far, with those of its other parts.
    """

    def __init__(self, unique_name: Callable[[str], str], opset: int, n_bytes: int) -> None:
        self.unique_name, self.opset, self.n_bytes = unique_name, opset, n_bytes
        #: Each operator's type, inputs, output and attributes.
        self.nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self.constants: list[TensorProto] = []

    def value(self, given: Any) -> "Value":
        """An array becomes a constant of its own type, and a Python number one of float64."""
        if isinstance(given, Value):
            return given
        array = np.asarray(given, np.float64 if isinstance(given, int | float) else None)
        self.check_room(array.nbytes)
        self.n_bytes += array.nbytes
        self.constants.append(numpy_helper.from_array(array, self.unique_name("constant")))
        return Value(self, self.constants[-1].name)

    def check_room(self, n_bytes: int) -> None:
        """Refuse the model if the file could not hold this much more."""
        if (total := self.n_bytes + n_bytes) > _MOST_BYTES:
            raise ValueError(
                f"This model's vectors and coefficients would take at least {total / 1e9:.1f} GB "
                "as dense arrays, and an ONNX file ends at 2 GB. Use fewer features, samples or "
                "classes, or to_sklearn(), which keeps sparse vectors sparse."
            )

    def apply(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> "Value":
        names = [self.value(each).name for each in inputs]
        output = output or self.unique_name(operator.lower())
        self.nodes.append((operator, names, output, attributes))
        return Value(self, output)

    def map_rows(self, function: Callable[["Value"], "Value"], X: "Value") -> "Value":
        """Stack the vectors that a function makes of each row of X, holding one row's work."""
        body = Graph(self.unique_name, self.opset, self.n_bytes)
        row = Value(body, self.unique_name("row"))
        given, made = [
            [helper.make_tensor_value_info(each.name, DOUBLE, [None])]
            for each in (row, function(row))
        ]
        nodes = [
            helper.make_node(operator, inputs, [output], output, **attributes)
            for operator, inputs, output, attributes in body.nodes
        ]
        proto = helper.make_graph(nodes, self.unique_name("each_row"), given, made, body.constants)
        self.n_bytes = body.n_bytes
        return self.apply("Scan", X, body=proto, num_scan_inputs=1)

    def write_to(self, container: Any) -> None:
        """Hand everything to skl2onnx."""
        for constant in self.constants:
            if constant.data_type == TensorProto.STRING:  # It copies only a tensor's raw data.
                content = list(constant.string_data)
                container.add_initializer(constant.name, constant.data_type, constant.dims, content)
            else:
                container.add_initializer(constant.name, constant.data_type, None, constant)
        for operator, inputs, output, attributes in self.nodes:
            container.add_node(operator, inputs, output, name=f"{output}_node", **attributes)


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor, with a row for each new sample."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        # onnxruntime 1.26 to 1.31 would merge a scalar factor beside a MatMul into it, in float32.
        return self.apply("Gemm", other)

    def __neg__(self) -> "Value":
        return self.apply("Neg")

    def __abs__(self) -> "Value":
        return self.apply("Abs")

    def is_above(self, other: Any) -> "Value":
        """1.0 where this is the greater, and 0.0 elsewhere."""
        return self.apply("Greater", other).apply("Cast", to=DOUBLE)

    def take(self, positions: Any, axis: int = 1) -> "Value":
        return self.apply("Gather", np.asarray(positions, np.int64), axis=axis)

    def beside(self, *others: "Value", axis: int = 1) -> "Value":
        return self.apply("Concat", *others, axis=axis)

    def sum(self, axis: int = 1, keepdims: bool = True) -> "Value":
        return self.apply("ReduceSum", np.array([axis], np.int64), keepdims=int(keepdims))

    def largest_in_row(self) -> "Value":
        if self.graph.opset >= _AXES_AS_INPUT:
            return self.apply("ReduceMax", np.array([1], np.int64))
        return self.apply("ReduceMax", axes=[1])

    def argmax(self, last_wins: bool = False) -> "Value":
        return self.apply("ArgMax", axis=1, keepdims=0, select_last_index=int(last_wins))
