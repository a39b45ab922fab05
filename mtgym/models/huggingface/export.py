"""Writing a folder that the library's `from_pretrained` loads."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors

from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.data.huggingface import import_transformers
from mtgym.files import filling
from mtgym.models.history import History
from mtgym.models.huggingface.decoder import HuggingFaceDecoder
from mtgym.models.huggingface.loading import EXPORT_FILE, EXPORT_FORMAT


def export_model(
    decoder: HuggingFaceDecoder,
    folder: Path,
    pair: str | None,
    max_length: int | None,
    history: History,
) -> None:
    """Write into a new or empty folder. The configuration, which makes it a model, comes last."""
    framing = decoder.tokenizer.framing
    settings = {
        "format": EXPORT_FORMAT,
        "pair": pair,
        "prefix": framing.prefix,
        "languages": framing.languages,
        "max_length": max_length,
        "history": [asdict(each) for each in history],
    }
    decoder.model.generation_config = _greedy_generation(decoder, max_length)
    with filling(folder, last="config.json") as partial:
        try:
            decoder.model.save_pretrained(partial)
        except safetensors.SafetensorError as error:  # how it reports a full disk
            raise OSError(str(error)) from error
        decoder.tokenizer.write_files(partial)
        (partial / EXPORT_FILE).write_text(json.dumps(settings, indent=2) + "\n")


def _greedy_generation(decoder: HuggingFaceDecoder, max_length: int | None) -> Any:
    """Settings under which `generate` decodes as we do. The model's own may have a beam."""
    tokenizer, limit = (
        decoder.tokenizer,
        getattr(decoder.model.config, "max_position_embeddings", 0),
    )
    start, *forced = tokenizer.framing.before_target
    length = 1 + len(forced) + (max_length or MAX_TRAINING_TOKENS)
    return import_transformers().GenerationConfig(
        decoder_start_token_id=start,
        forced_bos_token_id=forced[0] if forced else None,
        eos_token_id=tokenizer.eos_id,
        pad_token_id=tokenizer.pad_id,
        # `suppress_tokens` would also suppress the forced token.
        bad_words_ids=decoder.masked_bias.isinf().nonzero().tolist(),
        max_length=min(length, limit or length),
        num_beams=1,
        do_sample=False,
    )
