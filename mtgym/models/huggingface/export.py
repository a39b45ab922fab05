"""Writing a folder that the library's `from_pretrained` loads."""

import json
import tempfile
from pathlib import Path
from typing import Any

from mtgym.data.dataset import MAX_TRAINING_TOKENS
from mtgym.data.huggingface import import_transformers
from mtgym.errors import require
from mtgym.models.huggingface.decoder import HuggingFaceDecoder
from mtgym.models.huggingface.loading import EXPORT_FILE, EXPORT_FORMAT


def export_model(
    decoder: HuggingFaceDecoder, folder: Path, pair: str | None, max_length: int | None
) -> None:
    """Write into a new or empty folder. The configuration, which makes it a model, comes last."""
    require(
        not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} exists and is not an empty folder. Choose a new one.",
    )
    framing = decoder.tokenizer.framing
    settings = {
        "format": EXPORT_FORMAT,
        "pair": pair,
        "prefix": framing.prefix,
        "languages": framing.languages,
        "max_length": max_length,
    }
    decoder.model.generation_config = _greedy_generation(decoder, max_length)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial", dir=folder) as name:
        partial = Path(name)
        decoder.model.save_pretrained(partial)
        decoder.tokenizer.write_files(partial)
        (partial / EXPORT_FILE).write_text(json.dumps(settings, indent=2) + "\n")
        for path in sorted(partial.iterdir(), key=lambda path: path.name == "config.json"):
            path.rename(folder / path.name)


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
