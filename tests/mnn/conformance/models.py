"""The whole models of the conformance test. Each function returns an ONNX file and the scenario that runs it."""

import json
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from conformance.scenarios import decode_batch, decode_transcript, encode_batches, pad_sequences, run_once

from generator.support.errors import UserError

WORDPIECE_SENTENCES = ["[CLS] the cat sat on the warm mat . [SEP]", "[CLS] it rains all day . [SEP]"]
BPE_SENTENCES = ["The Ġcat Ġsat Ġon Ġthe Ġwarm Ġmat .", "It Ġrains Ġall Ġday ."]


@dataclass(frozen=True)
class Workspace:
    export_path: Path
    local_directory: Path | None  # holds OWNER/REPOSITORY/FILE, in place of Hugging Face

    def fetch_file(self, repository, file_name):
        if self.local_directory is None:
            return Path(import_module("huggingface_hub").hf_hub_download(repository, file_name))
        path = self.local_directory / repository / file_name
        if not path.is_file():
            raise UserError(f"{path}: there is no such file")
        return path

    def get_token_ids(self, repository, sentences):
        """Each sentence lists tokens of the model's vocabulary, separated by spaces."""
        tokenizer = json.loads(self.fetch_file(repository, "tokenizer.json").read_bytes())
        vocabulary = tokenizer["model"]["vocab"] | {
            token["content"]: token["id"] for token in tokenizer["added_tokens"]
        }
        return [np.array([vocabulary[token] for token in sentence.split()]) for sentence in sentences]

    def export_model(self, function_name, name):
        getattr(import_module("conformance.exports"), function_name)(name, self.export_path)
        return self.export_path


def prepare_minilm(workspace):
    repository = "Xenova/all-MiniLM-L6-v2"
    sequences = workspace.get_token_ids(repository, WORDPIECE_SENTENCES)
    return workspace.fetch_file(repository, "onnx/model.onnx"), partial(encode_batches, sequences=sequences)


def prepare_whisper_encoder(workspace):
    """Whisper takes 30 seconds of log-mel features, of which the last 20 here are padding."""
    features = np.full((1, 80, 3000), -0.5, np.float32)
    features[..., :1000] = np.random.default_rng(0).uniform(-0.5, 1.2, (80, 1000))
    scenario = partial(run_once, inputs={"input_features": features}, output_name="last_hidden_state")
    return workspace.fetch_file("Xenova/whisper-tiny", "onnx/encoder_model.onnx"), scenario


def prepare_whisper_decoder(workspace):
    repository = "Xenova/whisper-tiny"
    prompt = "<|startoftranscript|> <|notimestamps|> ĠHello <|endoftext|>"
    token_ids = np.stack(workspace.get_token_ids(repository, [prompt]))
    encoder_states = np.random.default_rng(0).standard_normal((1, 12, 384), np.float32)
    scenario = partial(decode_transcript, token_ids=token_ids, encoder_states=encoder_states)
    return workspace.fetch_file(repository, "onnx/decoder_model_merged.onnx"), scenario


def prepare_piper(workspace):
    repository, file_name = "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    id_map = json.loads(workspace.fetch_file(repository, f"{file_name}.json").read_bytes())["phoneme_id_map"]
    phoneme_ids, mask = pad_sequences([[id_map[phoneme][0] for phoneme in text] for text in ("^_j_e_s_$", "^_n_o_$")])
    # The scales are those of the noise, the durations and the durations' noise. Without noise a run is deterministic.
    inputs = {"input": phoneme_ids, "input_lengths": mask.sum(axis=1), "scales": np.float32([0, 1, 0])}
    return workspace.fetch_file(repository, file_name), partial(run_once, inputs=inputs, output_name="output")


def prepare_pretrained_decoder(workspace, repository):
    sequences = workspace.get_token_ids(repository, BPE_SENTENCES)
    source = repository if workspace.local_directory is None else str(workspace.local_directory / repository)
    return workspace.export_model("export_decoder", source), partial(decode_batch, sequences=sequences)


def prepare_seeded_text_model(workspace, name, function_name, scenario):
    random = np.random.default_rng(0)
    sequences = [random.integers(1, 128, length) for length in (19, 11, 4)]
    return workspace.export_model(function_name, name), partial(scenario, sequences=sequences)


def prepare_seeded_wav2vec2(workspace):
    random = np.random.default_rng(0)
    sequences = [random.standard_normal(length, np.float32) for length in (4800, 2500)]
    return workspace.export_model("export_encoder", "wav2vec2"), partial(encode_batches, sequences=sequences)


prepare_seeded_decoder = partial(prepare_seeded_text_model, function_name="export_decoder", scenario=decode_batch)

# Rounding Piper's weights to fp16 alone changes onnxruntime's waveform by 0.06, which is above the tolerance of `low`.
# Rounding them to bf16 changes it by 0.5.
FP32_ONLY_MODELS = {"piper"}

MODELS = {
    "minilm": prepare_minilm,
    "whisper_encoder": prepare_whisper_encoder,
    "whisper_decoder": prepare_whisper_decoder,
    "piper": prepare_piper,
    "distilgpt2": partial(prepare_pretrained_decoder, repository="distilbert/distilgpt2"),
    "smollm2": partial(prepare_pretrained_decoder, repository="HuggingFaceTB/SmolLM2-135M-Instruct"),
    "seeded_bert": partial(
        prepare_seeded_text_model, name="bert", function_name="export_encoder", scenario=encode_batches
    ),
    "seeded_gpt2": partial(prepare_seeded_decoder, name="gpt2"),
    "seeded_llama": partial(prepare_seeded_decoder, name="llama"),
    "seeded_wav2vec2": prepare_seeded_wav2vec2,
}
