"""Layers with their activations, the GELUs, and norms with what comes before them."""

from collections.abc import Sequence

from autosched.frontend.errors import Unsupported
from autosched.frontend.onnx import layers, reductions
from autosched.frontend.onnx.activations import SETTINGS, activated, standard
from autosched.frontend.onnx.microsoft.signatures import converts_floats, plus
from autosched.frontend.onnx.quantized import with_inputs
from autosched.frontend.onnx.registry import Site
from autosched.graph.ir import Edge, filled
from autosched.graph.ops.base import add, mul
from autosched.graph.ops.elementwise import cast, equal
from autosched.graph.ops.movement import take
from autosched.graph.ops.products import matmul
from autosched.graph.ops.reductions import reduce
from autosched.graph.ops.sizes import iota
from autosched.te.dtype import INT32


def _activated(site: Site, x: Edge, values: Sequence[float] = ()) -> Edge:
    if not (name := site.attributes["activation"]):
        return x
    given = {key.removeprefix("activation_"): value for key, value in site.attributes.items() if "activation_" in key}
    return activated(name, x, given | dict(zip(SETTINGS.get(name, ()), values)))


@converts_floats("FusedConv", "X W B Z", activation="", activation_params=(), group=1)
def fused_conv(site: Site) -> Edge:
    return _activated(site, plus(layers.convolution(site), site.optional(3)), site.attributes["activation_params"])


@converts_floats("FusedGemm", "A B C", activation="", alpha=1, beta=1, transA=0, transB=0)
def fused_gemm(site: Site) -> Edge:
    return _activated(site, layers.gemm(site))


@converts_floats("FusedMatMul", "A B", alpha=1, transA=0, transB=0, transBatchA=0, transBatchB=0)
@converts_floats("TransposeMatMul", "A B", alpha=1, transA=0, transB=0, transBatchA=0, transBatchB=0)
def fused_matmul(site: Site) -> Edge:
    def operand(x: Edge, letter: str) -> Edge:
        order = list(range(x.rank))
        if site.attributes[f"transBatch{letter}"] and x.rank > 2:
            order = [*order[1:-1], 0, order[-1]]
        return x.transpose([*order[:-2], *order[:-3:-1]] if site.attributes[f"trans{letter}"] else order)

    product = matmul(operand(site[0], "A"), operand(site[1], "B"))
    return product if site.attributes["alpha"] == 1 else mul(product, site.attributes["alpha"])


@converts_floats("Gelu", "X")
@converts_floats("BiasGelu", "A B")
def gelu(site: Site) -> Edge:
    return standard("Gelu", plus(site[0], site.optional(1)), approximate="none")


@converts_floats("FastGelu", "X bias")
def fast_gelu(site: Site) -> Edge:
    return standard("Gelu", plus(site[0], site.optional(1)), approximate="tanh")


@converts_floats("QuickGelu", "X", alpha=1.702)
def quick_gelu(site: Site) -> Edge:
    return standard("Swish", site[0], alpha=site.attributes["alpha"])


def _normalised(site: Site, x: Edge, gamma: Edge, beta: Edge | None) -> list[Edge]:
    return reductions.layer_norm(with_inputs(site, x, gamma, beta, axis=-1))


@converts_floats("SkipLayerNormalization", "input skip gamma beta bias", epsilon=1e-12)
def skip_layer_norm(site: Site) -> list[Edge]:
    total = add(plus(site[0], site.optional(4)), site[1])
    return [*_normalised(site, total, site[2], site.optional(3)), total]


@converts_floats("SkipSimplifiedLayerNormalization", "input skip gamma bias", "without its statistics", epsilon=1e-12)
def skip_rms_norm(site: Site) -> list[Edge]:
    if any(site.outputs[1:3]):
        raise Unsupported("its statistics, which are for training, are not supported")
    total = add(plus(site[0], site.optional(3)), site[1])
    return [reductions.rms_norm(with_inputs(site, total, site[2], axis=-1)), total, total, total]


@converts_floats(
    "EmbedLayerNormalization",
    "input_ids:int segment_ids:int word_embedding position_embedding segment_embedding gamma beta "
    "mask:int position_ids:int",
    epsilon=1e-12,
)
def embed_layer_norm(site: Site) -> list[Edge]:
    (batch, length), mask = site[0].shape, site.optional(7)
    total = add(take(site[2], site[0], 0), take(site[3], site.optional(8) or iota(length), 0))
    total = add(total, take(site[4], site[1], 0)) if site.optional(1) else total
    lengths = reduce("sum", cast(equal(mask, 1), INT32), [1]).reshape([batch]) if mask else filled(0, [batch], INT32)
    return [_normalised(site, total, site[5], site[6])[0], lengths, total]
