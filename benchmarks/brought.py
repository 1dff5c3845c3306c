"""Voices, speech recognisers, detectors, recurrent layers and optimised files: how to get them, and their inputs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

Inputs = dict[str, np.ndarray]
LENGTH_TOLERANCE = 0.1


def published(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(repository, name))


def length_error(outputs: Sequence[np.ndarray], references: Sequence[np.ndarray]) -> float:
    """For sounds whose samples cannot agree. They must be finite."""
    [ours], [theirs] = outputs, references
    return abs(ours.size / theirs.size - 1) if np.isfinite(ours).all() else np.inf


def phonemes(count: int = 101) -> Inputs:
    """As piper writes them, with a blank after each. Its noise scales are 0."""
    ids = np.random.default_rng(0).integers(14, 60, (1, count)) * (np.arange(count) % 2 == 0)
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], np.float32)}


def styled_phonemes(count: int = 30) -> Inputs:
    """For Kokoro, with a made-up voice."""
    rng = np.random.default_rng(0)
    ids, style = np.pad(rng.integers(43, 69, count - 2), 1)[None], rng.normal(0, 0.1, (1, 256))
    return {"input_ids": ids, "style": style.astype(np.float32), "speed": np.ones(1, np.float32)}


def noise(*shape: int) -> Inputs:
    return {"input": np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def transcript(count: int = 32) -> Inputs:
    return {"input_ids": np.random.default_rng(0).integers(1000, 20000, (1, count))} | noise(1, 1500, 384)


def _module(parts: Any, forward: Any) -> Any:
    import torch

    class Module(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.parts = parts

    Module.forward = staticmethod(forward)  # The exporter reads its signature.
    return Module()


def whisper(part: str) -> Any:
    import transformers

    model = transformers.WhisperForConditionalGeneration.from_pretrained("openai/whisper-tiny").float()

    def decoded(ids: Any, sound: Any) -> Any:
        return model.proj_out(model.model.decoder(ids, encoder_hidden_states=sound, use_cache=False)[0])

    return _module(model, decoded if part == "decoder" else lambda mels: model.model.encoder(mels)[0])


def wav2vec2() -> Any:
    import transformers

    model = transformers.Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return _module(model, lambda samples: model(samples).logits)


def resnet_name(name: str) -> str:
    """What transformers calls a weight of one of timm's ResNets. That spares installing timm and torchvision."""
    renamings: dict[str, Any] = {
        r"^(conv|bn)1": r"embedder.embedder.\1",
        r"^layer(\d)\.": lambda match: f"encoder.stages.{int(match[1]) - 1}.layers.",
        r"(conv|bn)(\d)": lambda match: f"layer.{int(match[2]) - 1}.{match[1]}",
        r"downsample\.(\d)": lambda match: f"shortcut.{('conv', 'bn')[int(match[1])]}",
        r"\.conv\.": ".convolution.",
        r"\.bn\.": ".normalization.",
    }
    for pattern, replacement in renamings.items():
        name = re.sub(pattern, replacement, name)
    return name


def detr() -> Any:
    import transformers
    from safetensors.torch import load_file

    weights, prefix = load_file(published("facebook/detr-resnet-50", "model.safetensors")), "conv_encoder.model."
    weights = {re.sub(f"(?<={prefix}).*", lambda match: resnet_name(match[0]), name): x for name, x in weights.items()}
    backbone = transformers.ResNetConfig(out_features=["stage1", "stage2", "stage3", "stage4"])
    config = transformers.DetrConfig(backbone_config=backbone, num_labels=91)
    model, report = transformers.DetrForObjectDetection.from_pretrained(
        None, config=config, state_dict=weights, output_loading_info=True
    )
    assert not report["missing_keys"], report
    return _module(model, lambda pixels: ((found := model(pixels)).logits, found.pred_boxes))


def bilstm() -> Any:
    from torch import nn

    lstm, head = parts = nn.ModuleList([nn.LSTM(128, 256, 2, bidirectional=True, batch_first=True), nn.Linear(512, 32)])
    return _module(parts, lambda x: head(lstm(x)[0]))


def detector(features: Any, width: int) -> Any:
    """A one-stage detector of 20 classes on a backbone. It suppresses among its 1,000 best boxes."""
    import torch

    class Suppress(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *inputs: Any) -> Any:
            return torch.zeros((2, 3), dtype=torch.int64)  # Only the exporter calls it.

        @staticmethod
        def symbolic(graph: Any, *inputs: Any) -> Any:
            return graph.op("NonMaxSuppression", *inputs, center_point_box_i=1)

    head = torch.nn.Conv2d(width, 9 * 24, 3, padding=1)

    def detect(pixels: Any) -> Any:
        rows = head(features(pixels)).permute(0, 2, 3, 1).reshape(-1, 24)
        best = rows[rows[:, 4:].amax(1).topk(1000).indices]
        boxes, scores = best[:, :4].sigmoid() * torch.tensor([1, 1, 0.3, 0.3]), (2 * best[:, 4:] - 4).sigmoid().T
        kept = Suppress.apply(boxes[None], scores[None], *map(torch.tensor, ([100], [0.45], [0.5])))
        return boxes[kept[:, 2]], scores[kept[:, 1], kept[:, 2]], kept[:, 1]

    return _module(torch.nn.ModuleList([features, head]), detect)


def extended(source: Path, path: Path) -> Path:
    """After ONNX Runtime's extended optimisations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(source, options)
    return path


def fused(source: Path, path: Path) -> Path:
    """After ONNX Runtime's optimiser for transformers."""
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(source), "bert").save_model_to_file(str(path))
    return path
