"""Runs whole models as applications do. A scenario takes a `Module` or an `OnnxModule`, and yields named arrays."""

import numpy as np

from generator.mnn.modules import InputSpec
from generator.mnn.onnx_reference import create_session, run_session

DECODE_STEP_COUNT = 2


class OnnxModule:
    """onnxruntime behind the interface of `Module`."""

    def __init__(self, path):
        self._session = create_session(path)
        self.inputs = {
            spec.name: InputSpec(tuple(extent if isinstance(extent, int) else -1 for extent in spec.shape), None)
            for spec in self._session.get_inputs()
        }

    def forward(self, inputs):
        return run_session(self._session, inputs)

    def read_variable(self, variable):
        return variable


def pad_sequences(sequences, side="right"):
    """Returns the batch and its attention mask."""
    length = max(map(len, sequences))
    widths = [(0, length - len(row)) if side == "right" else (length - len(row), 0) for row in sequences]
    batch = np.stack([np.pad(row, width) for row, width in zip(sequences, widths, strict=True)])
    mask = np.stack([np.pad(np.ones(len(row), np.int64), width) for row, width in zip(sequences, widths, strict=True)])
    return batch, mask


def encode_batches(module, sequences):
    """The shortest sequence alone, and then all of them padded to one length."""
    values_name = next(name for name in module.inputs if name.startswith("input_"))
    for label, rows in (("unpadded", [min(sequences, key=len)]), ("padded", sequences)):
        batch, mask = pad_sequences(rows)
        outputs = module.forward({values_name: batch, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)})
        yield label, module.read_variable(outputs["last_hidden_state"])


def create_empty_cache(module, batch_size):
    return {
        name: np.zeros((batch_size, spec.shape[1], 0, spec.shape[3]), np.float32)
        for name, spec in module.inputs.items()
        if name.startswith("past_key_values")
    }


def get_present(outputs, past_name):
    return outputs[past_name.replace("past_key_values", "present")]


def split_steps(token_count):
    """The token ranges of the prefill and of each decode step. Tokens are given, so a near tie cannot change them."""
    prompt_length = token_count - DECODE_STEP_COUNT
    yield "prefill", 0, prompt_length
    for start in range(prompt_length, token_count):
        yield f"step {start - prompt_length + 1}", start, start + 1


def decode_batch(module, sequences):
    """A left-padded batch. The KV cache is fed back without leaving the device. Padding has no defined result."""
    token_ids, mask = pad_sequences(sequences, "left")
    position_ids = np.maximum(mask.cumsum(axis=1) - 1, 0)
    cache = create_empty_cache(module, len(sequences))
    for label, start, end in split_steps(mask.shape[1]):
        inputs = {"input_ids": token_ids[:, start:end], "position_ids": position_ids[:, start:end]}
        outputs = module.forward(inputs | {"attention_mask": mask[:, :end]} | cache)
        cache = {name: get_present(outputs, name) for name in cache}
        yield f"{label} logits", module.read_variable(outputs["logits"])[mask[:, start:end] == 1]
    for name, variable in cache.items():
        yield name, module.read_variable(variable).swapaxes(1, 2)[mask == 1]


def decode_transcript(module, token_ids, encoder_states):
    """Whisper's merged decoder, whose `If` chooses between the graphs with and without a KV cache."""
    cache = create_empty_cache(module, len(token_ids))
    for label, start, end in split_steps(token_ids.shape[1]):
        inputs = {"input_ids": token_ids[:, start:end], "encoder_hidden_states": encoder_states}
        outputs = module.forward(inputs | {"use_cache_branch": np.array([start > 0])} | cache)
        # Only the prefill computes the keys and values of the encoder's states.
        cache |= {name: get_present(outputs, name) for name in cache if start == 0 or ".decoder." in name}
        yield f"{label} logits", module.read_variable(outputs["logits"])


def run_once(module, inputs, output_name):
    yield output_name, module.read_variable(module.forward(inputs)[output_name])
