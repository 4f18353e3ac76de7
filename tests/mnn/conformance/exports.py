"""Exports models of `transformers` to ONNX, with the input and output names of the files on Hugging Face."""

import warnings

import onnx
import torch
import transformers

SMALL_TRANSFORMER = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}

# Weights are larger than the default of 0.02, at which attention is almost uniform and hides errors.
SEEDED_CONFIGS = {
    "bert": {**SMALL_TRANSFORMER, "vocab_size": 128, "initializer_range": 0.1},
    "gpt2": {
        "n_embd": 64,
        "n_layer": 2,
        "n_head": 4,
        "vocab_size": 128,
        "initializer_range": 0.1,
        "bos_token_id": 0,
        "eos_token_id": 0,
    },
    "llama": {**SMALL_TRANSFORMER, "num_key_value_heads": 2, "vocab_size": 128, "initializer_range": 0.1},
    "wav2vec2": {
        **SMALL_TRANSFORMER,
        "conv_dim": [16] * 7,
        "num_conv_pos_embeddings": 16,
        "num_conv_pos_embedding_groups": 4,
        "feat_extract_norm": "layer",
        "do_stable_layer_norm": True,
        "initializer_range": 0.1,
    },
}


def load_network(auto_class, name):
    """`name` is a key of SEEDED_CONFIGS, or else what `from_pretrained` takes."""
    options = {"attn_implementation": "eager", "dtype": torch.float32}
    if name not in SEEDED_CONFIGS:
        return auto_class.from_pretrained(name, **options).eval()
    torch.manual_seed(0)
    return auto_class.from_config(transformers.AutoConfig.for_model(name, **SEEDED_CONFIGS[name]), **options).eval()


class Encoder(torch.nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, values, attention_mask):
        return self.network(values, attention_mask=attention_mask).last_hidden_state


class Decoder(Encoder):
    def forward(self, input_ids, attention_mask, position_ids, *past):
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        result = self.network(
            input_ids, attention_mask=attention_mask, position_ids=position_ids, past_key_values=cache
        )
        return result.logits, *(tensor for layer in cache.layers for tensor in (layer.keys, layer.values))


def fold_scalar_fills(path):
    """Replaces each `ConstantOfShape` of an empty shape with a `Constant`.

    The masks of `transformers` start from one. MNN's converter writes uninitialised memory into the .mnn file in its
    place, so the model is nondeterministically incorrect on every backend.
    """
    model = onnx.load(path)
    constants = (node for node in model.graph.node if node.op_type == "Constant")
    empty_shapes = {node.output[0] for node in constants if list(node.attribute[0].t.dims) == [0]}
    for node in model.graph.node:
        if node.op_type == "ConstantOfShape" and node.input[0] in empty_shapes:
            node.op_type = "Constant"
            del node.input[:], node.attribute[0].t.dims[:]
    onnx.save(model, path)


def export_module(module, examples, output_names, path):
    """The batch dimension and the sequence dimension of each input are dynamic."""
    axes = {name: {0: "batch", max(1, value.ndim - 2): f"{name}_length"} for name, value in examples.items()}
    with warnings.catch_warnings(action="ignore"):  # the tracer warns about each Python condition
        torch.onnx.export(
            module.eval(),
            tuple(examples.values()),
            path,
            input_names=list(examples),
            output_names=output_names,
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    fold_scalar_fills(path)


def create_padded_mask(length):
    mask = torch.ones(2, length, dtype=torch.int64)
    mask[1, length // 2 :] = 0
    return mask


def export_encoder(name, path):
    network = load_network(transformers.AutoModel, name)
    is_audio = network.main_input_name == "input_values"
    values = torch.zeros(2, 4000) if is_audio else torch.ones(2, 6, dtype=torch.int64)
    examples = {network.main_input_name: values, "attention_mask": create_padded_mask(values.shape[1])}
    export_module(Encoder(network), examples, ["last_hidden_state"], path)


def export_decoder(name, path):
    network = load_network(transformers.AutoModelForCausalLM, name)
    token_ids = torch.ones(2, 3, dtype=torch.int64)
    with torch.no_grad():
        layers = network(token_ids).past_key_values.layers
    cache = {
        f"{index}.{kind}": tensor
        for index, layer in enumerate(layers)
        for kind, tensor in (("key", layer.keys), ("value", layer.values))
    }
    examples = {"input_ids": token_ids, "attention_mask": create_padded_mask(6), "position_ids": token_ids.cumsum(1)}
    examples |= {f"past_key_values.{suffix}": tensor for suffix, tensor in cache.items()}
    export_module(Decoder(network), examples, ["logits", *(f"present.{suffix}" for suffix in cache)], path)
