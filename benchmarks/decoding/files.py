"""One checkpoint in each engine's own format. Every file is made once."""

from __future__ import annotations

import ctypes
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MODELS = ("smollm2", "random_1b")
_BILLION = {
    "hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "num_attention_heads": 32,
    "num_key_value_heads": 8, "head_dim": 64,
}  # fmt: skip
_GGUF_NAMES = {
    "model.embed_tokens": "token_embd", "model.norm": "output_norm", "model.layers": "blk",
    "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm", "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
}  # fmt: skip


def checkpoint(name: str, folder: Path) -> Any:
    """In bfloat16. The peers' converters read the copy in `folder`."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    if not (folder / name / "config.json").exists():
        AutoTokenizer.from_pretrained(SMALL).save_pretrained(folder / name)
        torch.manual_seed(0)
        if name == "smollm2":
            model = AutoModelForCausalLM.from_pretrained(SMALL)
        else:
            model = AutoModelForCausalLM.from_config(AutoConfig.from_pretrained(SMALL, **_BILLION), dtype="bfloat16")
        model.save_pretrained(folder / name)
    return AutoModelForCausalLM.from_pretrained(folder / name)


def gguf_file(name: str, folder: Path, kind: str) -> Path:
    """`kind` is "F16", "BF16", "Q8_0" or "Q4_0". llama.cpp's own quantiser makes it."""
    import llama_cpp

    if not (path := folder / f"{name}.{kind}.gguf").exists():
        if not (source := folder / f"{name}.source.gguf").exists():
            _write_gguf(checkpoint(name, folder), source)
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{kind}")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(path), ctypes.byref(settings)):
            raise RuntimeError(f"llama.cpp could not make {path}.")
    return path


def _write_gguf(model: Any, path: Path) -> None:
    import gguf
    import torch

    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("no_vocab")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    for name, weights in model.named_parameters():
        for theirs, its in _GGUF_NAMES.items():
            name = name.replace(theirs, its)
        if "attn_q" in name or "attn_k" in name:  # It rotates neighbours, where the checkpoint rotates halves.
            weights = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size).swapaxes(1, 2).flatten(0, 2)
        if weights.ndim == 1:
            writer.add_tensor(name, weights.detach().float().numpy())
        else:
            raw = weights.detach().contiguous().view(torch.uint8).numpy()
            writer.add_tensor(name, raw, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def genai_file(name: str, folder: Path) -> Path:
    """By onnxruntime-genai's builder, with the last row of logits only."""
    if not (path := folder / f"{name}.int4" / "model.onnx").exists():
        paths = ["-i", folder / name, "-o", path.parent, "-c", folder / "cache"]
        options = ["-p", "int4", "-e", "cpu", "--extra_options", "prune_lm_head=true", "hf_token=false"]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        subprocess.run([*builder, *paths, *options], check=True, stdout=subprocess.DEVNULL)
    return path


def real_text(name: str, folder: Path, count: int) -> np.ndarray:
    """Tokens of Python's own language reference."""
    from pydoc_data.topics import topics

    from tokenizers import Tokenizer

    text = " ".join(" ".join(topics[each] for each in ("objects", "execmodel", "types")).split())
    return np.array(Tokenizer.from_file(str(folder / name / "tokenizer.json")).encode(text).ids[:count], np.int64)


def float_logits(name: str, folder: Path, tokens: np.ndarray) -> np.ndarray:
    import torch

    with torch.no_grad():
        return checkpoint(name, folder).float()(torch.from_numpy(tokens)[None]).logits[0].numpy()
