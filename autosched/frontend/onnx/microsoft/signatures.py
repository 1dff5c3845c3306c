"""No schema describes these operators, so their inputs' names and their attributes' defaults stand with them."""

from collections.abc import Callable, Sequence

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx.registry import Converter, Site, converts
from autosched.frontend.onnx.values import Value
from autosched.graph.ir import Edge
from autosched.graph.ops.base import add


def converts_codes(name: str, inputs: str, limits: str = "", **defaults: object) -> Callable[[Converter], Converter]:
    return converts(f"com.microsoft.{name}", limits=limits, narrow=True, signature=(inputs.split(), defaults))


def converts_floats(
    name: str, inputs: str, limits: str = "", lacking: str = "", **defaults: object
) -> Callable[[Converter], Converter]:
    """Integer inputs are marked `name:int`. The inputs and attributes that `lacking` lists are refused."""
    names = [each.removesuffix(":int") for each in inputs.split()]

    def register(convert: Converter) -> Converter:
        def checked(site: Site) -> Value | Sequence[Value]:
            given = {name: edge for name, edge in zip(names, site.inputs) if edge}
            if used := [each for each in lacking.split() if each in given or site.attributes.get(each)]:
                raise Unsupported(f"its `{used[0]}` is not supported")
            if any(site.inputs[len(names) :]):
                raise Unsupported(f"it has more than {len(names)} inputs")
            whole = [edge.dtype.is_integer for name, edge in given.items() if f"{name}:int" in inputs.split()]
            types = {edge.dtype for name, edge in given.items() if name in inputs.split()}
            if not all(whole) or len(types) != 1 or not types.pop().is_float:
                raise ValueError("its inputs do not have the types that it takes")
            results = convert(site)
            if any(site.outputs[1 if isinstance(results, Value) else len(results) :]):
                raise Unsupported("one of its further outputs is not supported")
            return results

        without = f"without {', '.join(f'`{each}`' for each in lacking.split())}" * bool(lacking)
        described = "; ".join(filter(None, (limits, without)))
        converts(f"com.microsoft.{name}", limits=described, signature=(names, defaults))(checked)
        return convert

    return register


def plus(x: Edge, bias: Edge | None) -> Edge:
    return add(x, bias) if bias else x
