"""Model files for llama.cpp: tiny generated ones for tests; a real chat model and large random ones for measurements.

llama.cpp's own converter needs PyTorch and is not in its package, so the one architecture we use is converted here.
"""

import functools
import hashlib
import json
import string
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from harness.cache import locked_cache_folder

SMOLLM2_REVISIONS = {
    "135M": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "360M": "a10cc1512eabd3dde888204e902eca88bddb4951",
}

# Width, feed-forward width and layers of Llama 3.2 1B and Llama 3.1 8B.
RANDOM_SHAPES = {"1b": (2048, 8192, 16), "8b": (4096, 14336, 32)}
LLAMA_VOCABULARY_SIZE = 128_256
SPACE = "\N{LOWER ONE EIGHTH BLOCK}"

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
# llama.cpp learns from the template how tool calls are written.
CHATML_WITH_TOOLS = (
    "{% if tools %}<|im_start|>system\n{{ tools | tojson }}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}{% for call in m.tool_calls or [] %}"
    '<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>'
    "{% endfor %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TOOL_CALL_TOKENS = ("<tool_call>", '{"name":"weather",', '"arguments":{"city":"Os', 'lo"}}', "</tool_call>")
TINY_WIDTH = 64
TINY_END_TOKEN = 2

Weights = NDArray[np.floating[Any]]


def tiny_model() -> Path:
    """Two layers of random weights. It reads about a token a byte, writes random letters and never stops by itself."""
    return _cached("tiny", _write_tiny)


def tool_calling_model() -> Path:
    """Whatever it is asked, it calls the tool `weather` with {"city": "Oslo"}, in five tokens, and stops."""
    return _cached("tool-calling", _write_tool_calling)


def smollm2_model(size: str = "135M") -> Path:
    """SmolLM2-Instruct in 8 bits."""
    return _cached(f"smollm2-{size.lower()}-instruct", lambda writer: _write_smollm2(writer, size))


def random_model(size: str, words: Sequence[str]) -> Path:
    """Costs what a 16-bit Llama of that size costs, and writes nonsense. Each of `words` is one token after a space."""
    vocabulary = hashlib.sha256(" ".join(words).encode()).hexdigest()[:6]
    return _cached(f"random-{size}-{vocabulary}", lambda writer: _write_random(writer, size, words))


def _cached(name: str, write: Callable[[gguf.GGUFWriter], None]) -> Path:
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    with locked_cache_folder("models") as folder:
        path = folder / f"{name}-{recipe}.gguf"
        if not path.exists():
            print(f"==> making {path}", file=sys.stderr)
            unfinished = path.with_suffix(".part")
            writer = gguf.GGUFWriter(unfinished, "llama")
            write(writer)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_tensors_to_file()
            writer.close()
            unfinished.rename(path)
    return path


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _write_tiny(writer: gguf.GGUFWriter) -> None:
    kinds = _add_tiny_vocabulary(writer)
    writer.add_chat_template(CHATML)
    random = np.random.default_rng(1)

    def noise(rows: int, columns: int) -> Weights:
        return random.standard_normal((rows, columns), dtype=np.float32)

    # Byte and control tokens score zero, far under the best letter, so replies are valid text and have no end.
    output = noise(len(kinds), TINY_WIDTH)
    output[[kind != gguf.TokenType.NORMAL for kind in kinds]] = 0
    _add_weights(writer, noise(len(kinds), TINY_WIDTH), output, lambda *shape: noise(*shape) * np.float32(0.1))


def _write_tool_calling(writer: gguf.GGUFWriter) -> None:
    """The layers add nothing, so each token's embedding alone names the next: one axis for each step of the call."""
    size = len(_add_tiny_vocabulary(writer, TOOL_CALL_TOKENS))
    writer.add_chat_template(CHATML_WITH_TOOLS)
    call = range(size - len(TOOL_CALL_TOKENS), size)
    steps_done = np.zeros(size, int)
    steps_done[call] = range(1, len(call) + 1)
    output = np.zeros((size, TINY_WIDTH), np.float32)
    output[[*call, TINY_END_TOKEN], range(len(call) + 1)] = 10
    embeddings = np.eye(TINY_WIDTH, dtype=np.float32)[steps_done]
    _add_weights(writer, embeddings, output, lambda *shape: np.zeros(shape, np.float32))


def _write_random(writer: gguf.GGUFWriter, size: str, words: Sequence[str]) -> None:
    # The tokenizer builds a word by joining pieces, so each start of the word has to be a token too.
    starts = sorted({SPACE + word[:end] for word in words for end in range(1, len(word) + 1)})
    filler = [f"{SPACE}{number}" for number in range(LLAMA_VOCABULARY_SIZE - len(_tiny_vocabulary(starts)))]
    kinds = _add_tiny_vocabulary(writer, [*starts, *filler])
    writer.add_chat_template(CHATML)
    random = np.random.default_rng(1)

    # Layers share their matrices here, to spare memory. The file and the engine hold a copy for each.
    @functools.cache
    def noise(rows: int, columns: int) -> Weights:
        weights = random.standard_normal((rows, columns), dtype=np.float32)
        weights *= 0.02
        return weights.astype(np.float16)

    width, inner, layers = RANDOM_SHAPES[size]
    embeddings = noise(len(kinds), width)
    output = embeddings[::-1].copy()
    output[[kind != gguf.TokenType.NORMAL for kind in kinds]] = 0
    _add_weights(writer, embeddings, output, noise, inner=inner, layers=layers, heads=32, kv_heads=8)


def _add_weights(
    writer: gguf.GGUFWriter,
    embeddings: Weights,
    output: Weights,
    matrix: Callable[[int, int], Weights],
    *,
    inner: int = 128,
    layers: int = 2,
    heads: int = 2,
    kv_heads: int = 2,
) -> None:
    """The default shape is the tiny models'."""
    width = embeddings.shape[1]
    _add_shape(
        writer,
        {
            "max_position_embeddings": 32768,
            "hidden_size": width,
            "num_hidden_layers": layers,
            "intermediate_size": inner,
            "num_attention_heads": heads,
            "num_key_value_heads": kv_heads,
            "rms_norm_eps": 1e-5,
            "rope_theta": 10000,
        },
    )
    writer.add_tensor("output.weight", output)
    writer.add_tensor("output_norm.weight", np.ones(width, np.float32))
    writer.add_tensor("token_embd.weight", embeddings)
    square, narrow = (width, width), (width // heads * kv_heads, width)
    shapes = {"attn_q": square, "attn_k": narrow, "attn_v": narrow, "attn_output": square}
    shapes |= {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
    for layer in range(layers):
        for name in ("attn_norm", "ffn_norm"):
            writer.add_tensor(f"blk.{layer}.{name}.weight", np.ones(width, np.float32))
        for name, shape in shapes.items():
            writer.add_tensor(f"blk.{layer}.{name}.weight", matrix(*shape))


def _tiny_vocabulary(phrases: Sequence[str]) -> dict[str, gguf.TokenType]:
    vocabulary = {"<unk>": gguf.TokenType.UNKNOWN}
    vocabulary |= dict.fromkeys(["<|im_start|>", "<|im_end|>"], gguf.TokenType.CONTROL)
    vocabulary |= {f"<0x{byte:02X}>": gguf.TokenType.BYTE for byte in range(256)}
    vocabulary |= dict.fromkeys(SPACE + string.ascii_letters, gguf.TokenType.NORMAL)
    return vocabulary | dict.fromkeys(phrases, gguf.TokenType.NORMAL)


def _add_tiny_vocabulary(writer: gguf.GGUFWriter, phrases: Sequence[str] = ()) -> list[gguf.TokenType]:
    vocabulary = _tiny_vocabulary(phrases)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(list(vocabulary))
    writer.add_token_types(list(vocabulary.values()))
    writer.add_token_scores([0.0] * len(vocabulary))
    writer.add_unk_token_id(0)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(TINY_END_TOKEN)
    writer.add_add_bos_token(False)
    writer.add_add_space_prefix(False)
    return list(vocabulary.values())


def smollm2_file(size: str, name: str) -> Path:
    return Path(hf_hub_download(f"HuggingFaceTB/SmolLM2-{size}-Instruct", name, revision=SMOLLM2_REVISIONS[size]))


def _write_smollm2(writer: gguf.GGUFWriter, size: str) -> None:
    print(f"==> downloading SmolLM2-{size}-Instruct unless Hugging Face's cache has it", file=sys.stderr)
    config = json.loads(smollm2_file(size, "config.json").read_bytes())
    _add_shape(writer, config)
    _add_smollm2_vocabulary(writer, size, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    tensors = safetensors.deserialize(smollm2_file(size, "model.safetensors").read_bytes())
    for source_name, tensor in sorted(tensors):
        name = names.get_name(source_name, try_suffixes=[".weight"])
        assert name and tensor["dtype"] == "BF16", f"unexpected tensor {source_name}"
        weights = from_bfloat16(tensor["data"]).reshape(tensor["shape"])
        if heads := rotated.get(source_name.split(".")[-2]):
            weights = _pair_rotary_rows(weights, heads)
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            eight_bits = gguf.GGMLQuantizationType.Q8_0
            writer.add_tensor(name, gguf.quantize(weights, eight_bits), raw_dtype=eight_bits)


def _add_smollm2_vocabulary(writer: gguf.GGUFWriter, size: str, config: dict[str, Any]) -> None:
    tokenizer = json.loads(smollm2_file(size, "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    control = {added["content"] for added in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(json.loads(smollm2_file(size, "tokenizer_config.json").read_bytes())["chat_template"])


def from_bfloat16(data: bytes) -> Weights:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)


def _pair_rotary_rows(weights: Weights, heads: int) -> Weights:
    """The checkpoint rotates row i of a head with row i + half; llama.cpp rotates neighbouring rows."""
    first, second = np.split(weights.reshape(heads, -1, weights.shape[1]), 2, axis=1)
    return np.stack([first, second], axis=2).reshape(weights.shape)
