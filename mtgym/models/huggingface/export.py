"""Writing a folder that the library's `from_pretrained` loads."""

import json
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors

from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.data.huggingface import import_transformers
from mtgym.errors import require
from mtgym.files import filling
from mtgym.models.history import History
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.huggingface.loading import EXPORT_FORMAT
from mtgym.models.huggingface.reading import ADAPTER_CONFIG, EXPORT_FILE, hub_revision, is_adapter


def export_model(
    decoder: LibraryDecoder,
    folder: Path,
    pair: str | None,
    max_length: int | None,
    history: History,
    *,
    merge: bool,
) -> None:
    """Write into a new or empty folder. The configuration, which makes it a model, comes last."""
    if decoder.lora and not merge:
        require(
            not is_adapter(decoder.lora.base),
            f"This adapter was trained on top of the adapter {decoder.lora.base}, which peft "
            "would leave out. Add --merge.",
        )
    framing = decoder.tokenizer.framing
    settings = {
        "format": EXPORT_FORMAT,
        "pair": pair,
        "prefix": framing.prefix,
        "languages": framing.languages,
        "prompt": framing.prompt,
        "base_revision": decoder.lora.revision if decoder.lora and not merge else None,
        "max_length": max_length,
        "history": [asdict(each) for each in history],
    }
    generation, adapter = _greedy_generation(decoder, max_length), decoder.lora and not merge
    with filling(folder, last=ADAPTER_CONFIG if adapter else "config.json") as partial:
        try:
            if adapter:
                _write_adapter(decoder, partial)
                generation.save_pretrained(partial)
            else:
                # Merging writes into the base's weights, which the decoder's copies share.
                adapted = deepcopy(decoder.peft_model)
                model = decoder.model if adapted is None else adapted.merge_and_unload()
                model.generation_config = generation
                model.save_pretrained(partial)
        except safetensors.SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error
        decoder.tokenizer.write_files(partial)
        (partial / EXPORT_FILE).write_text(json.dumps(settings, indent=2) + "\n")


def _write_adapter(decoder: LibraryDecoder, folder: Path) -> None:
    assert decoder.lora is not None
    config = decoder.peft_model.active_peft_config
    config.base_model_name_or_path = decoder.lora.base
    config.revision = hub_revision(decoder.lora.revision)
    decoder.peft_model.save_pretrained(folder, save_embedding_layers=False)
    (folder / "README.md").unlink(missing_ok=True)  # a model card with nothing filled in


def _greedy_generation(decoder: LibraryDecoder, max_length: int | None) -> Any:
    """Settings under which `generate` decodes as we do. The model's own may have a beam."""
    tokenizer, configuration = decoder.tokenizer, import_transformers().GenerationConfig
    greedy = {
        "pad_token_id": tokenizer.pad_id,
        # `suppress_tokens` would also suppress the forced token.
        "bad_words_ids": decoder.masked_bias.isinf().nonzero().tolist() or None,
        "num_beams": 1,
        "do_sample": False,
    }
    if not decoder.model.config.is_encoder_decoder:
        ends, cap = tokenizer.end_mask.nonzero()[0].tolist(), max_length or MAX_TRAINING_TOKENS
        return configuration(eos_token_id=ends, max_new_tokens=cap, **greedy)
    limit = getattr(decoder.model.config, "max_position_embeddings", 0)
    start, *forced = tokenizer.framing.before_target
    length = 1 + len(forced) + (max_length or MAX_TRAINING_TOKENS)
    return configuration(
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        eos_token_id=tokenizer.eos_id,
        max_length=min(length, limit or length),
        **greedy,
    )
