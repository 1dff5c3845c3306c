"""Every case. Families in capitals are the Ansor paper's; convolutions are size, in, out, kernel, stride, padding."""

from benchmarks.operators import invented
from benchmarks.operators.attention import attention
from benchmarks.operators.convolutions import capsules, convolution, depthwise, grouped, transposed
from benchmarks.operators.products import attention_scores, of_two_inputs, with_weights
from benchmarks.operators.reductions import frobenius_norm, softmax

_GMM = [(128, 128, 128), (512, 32, 512), (512, 512, 512), (1024, 1024, 1024)]
_C1D = [(256, 64, 128, 3, 2, 1), (128, 128, 256, 1, 2, 0), (64, 256, 256, 5, 1, 2), (32, 512, 512, 3, 1, 1)]
_C2D = [(224, 3, 64, 7, 2, 3), (56, 64, 64, 1, 1, 0), (14, 256, 256, 3, 1, 1), (7, 512, 512, 3, 1, 1)]
_DEP = [(112, 32, 3, 1, 1), (112, 64, 3, 2, 1), (14, 512, 3, 2, 1), (7, 1024, 3, 1, 1)]
_T2D = [(4, 512, 256), (8, 256, 128), (16, 128, 64), (32, 64, 3)]
_CAP = [(16, 32, 32, 3, 2, 1), (8, 32, 32, 3, 1, 1), (16, 8, 16, 3, 2, 1), (8, 16, 16, 3, 1, 1)]
_CBR = [(224, 3, 64, 7, 2, 3), (56, 64, 128, 3, 2, 1), (28, 128, 256, 1, 2, 0), (7, 512, 512, 3, 1, 1)]
_TBG = [(128, 12, 64), (128, 16, 64), (64, 12, 128), (128, 12, 128)]

_ALL = [
    *(with_weights("GMM", *shape) for shape in _GMM),
    *(convolution("C1D", shape, 1) for shape in _C1D),
    *(convolution("C2D", shape) for shape in _C2D),
    *(convolution("C3D", shape, 3) for shape in (_C2D[1], _C2D[3])),
    *(grouped(shape) for shape in [(56, 64, 128, 3, 2, 1), *_C2D[1:]]),
    *(convolution("DIL", shape, dilation=2) for shape in _C2D),
    *(depthwise("DEP", shape) for shape in _DEP),
    *(transposed(*shape) for shape in _T2D),
    *(capsules(shape) for shape in _CAP),
    *(frobenius_norm(*shape) for shape in [(256, 256), (512, 512), (1024, 1024), (4096, 1024)]),
    *(softmax(size) for size in (256, 512, 1024, 2048)),
    *(convolution("CBR", shape, tail=True) for shape in _CBR),
    *(attention_scores(*shape) for shape in _TBG),
    with_weights("awkward", 509, 521, 503),
    with_weights("awkward", 1, 1000, 2048),
    convolution("awkward", (56, 17, 17, 3, 1, 1)),
    convolution("awkward", (28, 100, 100, 3, 1, 1)),
    depthwise("awkward", (56, 17, 3, 1, 1)),
    depthwise("awkward", (28, 100, 3, 1, 1)),
    *(of_two_inputs(512, form) for form in ("NN", "NT", "TN", "TT")),
    attention(12, 128, 64),
    attention(4, 1024, 64),
    attention(4, 1024, 64, causal=True),
    invented.min_plus(),
    invented.l1_distances(),
    invented.stencil(),
    invented.gaussian_sum(),
    invented.dilation(),
    invented.cost_volume(),
]

CASES = {case.name: case for case in _ALL}
