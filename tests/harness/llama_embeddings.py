"""BERT embedding models with mean pooling, converted for llama.cpp and served by it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

from harness.cache import locked_cache_folder
from harness.llama import LOADING_PATIENCE_S, Llama
from harness.llama_install import server_binary
from harness.ports import HOST, free_port
from harness.processes import process

MINILM_REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
MINILM_REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
RECIPE_VERSION = 1


@contextmanager
def embedder(name: str, repository: str = MINILM_REPOSITORY, revision: str = MINILM_REVISION) -> Iterator[Llama]:
    """Serves it as `name` on one CPU thread."""
    with locked_cache_folder("models") as folder:
        model = folder / f"embedder-{RECIPE_VERSION}-{revision[:12]}.gguf"
        if not model.exists():
            _convert(model.with_suffix(".part"), repository, revision)
            model.with_suffix(".part").rename(model)
    port = free_port()
    flags = ["--host", HOST, "--port", port, "--model", model, "--alias", name, "--threads", 1, "--embeddings"]
    with process([server_binary(), *flags]) as running:
        engine = Llama(running, port)
        running.wait_for(engine.is_healthy, "llama-server had loaded its model", LOADING_PATIENCE_S)
        yield engine


def _spelling(token: str) -> str:
    """WordPiece marks a word's later pieces; llama.cpp marks its first."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token[2:] if token.startswith("##") else "\N{LOWER ONE EIGHTH BLOCK}" + token


def _convert(path: Path, repository: str, revision: str) -> None:
    def download(name: str) -> Path:
        return Path(hf_hub_download(repository, name, revision=revision))

    config = json.loads(download("config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)

    tokens = download("vocab.txt").read_text(encoding="utf-8").removesuffix("\n").split("\n")
    writer.add_tokenizer_model("bert")
    writer.add_token_list([_spelling(token) for token in tokens])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_unk_token_id(tokens.index("[UNK]"))
    writer.add_bos_token_id(tokens.index("[CLS]"))
    writer.add_sep_token_id(tokens.index("[SEP]"))
    writer.add_pad_token_id(tokens.index("[PAD]"))

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for source_name, weights in sorted(load_file(download("model.safetensors")).items()):
        if source_name.startswith("pooler.") or source_name.endswith("position_ids"):
            continue
        name = names.get_name(source_name, try_suffixes=[".weight", ".bias"])
        assert name, f"unexpected tensor {source_name}"
        writer.add_tensor(name, weights.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
