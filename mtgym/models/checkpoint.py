"""A checkpoint: one file that holds all it takes to translate."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from mtgym.data import Tokenizer
from mtgym.data.length_cap import LEAST_RATIO, length_cap
from mtgym.data.tasks import DEFAULT_TASK
from mtgym.data.tokenizers.causal import CausalTokenizer
from mtgym.data.tokenizers.huggingface import HuggingFaceTokenizer
from mtgym.data.tokenizers.subwords import SubwordTokenizer
from mtgym.data.tokenizers.words import WordTokenizer
from mtgym.errors import MtgymError, require, unless_damaged
from mtgym.models.checkpoint_files import FORMAT_VERSION, find_checkpoint
from mtgym.models.decoder import Decoder
from mtgym.models.decoder_classes import identify, load_decoder_class, saved_class
from mtgym.models.history import History, history_from_plain, of_decoder
from mtgym.models.huggingface.export import export_model
from mtgym.models.huggingface.library_decoder import LibraryDecoder
from mtgym.models.huggingface.loading import exported_settings, is_huggingface, load_model
from mtgym.models.huggingface.opening import Opening
from mtgym.models.storage import load_tree, save_tree
from mtgym.models.upgrade import (
    upgrade_checkpoint,
    upgrade_decoder,
    upgrade_export,
    upgrade_kind,
    upgrade_optimizer,
)

_TOKENIZERS: dict[str, type[Tokenizer]] = {
    each.kind: each
    for each in (WordTokenizer, SubwordTokenizer, HuggingFaceTokenizer, CausalTokenizer)
}
_SAVED_AS_THEY_ARE = (
    *("task", "pair", "max_length", "length_ratio", "training"),
    *("bleu_tokenize", "log_linear", "beam", "problem"),
)


@dataclass
class Checkpoint:
    """A model with everything needed to translate with it, which is saved as one file."""

    decoder: Decoder
    """The model, which holds its tokenizer."""
    task: str
    """The name of the model's task, or the absolute path of its folder."""
    pair: str | None
    """The translation direction, such as `de-en`, if it is known."""
    max_length: int | None = None
    """The most tokens in a translation. None leaves it to `length_ratio`."""
    training: dict[str, Any] | None = None
    """Internal: the state from which the trainer resumes. Only a run's `last` checkpoint has it."""
    log_linear: dict[str, Any] | None = None
    """Tuned feature weights and feature models from `mtgym.search.LogLinear.describe`, if any."""
    beam: int | None = None
    """The beam width to decode with by default, as tuned with `log_linear`. None is greedy."""
    own_features: dict[str, Callable[..., torch.Tensor]] = field(default_factory=dict)
    """The user's feature functions. They are code, so they are never saved or loaded."""
    history: History = ()
    """The splits that this model and its ancestors were trained on in mtgym."""
    bleu_tokenize: str | None = None
    """sacreBLEU's tokenizer for its scores. None leaves it to the target language."""
    length_ratio: int | None = LEAST_RATIO
    """Without `max_length`, the cap is this many times the source's tokens plus 10.

    Training measures it. It is None for a Hugging Face model that has met no task, which gets 8.
    """
    problem: dict[str, Any] | None = None
    """Internal: the environment that it must be scored in, if that decides what it sees."""

    def cap(self, source_tokens: int) -> int:
        """Return the most actions, the end token included, for a source of this many tokens."""
        return length_cap(self.decoder.tokenizer, source_tokens, self.max_length, self.length_ratio)

    def save(self, path: str | Path, *, half: bool = False) -> None:
        """Write the checkpoint to a file, atomically. `half` stores the weights as float16."""
        tokenizer = self.decoder.tokenizer
        tree = {
            "decoder": pack_decoder(self.decoder, half=half),
            "tokenizer": {"kind": tokenizer.kind, "model": tokenizer.to_bytes()},
            **{name: getattr(self, name) for name in _SAVED_AS_THEY_ARE},
            "history": [asdict(each) for each in self.history],
        }
        save_tree(Path(path), tree, FORMAT_VERSION)

    def export(self, folder: str | Path, *, merge: bool = False) -> str:
        """Write the model to a folder that Hugging Face's `from_pretrained` can open.

        Only a model that began as `hf:NAME` can be exported. Returns the prompt template or the
        prefix that its sources need.

        Args:
            merge: For a LoRA run, write the whole adapted model in place of an adapter for `peft`.
        """
        require(not self.log_linear, "This run only tuned feature weights, which no export holds.")
        if not isinstance(self.decoder, LibraryDecoder):
            raise MtgymError("Only a run that began from --init hf:NAME can be exported.")
        noted = {name: getattr(self, name) for name in ("pair", "max_length", "length_ratio")}
        noted["history"] = [asdict(each) for each in of_decoder(self.history)]
        export_model(self.decoder, Path(folder).expanduser(), noted, merge=merge)
        framing = self.decoder.tokenizer.framing
        return framing.prompt or framing.prefix

    @classmethod
    def load(
        cls,
        run: str | Path,
        *,
        last: bool = False,
        device: str = "cpu",
        pair: str | None = None,
        prefix: str | None = None,
        languages: str | None = None,
        prompt: str | None = None,
        lora: int | None = None,
        dtype: str | None = None,
        decoder_class: str | None = None,
    ) -> "Checkpoint":
        """Load a checkpoint, a bundled pretrained model or a Hugging Face model.

        Args:
            run: A run folder, a checkpoint file, a bundled model such as `pretrained`, or `hf:NAME`
                for a Hugging Face model.
            last: From a run folder, load the `last` checkpoint in place of the `best`.
            device: `cpu` or `cuda`.
            pair: The translation direction of `hf:NAME`. Any other model keeps its own.
            prefix: With `hf:NAME`, the text before each source. For T5 it follows from the pair.
            languages: With `hf:NAME`, its own codes for the pair, as in `eng_Latn-deu_Latn`.
            prompt: With `hf:NAME`, a template in which `{source}` is replaced by the source.
            lora: With `hf:NAME`, the rank of a new LoRA adapter. Only that is trained and saved.
            dtype: With `hf:NAME`, the type of the weights: `float32` or `bfloat16`.
            decoder_class: `FILE.py:CLASS`, for a decoder that is neither installed nor imported.
        """
        asked = Opening(prefix, languages, prompt, lora, dtype)
        own_class = load_decoder_class(decoder_class) if decoder_class else None
        if is_huggingface(run):
            require(own_class is None, f"{run} brings its own decoder, so it takes no class.")
            noted = upgrade_export(exported_settings(str(run)), str(run))
            model, pair = load_model(str(run), pair, asked, noted, checked_device(device))
            cap, ratio = noted.get("max_length"), noted.get("length_ratio")
            history = history_from_plain(noted.get("history", []))
            return cls(model, DEFAULT_TASK, pair, cap, history=history, length_ratio=ratio)
        asked.require_unused(run)
        path = find_checkpoint(run, last=last)
        tree = load_tree(path, FORMAT_VERSION)
        with unless_damaged(path):
            tree = upgrade_checkpoint(tree, path)
            saved = {name: tree[name] for name in _SAVED_AS_THEY_ARE}
            stored = tree["tokenizer"]
            tokenizer = _TOKENIZERS[stored["kind"]].from_bytes(stored["model"])
            decoder = unpack_decoder(tree["decoder"], tokenizer, own_class)
            upgrade_optimizer(tree["training"], decoder)
        decoder.to(checked_device(device))
        return cls(decoder, history=history_from_plain(tree["history"]), **saved)


def pack_decoder(decoder: Decoder, *, half: bool = False) -> dict[str, Any]:
    """The decoder as plain data, without its tokenizer."""
    weights = {
        name: tensor.half() if half and tensor.is_floating_point() else tensor
        for name, tensor in decoder.state_dict().items()
    }
    return {**identify(decoder), "shape": decoder.describe(), "weights": weights}


def unpack_decoder(
    packed: dict[str, Any], tokenizer: Tokenizer, own_class: type[Decoder] | None = None
) -> Decoder:
    kind = saved_class(upgrade_kind(packed), own_class)
    with torch.random.fork_rng(devices=[]):  # loading must not move the caller's seed
        decoder = kind.from_description(tokenizer, packed["shape"])
    try:
        decoder.load_state_dict(packed["weights"])
    except RuntimeError as error:
        if "code" not in packed:
            raise
        raise MtgymError(f"{kind.__name__} has changed since it was saved: {error}") from error
    upgrade_decoder(decoder.eval())
    return decoder


def checked_device(name: str) -> torch.device:
    require(name in ("cpu", "cuda"), f"The device must be cpu or cuda, got {name!r}.")
    require(
        name == "cpu" or torch.cuda.is_available(),
        "The device cuda needs a GPU and a CUDA build of torch, and none was found. Use cpu.",
    )
    return torch.device(name)
