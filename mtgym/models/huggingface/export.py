"""Writing a folder that the library's `from_pretrained` loads."""

import json
from copy import deepcopy
from pathlib import Path
from typing import Any

import safetensors

from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.data.tokenizers.huggingface import import_transformers
from mtgym.errors import MtgymError
from mtgym.files import filling
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.huggingface.loading import EXPORT_FORMAT
from mtgym.models.huggingface.lora import Lora
from mtgym.models.huggingface.reading import ADAPTER_CONFIG, EXPORT_FILE, hub_revision, is_adapter

# `generate` takes what these leave open from an adapter's base, which may sample or penalise.
_GREEDY = {
    "do_sample": False,
    "num_beams": 1,
    "min_length": 0,
    "repetition_penalty": 1.0,
    "no_repeat_ngram_size": 0,
}


def export_model(
    decoder: LibraryDecoder, folder: Path, noted: dict[str, Any], *, merge: bool
) -> None:
    """Write into a new or empty folder. The configuration, which makes it a model, comes last.

    Args:
        noted: What the checkpoint adds to the folder's notes: its pair, length cap and history.
    """
    adapter = None if merge else decoder.lora
    if adapter and is_adapter(adapter.base):
        raise MtgymError(
            f"This adapter was trained on top of the adapter {adapter.base}, which peft would "
            "leave out. Add --merge."
        )
    framing = decoder.tokenizer.framing
    settings = {
        "format": EXPORT_FORMAT,
        **noted,
        "prefix": framing.prefix,
        "languages": framing.languages,
        "prompt": framing.prompt,
        "base_revision": adapter.revision if adapter else None,
        "starts_prompt": bool(framing.before_source),
    }
    generation = _greedy_generation(decoder, noted["max_length"])
    with filling(folder, last=ADAPTER_CONFIG if adapter else "config.json") as partial:
        try:
            if adapter:
                _write_adapter(decoder.peft_model, adapter, partial)
                generation.save_pretrained(partial)
            else:
                # Merging writes into the base's weights, which the decoder's copies share. In
                # bfloat16 it would round a small update away.
                adapted = deepcopy(decoder.peft_model)
                model = decoder.model if adapted is None else adapted.float().merge_and_unload()
                model.generation_config = generation
                model.save_pretrained(partial)
        except safetensors.SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error
        decoder.tokenizer.write_files(partial)
        (partial / EXPORT_FILE).write_text(json.dumps(settings, indent=2) + "\n")


def _write_adapter(peft_model: Any, lora: Lora, folder: Path) -> None:
    config = peft_model.active_peft_config
    config.base_model_name_or_path = lora.base
    config.revision = hub_revision(lora.revision)
    peft_model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # a model card with nothing filled in


def _greedy_generation(decoder: LibraryDecoder, max_length: int | None) -> Any:
    """Settings under which `generate` decodes as we do. The model's own may have a beam."""
    tokenizer, configuration = decoder.tokenizer, import_transformers().GenerationConfig
    greedy = {
        "pad_token_id": tokenizer.pad_id,
        "eos_token_id": tokenizer.end_mask.nonzero()[0].tolist(),
        # `suppress_tokens` would also suppress the forced token.
        "bad_words_ids": decoder.masked_bias.isinf().nonzero().tolist() or None,
        **_GREEDY,
    }
    if not decoder.model.config.is_encoder_decoder:
        return configuration(max_new_tokens=max_length or MAX_TRAINING_TOKENS, **greedy)
    start, *forced = tokenizer.framing.before_target
    length = 1 + len(forced) + (max_length or MAX_TRAINING_TOKENS)
    return configuration(
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        max_length=min(length, tokenizer.framing.positions or length),
        **greedy,
    )
