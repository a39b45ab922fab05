"""Tiny random Hugging Face models with real tokenizers, and the library's own way to run them."""

import io
import json
import warnings
from functools import cache

import sentencepiece
import torch
import transformers
from tokenizers import ByteLevelBPETokenizer
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES
from transformers.models.mbart.tokenization_mbart import (
    FAIRSEQ_LANGUAGE_CODES as MBART_LANGUAGE_CODES,
)

ARCHITECTURES = ["t5", "marian", "bart", "m2m100"]
VARIANTS = [*ARCHITECTURES, "t5-untied", "marian-multilingual", "marian-two-vocabularies", "nllb"]
VARIANTS += ["mbart", "t5-mt5"]
SOURCES = ["Der Hund schläft hier.", "Der Bär isst.", "Fisch", "Der Mann singt, der Vogel wartet."]
TARGETS = ["The dog sleeps here.", "The bear eats.", "fish", "The man sings, the bird waits."]
_T5_PREFIX = "translate German to English: "
_TEXT = [*SOURCES, *TARGETS, _T5_PREFIX]
_LANGUAGES = {"m2m100": ("de", "en"), "nllb": ("deu_Latn", "eng_Latn"), "mbart": ("de_DE", "en_XX")}


@cache
def saved_model(root, name):
    """A folder as `save_pretrained` writes it."""
    folder, parts = root / name, root / f"{name}-parts"
    parts.mkdir()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tokenizer, config = _BUILDERS[name.partition("-")[0]](name, parts)
    torch.manual_seed(0)
    model = transformers.AutoModelForSeq2SeqLM.from_config(config)
    if name == "t5-untied":
        model.lm_head.weight = torch.nn.Parameter(torch.zeros_like(model.lm_head.weight))
    # The library starts biases at 0 and norms at 1, which would hide their misuse.
    for key, weight in model.state_dict().items():
        if "marian" not in name or "embed_positions" not in key:
            # Large tied embeddings would make it repeat its start token.
            large = weight.dim() == 2 and len(weight) <= 16
            weight.add_(torch.randn_like(weight), alpha=0.3 if large else 0.1)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def framing_options(name):
    return {"pair": "de-en", "languages": "deu_Latn-eng_Latn" if "nllb" in name else None}


class Library:
    """A folder's model, used as the library's manual says."""

    def __init__(self, folder, name):
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        languages = _LANGUAGES.get(name, ())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                folder, **dict(zip(("src_lang", "tgt_lang"), languages, strict=False))
            )
        self.prefix = _T5_PREFIX if "t5" in name else ">>en<< " if "multilingual" in name else ""
        if "mt5" in name:  # it has learned no prefix
            self.prefix = ""
        self.forced = int(name in ("bart", "m2m100", "nllb"))

    def logits(self, source, target):
        """(T, V) for the target's tokens and the end token."""
        batch = self.tokenizer(self.prefix + source, text_target=target, return_tensors="pt")
        logits = self.model(**batch).logits[0, self.forced :]
        return logits[:-1] if self.model.config.model_type == "mbart" else logits  # the language

    def generate(self, sources, **options):
        texts = [self.prefix + source for source in sources]
        batch = self.tokenizer(texts, padding=True, return_tensors="pt")
        return self.tokenizer.batch_decode(
            self.model.generate(**batch, **options),
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )


def _pieces(texts, path):
    written = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=written,
        vocab_size=60,
        hard_vocab_limit=False,
        normalization_rule_name="identity",
        num_threads=1,
        minloglevel=2,
    )
    path.write_bytes(written.getvalue())
    model = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    return {model.id_to_piece(i): model.get_score(i) for i in range(3, len(model))}


def _numbered(tokens):
    return {token: i for i, token in enumerate(dict.fromkeys(tokens))}


def _vocabulary_file(path, tokens):
    path.write_text(json.dumps(_numbered(tokens)))
    return str(path)


def _shape(vocab_size):
    each = {"layers": 2, "attention_heads": 2, "ffn_dim": 16}
    sides = {f"{side}_{key}": each[key] for side in ("encoder", "decoder") for key in each}
    return {"vocab_size": vocab_size, "d_model": 16, "max_position_embeddings": 96, **sides}


def _t5(name, parts):
    specials = [("<pad>", 0.0), ("</s>", 0.0), ("<unk>", 0.0)]
    vocab = [*specials, *_pieces(_TEXT, parts / "spm").items(), ("<extra_id_0>", 0.0)]
    tokenizer = transformers.T5Tokenizer(vocab=vocab, extra_ids=1)
    later = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
    return tokenizer, (transformers.MT5Config if "mt5" in name else transformers.T5Config)(
        vocab_size=len(tokenizer) + 3,  # as in t5-small, some logits have no token
        d_model=16,
        d_kv=4,
        d_ff=16,
        num_layers=2,
        num_heads=2,
        relative_attention_num_buckets=8,
        relative_attention_max_distance=16,
        decoder_start_token_id=0,
        **(later if name == "t5-untied" else {}),
    )


def _marian(name, parts):
    source, target = _pieces(SOURCES, parts / "source"), _pieces(TARGETS, parts / "target")
    specials, separate = ["</s>", "<unk>", "<pad>"], name == "marian-two-vocabularies"
    codes = [">>en<<", ">>fr<<"] if name == "marian-multilingual" else []
    read = [*specials, *codes, *source, *(() if separate else target)]
    written = [*specials, *target]
    tokenizer = transformers.MarianTokenizer(
        str(parts / "source"),
        str(parts / "target"),
        _vocabulary_file(parts / "read.json", read),
        _vocabulary_file(parts / "written.json", written) if separate else None,
        source_lang="de",
        target_lang="en",
        separate_vocabs=separate,
    )
    return tokenizer, transformers.MarianConfig(
        **_shape(len(set(read))),
        decoder_vocab_size=len(set(written if separate else read)),
        share_encoder_decoder_embeddings=not separate,
        scale_embedding=True,
        pad_token_id=2,
        decoder_start_token_id=2,
    )


def _merges(learner, texts, specials):
    learner.train_from_iterator(texts, 300, special_tokens=specials, show_progress=False)
    model = json.loads(learner.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def _bart(name, parts):
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    tokenizer = transformers.BartTokenizer(**_merges(ByteLevelBPETokenizer(), _TEXT, specials))
    return tokenizer, transformers.BartConfig(**_shape(len(tokenizer)))


def _m2m100(name, parts):
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *_pieces(_TEXT, parts / "spm")]
    vocabulary = _vocabulary_file(parts / "vocab.json", tokens)
    codes = [f"__{code}__" for code in FAIRSEQ_LANGUAGE_CODES["m2m100"]]
    tokenizer = transformers.M2M100Tokenizer(
        vocabulary, str(parts / "spm"), additional_special_tokens=codes
    )
    return tokenizer, transformers.M2M100Config(**_shape(len(tokens) + 100 + 8))


def _nllb(name, parts):
    letters = sorted(set("".join(_TEXT).replace(" ", "▁")))
    tokenizer = transformers.NllbTokenizer(
        vocab=_numbered(["<s>", "<pad>", "</s>", "<unk>", *letters]),
        extra_special_tokens=["deu_Latn", "eng_Latn", "fra_Latn"],
        legacy_behaviour=name == "nllb-legacy",
    )
    return tokenizer, transformers.M2M100Config(**_shape(len(tokenizer)))


def _mbart(name, parts):
    specials = [(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")]
    codes = [(token, 0.0) for token in (*MBART_LANGUAGE_CODES, "<mask>")]
    vocab = [*specials, *_pieces(_TEXT, parts / "spm").items(), *codes]
    tokenizer = transformers.MBartTokenizer(vocab=vocab)
    return tokenizer, transformers.MBartConfig(**_shape(len(tokenizer)))


_BUILDERS = {each.__name__[1:]: each for each in (_t5, _marian, _bart, _m2m100, _nllb, _mbart)}
