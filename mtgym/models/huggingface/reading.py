"""Reading a model's weights from the hub or a folder, and knowing that they are the same again."""

import hashlib
import json
import os
import warnings
from collections import Counter
from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
from torch import nn

from mtgym.data.tokenizers.huggingface import import_transformers, read_tokenizer
from mtgym.errors import blaming, require

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}
ADAPTER_CONFIG = "adapter_config.json"
EXPORT_FILE = "mtgym.json"

# With these a configuration could name code to fetch, or a file of weights that is a pickle.
_IGNORED_SETTINGS = ("_", "attn_implementation", "auto_map", "transformers_weights")
# Or the library would ask a service on the hub to convert .bin weights.
_NO_CONVERSION = {"DISABLE_SAFETENSORS_CONVERSION": "1"}
_DIGEST = "sha256:"


def build_config(settings: dict[str, Any]) -> Any:
    """The library's configuration of a model that writes text, from the content of its JSON."""
    transformers, kind = import_transformers(), settings.get("model_type")
    refusal = (
        f"The model's type is {kind!r}, which transformers {transformers.__version__} runs neither "
        "as a causal language model nor as an encoder-decoder."
    )
    require(kind in transformers.CONFIG_MAPPING, refusal)
    require(not settings.get("quantization_config"), "A quantised model cannot be trained.")
    kept = {key: value for key, value in settings.items() if not key.startswith(_IGNORED_SETTINGS)}
    config = transformers.CONFIG_MAPPING[kind].from_dict(kept)
    require(type(config) in model_class(config)._model_mapping, refusal)
    return config


def model_class(config: Any) -> Any:
    transformers = import_transformers()
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    return transformers.AutoModelForCausalLM


def require_model_folder(name: str) -> None:
    """Refuse a path that holds no model. A name that could be on the hub passes."""
    if name.startswith(("/", ".", "~")) or Path(name).is_file():
        require(
            (Path(name) / "config.json").is_file() or is_adapter(name),
            f"{name} is not a model's folder: it holds no config.json.",
        )


def opening(what: str) -> AbstractContextManager[None]:
    """Turn what the hub, safetensors and the tokenizers raise into one message."""
    return blaming(
        f"Cannot open {what}. It needs a configuration, a tokenizer and weights. In a folder they "
        "must be safetensors, since its pickles are never read"
    )


def read_model(name: str, dtype: str, revision: str | None) -> Any:
    """The library's model. A folder that holds an adapter gives its base with it merged in."""
    if is_adapter(name):
        return _read_adapter(Path(name), dtype)
    transformers, revision = import_transformers(), hub_revision(revision)
    config = build_config(transformers.PreTrainedConfig.get_config_dict(name, revision=revision)[0])
    options = {"config": config, "revision": revision, "dtype": DTYPES[dtype]}
    return read_weights(model_class(config), name, **options)


def read_weights(kind: Any, name: str, *, unused: tuple[str, ...] = (), **options: Any) -> Any:
    """`kind.from_pretrained`, without running the model's code or making up missing weights.

    Args:
        unused: How the names begin of weights that may be missing.
    """
    # Loading must not move the caller's seed.
    with torch.random.fork_rng(devices=[]), patch.dict(os.environ, _NO_CONVERSION):
        model, report = kind.from_pretrained(
            name,
            # Many translation models are on the hub only as .bin, which is read as tensors alone.
            use_safetensors=True if Path(name).is_dir() else None,
            weights_only=True,
            trust_remote_code=False,
            output_loading_info=True,
            **options,
        )
    missing = sorted(key for key in report["missing_keys"] if not key.startswith(unused))
    require(not missing, f"{name} lacks weights, which would be random: {', '.join(missing[:3])}.")
    return model


def read_own_tokenizer(name: str, revision: str | None = None) -> Any:
    """Read a model's tokenizer. Without its files, the library would make up an empty one."""
    library = read_tokenizer(name, hub_revision(revision))
    words = len(library) - len(library.all_special_ids)
    require(words > 1, f"{name} has no tokenizer. Save the model's into the same folder.")
    return library


def current_revision(name: str) -> str:
    """The hub's commit, or for a folder a hash of its weights and configuration."""
    if not Path(name).is_dir():
        # The hub's cache keeps each file in a folder that is named after its commit.
        return Path(import_module("huggingface_hub").hf_hub_download(name, "config.json")).parts[-2]
    config = Path(name, ADAPTER_CONFIG if is_adapter(name) else "config.json")
    settings = json.loads(config.read_bytes()) | {"transformers_version": None}
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for path in sorted(Path(name).glob("*.safetensors")):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return _DIGEST + digest.hexdigest()


def hub_revision(revision: str | None) -> str | None:
    return None if revision is None or revision.startswith(_DIGEST) else revision


def read_base(name: str, revision: str | None, dtype: str) -> Any:
    """The model that an adapter was trained on, exactly as it was then."""
    in_folder = revision is not None and hub_revision(revision) is None
    require(
        Path(name).is_dir() or not (in_folder or Path(name).is_absolute()),
        f"The base model {name} is missing, and an adapter does not hold it. Put it back there.",
    )
    with opening(f"the base model {name}" + (f" at revision {revision}" if revision else "")):
        require(
            revision is None or not Path(name).is_dir() or current_revision(name) == revision,
            f"The base model {name} has changed since the adapter was trained on it. "
            "Put the earlier weights and configuration back.",
        )
        return read_model(name, dtype, revision)


def is_adapter(name: str) -> bool:
    return Path(name, ADAPTER_CONFIG).is_file() and not Path(name, "config.json").is_file()


def _read_adapter(folder: Path, dtype: str) -> Any:
    require(
        (folder / "adapter_model.safetensors").is_file(),
        f"{folder} holds no adapter_model.safetensors, and its pickles are never read.",
    )
    peft = import_transformers("peft")
    config = peft.PeftConfig.from_pretrained(folder)
    require(config.peft_type == "LORA", f"{folder} holds an adapter that is not LoRA.")
    revision, noted = config.revision, folder / EXPORT_FILE
    if not revision and noted.is_file():  # peft's own files have no place for a folder's hash
        revision = json.loads(noted.read_bytes()).get("base_revision")
    base = read_base(config.base_model_name_or_path, revision, dtype)
    with torch.random.fork_rng(devices=[]):
        adapted = peft.PeftModel.from_pretrained(base, folder, torch_device="cpu")
    # Merging into a tied weight would also change the layers that share it.
    layers = [each for each in adapted.modules() if isinstance(each, peft.tuners.lora.LoraLayer)]
    _untie(adapted, [layer.get_base_layer() for layer in layers])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*tie_word_embeddings")
        model = adapted.merge_and_unload()
    if not getattr(model.config, "tie_word_embeddings", True):  # the library then saves each one
        _untie(model, model.modules())
    return model.requires_grad_()


def _untie(model: nn.Module, layers: Iterable[nn.Module]) -> None:
    """Give each of these layers a copy of a weight that it shares."""
    uses = Counter(weight for _, weight in model.named_parameters(remove_duplicate=False))
    for layer in layers:
        if isinstance(weight := getattr(layer, "weight", None), nn.Parameter) and uses[weight] > 1:
            layer.weight = nn.Parameter(weight.clone())
