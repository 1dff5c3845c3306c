"""Language models of `transformers`, passed directly. They are tiny, with random weights."""

import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import autosched
from autosched.frontend.errors import ModelError
from support.decoders import compiled
from support.models import assert_close

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore")]


def tiny(kind, dtype="bfloat16", **settings):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    sizes = {"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, **sizes, **settings)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2}


@pytest.mark.parametrize(
    ("kind", "dtype", "settings"),
    [("mixtral", "bfloat16", GROUPED | {"sliding_window": 6, "num_local_experts": 4}), ("gpt2", "float32", {})],
)
def test_a_causal_model_streams_a_padded_batch_as_pytorch_does_in_float32(kind, dtype, settings):
    torch, model = pytest.importorskip("torch"), tiny(kind, dtype, **settings)
    stream, ids = compiled(model).stream(), np.random.default_rng(0).integers(96, size=(2, 12))
    assert model.dtype == getattr(torch, dtype)
    mask = np.int64(np.arange(12) >= [[0], [2]])
    feed = {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).clip(0)}
    wanted = model.float()(**{name: torch.from_numpy(each) for name, each in feed.items()}).logits.detach().numpy()
    for start, end in ((0, 5), (5, 6), (6, 11), (11, 12)):
        [logits] = stream.run({name: x[:, start * (name != "attention_mask") : end] for name, x in feed.items()})
        assert_close([logits[:, -3:]], [wanted[:, start:end][:, -3:]])


def test_what_a_decoder_cannot_take_is_named():
    with pytest.raises(ModelError, match="but not 'inputs_embeds'"):
        autosched.compile(tiny("gpt2"), state="auto", example_inputs={"inputs_embeds": np.ones((1, 2, 64))})
    with pytest.raises(ModelError, match=r"no argument 'logit_to_keep'.* logits_to_keep"):
        autosched.compile(tiny("gpt2"), state="auto", example_inputs={"logit_to_keep": 1})
    with pytest.raises(ModelError, match="does not run with a key and a value"):
        autosched.compile(tiny("mamba"), state="auto")


def test_the_example_prints_pytorchs_continuation(tmp_path, monkeypatch, capsys):
    torch, model = pytest.importorskip("torch"), tiny("llama", **GROUPED, tie_word_embeddings=True, eos_token_id=95)
    tokenizers, words = pytest.importorskip("tokenizers"), {f"w{n}": n for n in range(96)}
    model.save_pretrained(tmp_path)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    monkeypatch.setattr(tokenizers, "Tokenizer", SimpleNamespace(from_pretrained=lambda _: tokenizer))
    monkeypatch.setattr(sys, "argv", ["generate.py", str(tmp_path), "w5 w7 w9"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/generate.py"), run_name="__main__")
    wanted = model.float().generate(torch.tensor([[5, 7, 9]]), max_new_tokens=12, do_sample=False)[0, :-1].tolist()
    assert capsys.readouterr().out.startswith(tokenizer.decode(wanted))
