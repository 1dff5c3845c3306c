"""Real models as their users would export them, with trained weights where the model hub has them.

    python -m benchmarks.models FOLDER resnet18 minilm

Needs torch, onnxscript and transformers. A model that is already in the folder is kept.
"""

from __future__ import annotations

import argparse
import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import brought
from benchmarks.brought import Inputs, noise, published
from benchmarks.engines import Engine


@dataclass(frozen=True)
class Model:
    """How to get one ONNX file, and what to feed it."""

    # It gives a torch module or a file's path. With a `source` or a `base`, it gets that model's file and a new path.
    make: Callable[..., Any]
    inputs: Callable[[], Inputs]
    trained: bool
    dynamo: bool = True  # False picks PyTorch's older, TorchScript-based exporter
    shapes: Mapping[str, int] = field(default_factory=dict)
    open_dims: Mapping[int, str] = field(default_factory=dict)  # of the inputs of the first one's type, by position
    source: str = ""  # the float model that it is a narrower form of
    precision: str | None = None  # with which autosched compiles `source`, while the peers run this file
    base: str = ""  # the model that it is an optimised form of
    others: tuple[Callable[[], Inputs], ...] = ()  # inputs of other sizes. With these it is compiled for any size.
    tokenizer: str = ""  # on the hub
    chaotic: bool = False  # It amplifies rounding errors until no two engines' sounds agree sample by sample.
    cut: tuple[str, ...] = ()  # the two tensors between which it does that, if it does so nowhere else

    def typical(self) -> dict[str, tuple[int, ...]] | None:
        return {name: array.shape for name, array in self.inputs().items()} if self.others else None


def image(height: int = 224, width: int = 224, batch: int = 1) -> Inputs:
    return {"input": np.random.default_rng(0).standard_normal((batch, 3, height, width), dtype=np.float32)}


def tokens(length: int = 128, *, types: bool = False) -> Inputs:
    """A sentence that fills three quarters of `length`, and padding."""
    mask = (np.arange(length) < length * 3 // 4).astype(np.int64)[None]
    inputs = {"input_ids": np.random.default_rng(0).integers(1000, 20000, (1, length)) * mask, "attention_mask": mask}
    return inputs | {"token_type_ids": np.zeros_like(mask)} if types else inputs


def _first_output(model: Any, **options: Any) -> Any:
    import torch

    class Vision(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, pixels: Any) -> Any:
            return self.model(pixels)[0]

    class Text(Vision):
        def forward(self, input_ids: Any, attention_mask: Any) -> Any:  # type: ignore[override]
            return self.model(input_ids=input_ids, attention_mask=attention_mask, **options)[0]

    return Vision() if model.main_input_name == "pixel_values" else Text()


def _from_hub(kind: str, name: str, **options: Any) -> Callable[[], Any]:
    def make() -> Any:
        import transformers

        return _first_output(getattr(transformers, kind).from_pretrained(name).float(), **options)

    return make


def _settled(model: Any, size: int = 224) -> Any:
    """As after training: biases are not zero, and batch norms have a batch's statistics, or activations vanish."""
    import torch

    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.5, 1.5)
            torch.nn.init.normal_(layer.bias, std=0.1)
    with torch.no_grad():
        model.train()(torch.randn(4, 3, size, size))
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv2d | torch.nn.Linear) and layer.bias is not None:
            torch.nn.init.normal_(layer.bias, std=0.02)
    return model


def _random_classifier(family: str, **config: Any) -> Callable[[], Any]:
    def make() -> Any:
        import transformers

        settings = getattr(transformers, f"{family}Config")(num_labels=1000, **config)
        return _settled(_first_output(getattr(transformers, f"{family}ForImageClassification")(settings)))

    return make


def _text_model(kind: str, name: str, length: int = 128, dynamo: bool = True, **options: Any) -> Model:
    return Model(_from_hub(kind, name, **options), partial(tokens, length), True, dynamo, tokenizer=name)


def _random_bert() -> Any:
    import transformers

    return _first_output(transformers.BertModel(transformers.BertConfig()))


def _unet() -> Any:
    import torch
    from torch import nn

    def block(before: int, after: int) -> Any:
        layers = [
            (nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU())
            for channels in (before, after)
        ]
        return nn.Sequential(*layers[0], *layers[1])

    class UNet(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.down = nn.ModuleList([block(3, 32), block(32, 64), block(64, 128), block(128, 256)])
            self.grow = nn.ModuleList([nn.ConvTranspose2d(2 * width, width, 2, stride=2) for width in (128, 64, 32)])
            self.up = nn.ModuleList([block(2 * width, width) for width in (128, 64, 32)])
            self.head = nn.Conv2d(32, 1, 1)

        def forward(self, x: Any) -> Any:
            skips = []
            for index, down in enumerate(self.down):
                x = down(nn.functional.max_pool2d(x, 2) if index else x)
                skips.append(x)
            for grow, up, skip in zip(self.grow, self.up, skips[-2::-1], strict=True):
                x = up(torch.cat([grow(x), skip], dim=1))
            return torch.sigmoid(self.head(x))

    return _settled(UNet(), 64)


def _trained_resnet18() -> Any:
    """timm's weights in the same network from transformers."""
    import transformers
    from safetensors.torch import load_file

    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000, **_RESNET18_SHAPE))
    weights = load_file(published("timm/resnet18.a1_in1k", "model.safetensors"))
    model.classifier[1].load_state_dict({name: weights.pop(f"fc.{name}") for name in ("weight", "bias")})
    model.resnet.load_state_dict({brought.resnet_name(name): tensor for name, tensor in weights.items()})
    return _first_output(model)


def _published_minilm(name: str = "model") -> Path:
    return published("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def _detector() -> Any:
    import torch
    import transformers

    model = transformers.ResNetModel(transformers.ResNetConfig(**_RESNET18_SHAPE))
    return brought.detector(_settled(torch.nn.Sequential(_first_output(model))), 512)


def _quantized(source: Path, path: Path, static: bool = False, **options: Any) -> Path:
    """By ONNX Runtime's tools, by channel. Weights have 7 bits, or it would saturate where there is no VNNI."""
    import onnx
    from onnxruntime import quantization

    model = onnx.load(source)
    del model.graph.value_info[:]  # The tools transpose weights, and then trip over their declared shapes.
    options |= {"per_channel": True, "reduce_range": True, "weight_type": quantization.QuantType.QInt8}
    if not static:
        quantization.quantize_dynamic(model, path, **options)
        return path
    samples = iter(np.random.default_rng(1).standard_normal((8, 1, 3, 224, 224), np.float32))

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> Inputs | None:
            return next(({"input": each} for each in samples), None)

    quantization.quantize_static(model, path, Calibration(), activation_type=quantization.QuantType.QUInt8, **options)
    return path


_RESNET18_SHAPE = {"layer_type": "basic", "depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512]}
_REGNET_Y_800M = {"depths": [1, 3, 8, 2], "hidden_sizes": [64, 128, 320, 768], "groups_width": 16}
_RESNET18 = _random_classifier("ResNet", **_RESNET18_SHAPE)
_EFFICIENTNET_B0 = _random_classifier(
    "EfficientNet", image_size=224, width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280, dropout_rate=0.2
)

MODELS = {
    "resnet18": Model(_RESNET18, image, trained=False),
    "resnet18_trained": Model(_trained_resnet18, image, trained=True),
    "resnet18_batch8": Model(_RESNET18, lambda: image(batch=8), trained=False),
    "resnet18_200x300": Model(_RESNET18, lambda: image(200, 300), trained=False),
    "resnet50": Model(_from_hub("AutoModelForImageClassification", "microsoft/resnet-50"), image, trained=True),
    "resnet50_random": Model(_random_classifier("ResNet"), image, trained=False),
    "bert_random": Model(_random_bert, tokens, trained=False),
    "mobilenet_v2": Model(_random_classifier("MobileNetV2", tf_padding=False), image, trained=False),
    "efficientnet": Model(_EFFICIENTNET_B0, image, trained=False),
    "regnet": Model(_random_classifier("RegNet", **_REGNET_Y_800M), image, trained=False),
    "convnext": Model(_random_classifier("ConvNext", layer_scale_init_value=0.5), image, trained=False),
    "unet": Model(_unet, lambda: image(128, 128), trained=False),
    "minilm": Model(
        _published_minilm,
        lambda: tokens(types=True),
        trained=True,
        shapes={"batch_size": 1, "sequence_length": 128},
        tokenizer="sentence-transformers/all-MiniLM-L6-v2",
    ),
    "mpnet": _text_model("AutoModel", "sentence-transformers/all-mpnet-base-v2", dynamo=False),
    "bert": _text_model("AutoModel", "google-bert/bert-base-uncased"),
    "vit": Model(_from_hub("AutoModelForImageClassification", "google/vit-base-patch16-224"), image, trained=True),
    "distilgpt2": _text_model("AutoModelForCausalLM", "distilbert/distilgpt2", 64, use_cache=False),
    "llama": _text_model("AutoModelForCausalLM", "HuggingFaceTB/SmolLM2-135M-Instruct", 64, use_cache=False),
}

_NARROWER = {
    "minilm_int8": ("minilm", lambda *_: _published_minilm("model_quantized"), None),
    "minilm_to_int8": ("minilm", lambda *_: _published_minilm("model_quantized"), "int8"),
    "bert_int8": ("bert", _quantized, None),
    "resnet50_qdq": ("resnet50", partial(_quantized, static=True), None),
    "mobilenet_v2_qdq": ("mobilenet_v2", partial(_quantized, static=True), None),
    **{f"{name}_to_bf16": (name, lambda source, _: source, "bfloat16") for name in ("minilm", "bert", "resnet50")},
}
MODELS |= {
    name: replace(MODELS[source], make=make, source=source, precision=precision)
    for name, (source, make, precision) in _NARROWER.items()
}


def _at_sizes(make: Callable[..., Any], inputs: Callable[..., Inputs], *sizes: Any, **settings: Any) -> Model:
    first, *others = (partial(inputs, *np.ravel(each).tolist()) for each in sizes)
    return Model(make, first, others=tuple(others), **{"trained": True, "dynamo": False, **settings})


_PIPER = partial(published, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
_KOKORO = partial(published, "onnx-community/Kokoro-82M-v1.0-ONNX")
_PHASES = tuple(f"/decoder/decoder/generator/{name}_output_0" for name in ("m_source/l_sin_gen/Resize_1", "Concat_3"))
"""From angles of up to 100,000 radians to the phases of a spectrogram, which in its quiet bins are noise."""
_LENGTH, _SIDES = {1: "length"}, {2: "height", 3: "width"}
_WITH_TYPES = partial(tokens, types=True)
MODELS |= {
    "piper": _at_sizes(_PIPER, brought.phonemes, 101, 7, 300, shapes={"batch_size": 1}),
    "kokoro": _at_sizes(
        partial(_KOKORO, "onnx/model.onnx"), brought.styled_phonemes, 30, 5, 70, chaotic=True, cut=_PHASES
    ),
    "kokoro_int8": _at_sizes(
        partial(_KOKORO, "onnx/model_quantized.onnx"), brought.styled_phonemes, 30, 5, 70, chaotic=True
    ),
    "whisper_encoder": _at_sizes(
        partial(brought.whisper, "encoder"), noise, (1, 80, 3000), (2, 80, 3000), open_dims={0: "batch_size"}
    ),
    "whisper_decoder": _at_sizes(
        partial(brought.whisper, "decoder"), brought.transcript, 32, 1, 100, open_dims=_LENGTH, dynamo=True
    ),
    "wav2vec2": _at_sizes(brought.wav2vec2, noise, (1, 48000), (1, 400), (1, 80001), open_dims=_LENGTH),
    "detr": _at_sizes(brought.detr, image, (480, 640), (224, 224), (333, 257), open_dims=_SIDES),
    "detector": _at_sizes(_detector, image, (512, 512), (352, 400), (480, 641), open_dims=_SIDES, trained=False),
    "bilstm": _at_sizes(
        brought.bilstm, noise, (1, 100, 128), (1, 1, 128), (1, 777, 128), open_dims=_LENGTH, trained=False
    ),
    "minilm_extended": _at_sizes(brought.extended, _WITH_TYPES, 128, 4, 300, base="minilm", shapes={"batch_size": 1}),
    "minilm_fused": _at_sizes(brought.fused, _WITH_TYPES, 128, 4, 300, base="minilm", shapes={"batch_size": 1}),
    "resnet18_extended": _at_sizes(
        brought.extended, image, (224, 224), (97, 320), base="resnet18_open", shapes={"batch_size": 1}, trained=False
    ),
}

_TEXT, _IMAGE = {0: "batch_size", 1: "sequence_length"}, {0: "batch_size", 2: "height", 3: "width"}
OPEN = {"minilm_open": replace(MODELS["minilm"], shapes={}, open_dims=_TEXT)}
OPEN |= {f"{name}_open": replace(MODELS[name], open_dims=_TEXT) for name in ("bert", "mpnet", "distilgpt2", "llama")}
OPEN |= {
    f"{name}_open": replace(MODELS[name], open_dims=_IMAGE)
    for name in ("resnet18", "resnet50", "mobilenet_v2", "efficientnet", "unet")
}
"""Exported with open dimensions."""

IN_BUCKETS = {"minilm_buckets": ("minilm", (16, 32, 64, 128))}


def buckets_of(name: str) -> tuple[str, dict[str, Model]]:
    """The model whose file serves a case, and the case's buckets by name."""
    if name in MODELS:
        return name, {name: MODELS[name]}
    source, lengths = IN_BUCKETS[name]
    model = MODELS[source]
    return source, {
        f"{name}-{n}": replace(
            model, inputs=partial(tokens, n, types=True), shapes={**model.shapes, "sequence_length": n}
        )
        for n in lengths
    }


def export(name: str, folder: Path) -> Path:
    """The model's ONNX file in `folder`, made if it is not there yet."""
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    import torch

    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = (MODELS | OPEN)[name]
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # so that an interrupted export leaves no half of a model
        draft = Path(scratch) / path.name
        origin = model.source or model.base
        made = model.make(export(origin, folder), draft.with_suffix(".new")) if origin else model.make()
        if isinstance(made, Path):
            shutil.copyfile(made, draft)
            draft.with_suffix(".new").unlink(missing_ok=True)
        else:
            inputs = model.inputs()
            copies = 2 if 0 in model.open_dims else 1  # The exporter would fix a batch of one.
            arguments = tuple(torch.from_numpy(np.repeat(array, copies, 0)) for array in inputs.values())
            settings: dict[str, Any] = {"input_names": list(inputs), "dynamo": model.dynamo, "verbose": False}
            opened = [dict(model.open_dims) if each.dtype == arguments[0].dtype else {} for each in arguments]
            if model.open_dims and model.dynamo:
                settings["dynamic_shapes"] = opened
            elif model.open_dims:
                settings["dynamic_axes"] = dict(zip(inputs, opened))
            torch.onnx.export(made.eval(), arguments, draft, **settings)
        for file in sorted(draft.parent.iterdir(), key=lambda file: file == draft):
            file.replace(folder / file.name)
    return path


def file_of(name: str, folder: Path) -> Path:
    """`export` in a child, so that PyTorch's threads stay out of the process that tunes."""
    if not (path := folder / f"{name}.onnx").exists():
        with Engine(2) as exporter:
            exporter.call(export, name, folder)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=[*MODELS, *OPEN])
    options = parser.parse_args()
    for chosen in options.names:
        print(export(chosen, options.folder))
