"""Opening `hf:NAME`, from the hub or a folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from mtgym.data.languages import pair_name
from mtgym.data.tokenizers.causal import CausalTokenizer
from mtgym.data.tokenizers.huggingface import HuggingFaceTokenizer
from mtgym.errors import require, unless_damaged
from mtgym.files import check_format
from mtgym.models.huggingface.causal import CausalDecoder
from mtgym.models.huggingface.framing import around_text, frame, frame_causal
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.huggingface.lora import Lora
from mtgym.models.huggingface.opening import Opening
from mtgym.models.huggingface.reading import (
    EXPORT_FILE,
    current_revision,
    is_adapter,
    opening,
    read_model,
    read_own_tokenizer,
    require_model_folder,
)
from mtgym.models.huggingface.seq2seq import Seq2SeqDecoder

SCHEME = "hf:"
EXPORT_FORMAT = 1


def is_huggingface(run: object) -> bool:
    return isinstance(run, str) and run.startswith(SCHEME)


def resolved_name(run: str) -> str:
    """`run` with a folder's absolute path, so that it means the same from anywhere."""
    name = run.removeprefix(SCHEME)
    folder = Path(name).expanduser()
    return f"{SCHEME}{folder.resolve()}" if name and folder.is_dir() else run


def load_model(
    run: str, pair: str | None, asked: Opening, exported: dict[str, Any], device: torch.device
) -> tuple[LibraryDecoder, str | None]:
    """Return the decoder and its pair. An export's framing is in its `exported_settings`."""
    name = resolved_name(run).removeprefix(SCHEME)
    require(bool(name), "Name a model on the hub or a folder, as in hf:google-t5/t5-small.")
    require_model_folder(name)
    pair = pair_name(pair) if pair else None
    if pair in (None, exported.get("pair")):
        pair = exported.get("pair")
        asked = replace(asked, languages=asked.languages or exported.get("languages"))
        if asked.prefix is None and asked.prompt is None:
            framed_by = "prompt" if exported.get("prompt") else "prefix"
            asked = replace(asked, **{framed_by: exported.get(framed_by)})
    dtype = asked.dtype or "float32"
    require(
        dtype == "float32" or not is_adapter(name),
        f"Merging the adapter {name} into {dtype} weights would round it away. Leave --dtype out.",
    )
    with opening(run):
        revision = current_revision(name) if asked.lora else None
        model = read_model(name, dtype, revision)
        library = read_own_tokenizer(name, revision)
    decoder = _wrap(model, library, pair, asked, exported).to(device)
    framing = decoder.tokenizer.framing
    is_told = asked.prefix is not None or framing.prefix or framing.languages or framing.prompt
    require(
        bool(is_told) or exported.get("pair") in (None, pair),
        f"{run} translates {exported.get('pair')}, not {pair}. To use it all the same, give "
        "--prefix, which may be empty.",
    )
    with opening(run), torch.random.fork_rng(devices=[]):  # loading must not move the caller's seed
        decoder.probe()
        if asked.lora and revision:
            decoder.add_lora(Lora(asked.lora, 2 * asked.lora, name, revision, dtype))
    return decoder, pair


def exported_settings(run: str) -> dict[str, Any]:
    """What `mtgym export` noted beside the model. Empty for any other."""
    path = Path(resolved_name(run).removeprefix(SCHEME)) / EXPORT_FILE
    if not path.is_file():
        return {}
    with unless_damaged(path):
        settings = json.loads(path.read_bytes())
        check_format(path, settings["format"], EXPORT_FORMAT)
    for key in ("pair", "prefix", "languages", "prompt", "base_revision"):
        require(isinstance(settings.get(key), str | None), f"{path} is damaged: {key} is no text.")
    for key in ("max_length", "length_ratio"):
        require(
            (cap := settings.get(key)) is None or (isinstance(cap, int) and cap > 0),
            f"{path} is damaged: {key} must be a positive whole number or null.",
        )
    return settings


def _wrap(
    model: Any, library: Any, pair: str | None, asked: Opening, exported: dict[str, Any]
) -> LibraryDecoder:
    causal = not model.config.is_encoder_decoder
    framing = (frame_causal if causal else frame)(model, library, pair, asked)
    if causal and asked.prompt and asked.prompt == exported.get("prompt"):
        start = around_text(library)[0] if exported["starts_prompt"] else []
        framing = replace(framing, before_source=start)
    reader = model if causal else model.get_encoder()
    sizes = len(model.get_output_embeddings().weight), len(reader.get_input_embeddings().weight)
    tokenizer = (CausalTokenizer if causal else HuggingFaceTokenizer).wrap(library, framing, *sizes)
    read = [*framing.before_source, *tokenizer.encode_source("a b"), *framing.after_source]
    require(
        max(read, default=0) < tokenizer.source_vocab_size
        and max([tokenizer.eos_id, *framing.before_target]) < tokenizer.vocab_size,
        "The tokenizer has ids that the model has no embedding for. Are they of one model?",
    )
    return (CausalDecoder if causal else Seq2SeqDecoder)(tokenizer, model)
