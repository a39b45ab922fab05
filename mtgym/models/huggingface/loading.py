"""Opening `hf:NAME`, from the hub or a folder."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from mtgym.data.causal_tokenizer import CausalTokenizer
from mtgym.data.folder import parse_pair
from mtgym.data.huggingface import HuggingFaceTokenizer, read_tokenizer
from mtgym.errors import MtgymError, require, unknown_name
from mtgym.files import check_format
from mtgym.models.huggingface.architectures import STACKS
from mtgym.models.huggingface.causal import CausalDecoder
from mtgym.models.huggingface.decoder import HuggingFaceDecoder
from mtgym.models.huggingface.framing import checked_prompt, frame, frame_causal
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.huggingface.lora import Lora
from mtgym.models.huggingface.reading import (
    DTYPES,
    EXPORT_FILE,
    current_revision,
    hub_revision,
    import_peft,
    opening,
    read_model,
    require_model_folder,
)
from mtgym.models.huggingface.seq2seq import Seq2SeqDecoder

SCHEME = "hf:"
EXPORT_FORMAT = 1
MAX_RANK = 4096


@dataclass(frozen=True)
class Opening:
    """Internal: the options for opening `hf:NAME`. `RunSettings` describes each field."""

    prefix: str | None = None
    languages: str | None = None
    prompt: str | None = None
    lora: int | None = None
    dtype: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "prompt", checked_prompt(self.prompt, self.prefix))
        require(
            self.lora is None or 1 <= self.lora <= MAX_RANK,
            f"lora is the adapter's rank, from 1 to {MAX_RANK:,}. Got {self.lora}.",
        )
        if self.dtype is not None and self.dtype not in DTYPES:
            raise unknown_name("dtype", self.dtype, DTYPES)

    def require_trainable(self) -> None:
        require(
            self.dtype != "bfloat16" or self.lora is not None,
            "Weights in bfloat16 would round most updates away. Add --lora to freeze them, or "
            "use --precision bfloat16.",
        )

    def require_unused(self, run: object) -> None:
        require(
            self == Opening(),
            f"--prefix, --languages, --prompt, --lora and --dtype are for hf:NAME, not {run}. "
            "A run keeps those it began with.",
        )


def is_huggingface(run: object) -> bool:
    return isinstance(run, str) and run.startswith(SCHEME)


def resolved_name(run: str) -> str:
    """`run` with a folder's absolute path, so that it means the same from anywhere."""
    name = run.removeprefix(SCHEME)
    folder = Path(name).expanduser()
    return f"{SCHEME}{folder.resolve()}" if name and folder.is_dir() else run


def load_model(
    run: str, pair: str | None, asked: Opening, device: torch.device
) -> tuple[LibraryDecoder, str | None, int | None]:
    """The decoder, its pair and its length cap. An exported folder remembers all of these."""
    name = resolved_name(run).removeprefix(SCHEME)
    require(bool(name), "Name a model on the hub or a folder, as in hf:google-t5/t5-small.")
    require_model_folder(name)
    pair = "-".join(parse_pair(pair)) if pair else None
    exported = exported_settings(run)
    if pair in (None, exported.get("pair")):
        pair = exported.get("pair")
        asked = replace(asked, languages=asked.languages or exported.get("languages"))
        if asked.prefix is None and asked.prompt is None:
            framed_by = "prompt" if exported.get("prompt") else "prefix"
            asked = replace(asked, **{framed_by: exported.get(framed_by)})
    if asked.lora:
        import_peft()
    dtype = asked.dtype or "float32"
    with opening(run):
        revision = current_revision(name) if asked.lora else None
        model = read_model(name, dtype, revision)
        library = read_tokenizer(name, hub_revision(revision))
    # Without its files, the library makes up a tokenizer that has next to no vocabulary.
    words = len(library) - len(library.all_special_ids)
    require(words > 1, f"{name} has no tokenizer. Save the model's into the same folder.")
    decoder = _wrap(model, library, pair, asked).to(device)
    with opening(run), torch.random.fork_rng(devices=[]):  # loading must not move the caller's seed
        decoder.probe()
        if asked.lora and revision:
            decoder.add_lora(Lora(asked.lora, 2 * asked.lora, name, revision, dtype))
    return decoder, pair, exported.get("max_length")


def exported_settings(run: str) -> dict[str, Any]:
    """What `mtgym export` noted beside the model. Empty for any other."""
    path = Path(resolved_name(run).removeprefix(SCHEME)) / EXPORT_FILE
    if not path.is_file():
        return {}
    try:
        settings = json.loads(path.read_bytes())
        found = settings["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise MtgymError(f"{path} is damaged ({error!r}).") from error
    check_format(path, found, EXPORT_FORMAT)
    for key in ("pair", "prefix", "languages", "prompt", "base_revision"):
        require(isinstance(settings.get(key), str | None), f"{path} is damaged: {key} is no text.")
    cap = settings.get("max_length")
    require(
        cap is None or (isinstance(cap, int) and cap > 0),
        f"{path} is damaged: max_length must be a positive whole number or null.",
    )
    return settings


def _wrap(model: Any, library: Any, pair: str | None, asked: Opening) -> LibraryDecoder:
    prompt, causal = asked.prompt, not model.config.is_encoder_decoder
    if causal:
        require(
            asked.prefix is None and asked.languages is None,
            "A language model takes --prompt, and not --prefix or --languages.",
        )
        framing = frame_causal(model, library, pair, prompt)
    else:
        framing = frame(model, library, pair, asked.prefix, asked.languages, prompt)
    reader = model if causal else model.get_encoder()
    sizes = len(model.get_output_embeddings().weight), len(reader.get_input_embeddings().weight)
    tokenizer = (CausalTokenizer if causal else HuggingFaceTokenizer).wrap(library, framing, *sizes)
    read = [*framing.before_source, *tokenizer.encode_source("a b"), *framing.after_source]
    require(
        max(read, default=0) < tokenizer.source_vocab_size
        and max([tokenizer.eos_id, *framing.before_target]) < tokenizer.vocab_size,
        "The tokenizer has ids that the model has no embedding for. Are they of one model?",
    )
    if causal:
        return CausalDecoder(tokenizer, model)
    fast = model.config.model_type in STACKS and model.dtype == torch.float32
    return (HuggingFaceDecoder if fast else Seq2SeqDecoder)(tokenizer, model)
