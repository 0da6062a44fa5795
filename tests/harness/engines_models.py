"""Model folders and LoRA adapters for vLLM and SGLang, made from SmolLM2-135M-Instruct."""

import json
import shutil
from pathlib import Path

import numpy as np
import safetensors
from safetensors.numpy import save_file

from harness.cache import locked_cache_folder
from harness.llama_models import SMOLLM2_REVISIONS, from_bfloat16, smollm2_file

ALL_LAYERS = 30
TEST_LAYERS = 2
WIDTH = 576
KV_BYTES_PER_TOKEN_AND_LAYER = 2 * 3 * 64 * 4  # keys and values, of three heads of 64 floats

# SmolLM2's own template leaves tools out. This one has them after the system prompt, as Qwen3's does.
SYSTEM_THEN_TOOLS = (
    "{% set system = messages[0].role == 'system' %}<|im_start|>system\n{{ messages[0].content if system else '' }}"
    "{% for tool in tools or [] %}{{ '\\n' }}{{ tool | tojson }}{% endfor %}<|im_end|>\n"
    "{% for m in messages[1 if system else 0:] %}<|im_start|>{{ m.role }}\n{{ m.content or '' }}"
    "{% for call in m.tool_calls or [] %}<tool_call>{{ call.function | tojson }}</tool_call>{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

_COPIED = ("generation_config.json", "special_tokens_map.json", "tokenizer.json", "tokenizer_config.json")
_ADAPTER_RANK = 8


def model_folder(layers: int) -> Path:
    """With only its first `layers`, the model writes nonsense for a fraction of the work."""
    with locked_cache_folder("models") as models:
        folder = models / f"smollm2-135m-{SMOLLM2_REVISIONS['135M'][:12]}-{layers}-layers"
        if not (folder / "config.json").exists():  # written last
            folder.mkdir(exist_ok=True)
            for name in _COPIED:
                shutil.copyfile(smollm2_file("135M", name), folder / name)
            kept = {
                name: from_bfloat16(tensor["data"]).reshape(tensor["shape"])
                for name, tensor in safetensors.deserialize(smollm2_file("135M", "model.safetensors").read_bytes())
                if ".layers." not in name or int(name.split(".")[2]) < layers
            }
            save_file(kept, folder / "model.safetensors", {"format": "pt"})
            config = json.loads(smollm2_file("135M", "config.json").read_bytes())
            changes = {"num_hidden_layers": layers, "torch_dtype": "float32"}
            (folder / "config.json").write_text(json.dumps(config | changes))
    return folder


def write_adapter(folder: Path) -> Path:
    """Random weights, seeded by the folder's name and strong enough to change every reply of the test model."""
    random = np.random.default_rng(list(folder.name.encode()))
    shapes = {"lora_A": (_ADAPTER_RANK, WIDTH), "lora_B": (WIDTH, _ADAPTER_RANK)}
    weights = {
        f"base_model.model.model.layers.{layer}.self_attn.o_proj.{half}.weight": random.standard_normal(shape, "f")
        for layer in range(TEST_LAYERS)
        for half, shape in shapes.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": _ADAPTER_RANK, "lora_alpha": _ADAPTER_RANK, "target_modules": ["o_proj"]}
    # vLLM's resolver takes only an adapter that names the path of its model.
    base = {"base_model_name_or_path": str(model_folder(TEST_LAYERS))}
    (folder / "adapter_config.json").write_text(json.dumps(config | base))
    return folder
