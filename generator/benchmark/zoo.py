"""The benchmark's models: from torchvision, transformers and networks.py, with seeded or pretrained weights."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from generator.support.errors import MissingToolError, require_known_names


@dataclass(frozen=True)
class Recipe:
    create: Callable[[], Any]
    shape: tuple[int, ...]  # of the input
    takes_tokens: bool = False  # the input is token ids, and otherwise floats
    pretrained: bool = False  # its weights come from the Hugging Face hub
    exports_eager_attention: bool = False  # transformers' own products and softmax, instead of the exporter's
    converter_options: tuple[str, ...] = ()
    has_subgraphs: bool = False  # after conversion, so that it needs the Module API


def import_dependency(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise MissingToolError(f"{name} not found: install the 'models' extra with pip install '.[models]'") from error


def _create_vision(name: str, **options: Any) -> Any:
    return import_dependency("torchvision").models.get_model(name, **options)


def _import_networks() -> Any:
    import_dependency("torch")
    return import_module("generator.benchmark.networks")


def _create_vit() -> Any:
    network = _create_vision("vit_b_16")
    network.heads.head.reset_parameters()  # torchvision initializes it to zero
    return network


def _create_bert(checkpoint: str | None = None) -> Any:
    """Returns only the embeddings and encoder. The full model builds a mask when it is traced, which slows PyTorch."""
    transformers = import_dependency("transformers")
    model_type = transformers.BertModel
    network = model_type.from_pretrained(checkpoint) if checkpoint else model_type(transformers.BertConfig())
    return import_dependency("torch").nn.Sequential(network.embeddings, network.encoder)


def _create_masked_bert() -> Any:
    """Token 0 is padding. Its attention scores get the lowest finite float, as in published BERT files."""
    torch = import_dependency("torch")
    network = _create_bert()
    embeddings, encoder = network

    def forward(token_ids: Any) -> Any:
        states = embeddings(token_ids)
        is_padding = (token_ids == 0)[:, None, None, :].to(states.dtype)
        return encoder(states, attention_mask=is_padding * torch.finfo(states.dtype).min)

    network.forward = forward
    return network


def _create_whisper_encoder() -> Any:
    """Has the shape of Whisper's base model."""
    module = import_dependency("transformers.models.whisper.modeling_whisper")
    config = module.WhisperConfig(d_model=512, encoder_layers=6, encoder_attention_heads=8, encoder_ffn_dim=2048)
    return module.WhisperEncoder(config)


def _create_wav2vec2() -> Any:
    transformers = import_dependency("transformers")
    return transformers.Wav2Vec2Model(transformers.Wav2Vec2Config())


_CORE = {
    "mobilenet_v2": Recipe(lambda: _create_vision("mobilenet_v2"), (1, 3, 224, 224)),
    "resnet50": Recipe(lambda: _create_vision("resnet50"), (1, 3, 224, 224)),
    "resnet50_x32": Recipe(lambda: _create_vision("resnet50"), (32, 3, 224, 224)),
    "vit_b16": Recipe(_create_vit, (1, 3, 224, 224)),
    "bert": Recipe(_create_bert, (1, 128), takes_tokens=True),
    "bert_x32": Recipe(_create_bert, (32, 128), takes_tokens=True),
}

_ARCHITECTURES = {
    "convnext_tiny": Recipe(lambda: _create_vision("convnext_tiny"), (8, 3, 224, 224)),
    "densenet121": Recipe(lambda: _create_vision("densenet121"), (4, 3, 224, 224)),
    "detector": Recipe(lambda: _import_networks().Detector(), (1, 3, 640, 640)),
    "diffusion": Recipe(lambda: _import_networks().create_diffusion(), (2, 4, 32, 32)),
    "efficientnet_b0": Recipe(lambda: _create_vision("efficientnet_b0"), (1, 3, 224, 224)),
    "r3d_18": Recipe(lambda: _create_vision("r3d_18"), (1, 3, 16, 112, 112)),
    "resnext50": Recipe(lambda: _create_vision("resnext50_32x4d"), (8, 3, 224, 224)),
    "shufflenet_v2": Recipe(lambda: _create_vision("shufflenet_v2_x1_0"), (16, 3, 224, 224)),
    "swin_t": Recipe(lambda: _create_vision("swin_t"), (4, 3, 224, 224)),
    "unet": Recipe(lambda: _import_networks().create_unet(), (1, 3, 512, 512)),
    "upscaler": Recipe(lambda: _import_networks().create_upscaler(), (1, 3, 270, 480)),
    "wav2vec2": Recipe(_create_wav2vec2, (1, 80000), exports_eager_attention=True),
    "whisper_encoder": Recipe(_create_whisper_encoder, (1, 80, 3000), exports_eager_attention=True),
}

# Keeps a recurrent layer as one op. By default the converter writes a loop over a subgraph.
_ORIGIN_RNN = ("--useOriginRNNImpl",)

_CRNN = Recipe(lambda: _import_networks().create_crnn(), (8, 1, 32, 320))
_RECURRENT = {
    "crnn": replace(_CRNN, has_subgraphs=True),
    "crnn_origin": replace(_CRNN, converter_options=_ORIGIN_RNN),
}

# No pass or heuristic is tuned on these.
_HELD_OUT = {
    "gpt2_decoder": Recipe(lambda: _import_networks().TextDecoder(length=384), (2, 384), takes_tokens=True),
    "inception_v3": Recipe(
        lambda: _create_vision("inception_v3", aux_logits=False, init_weights=False), (8, 3, 299, 299)
    ),
    "mlp_mixer": Recipe(lambda: _import_networks().create_mlp_mixer(), (8, 3, 224, 224)),
    "regnet_y": Recipe(lambda: _create_vision("regnet_y_1_6gf"), (8, 3, 224, 224)),
    "speech_gru": Recipe(lambda: _import_networks().create_speech_gru(), (4, 80, 200), converter_options=_ORIGIN_RNN),
    "style_transfer": Recipe(lambda: _import_networks().create_style_transfer(), (1, 3, 512, 512)),
}

_ADDITIONAL = {
    "deeplab_v3": Recipe(
        lambda: _create_vision("deeplabv3_mobilenet_v3_large", weights_backbone=None), (1, 3, 513, 513)
    ),
    "bert_masked": Recipe(_create_masked_bert, (4, 128), takes_tokens=True),
    "minilm": Recipe(
        lambda: _create_bert("sentence-transformers/all-MiniLM-L6-v2"), (4, 77), takes_tokens=True, pretrained=True
    ),
    "resnet50_trained": Recipe(
        lambda: import_dependency("transformers").ResNetForImageClassification.from_pretrained("microsoft/resnet-50"),
        (2, 3, 256, 320),
        pretrained=True,
    ),
}

GROUPS = {
    "core": _CORE,
    "architectures": _ARCHITECTURES,
    "recurrent": _RECURRENT,
    "held_out": _HELD_OUT,
    "additional": _ADDITIONAL,
}
MODELS = {name: recipe for group in GROUPS.values() for name, recipe in group.items()}


def select_models(names: Sequence[str]) -> list[str]:
    """Replaces each group in `names` with its models, and removes duplicates."""
    require_known_names("model", names, [*MODELS, *GROUPS])
    return list(dict.fromkeys(model for name in names for model in GROUPS.get(name, [name])))


def _set_training_mode(norm: Any, inputs: Any) -> None:
    # After a global pool there is no variance to measure, and dividing by it would magnify rounding errors.
    norm.train(inputs[0].shape[-1] > 1)


def instantiate_model(recipe: Recipe) -> tuple[Any, Any]:
    """Returns the network, reduced to its first output, and an example input."""
    torch = import_dependency("torch")
    torch.manual_seed(0)
    network = recipe.create()
    example = torch.randint(1000, recipe.shape) if recipe.takes_tokens else torch.rand(recipe.shape) * 4 - 2

    # Untrained batch norms do not normalize, so activations vanish or overflow. One batch calibrates them.
    norm_types = (torch.nn.BatchNorm2d, torch.nn.BatchNorm3d)
    norms = [each for each in network.modules() if isinstance(each, norm_types) and not recipe.pretrained]
    network.eval()
    if norms:
        with torch.no_grad(), ExitStack() as hooks:
            for norm in norms:
                norm.momentum = None
                norm.weight.data.uniform_(0.2, 0.6)
                norm.bias.data.uniform_(0.1, 0.5)
                hooks.enter_context(norm.register_forward_pre_hook(_set_training_mode))
            network(torch.rand(4, *recipe.shape[1:]) * 4 - 2)

    def select_first_output(_module: Any, _inputs: Any, result: Any) -> Any:
        return next(iter(result.values())) if isinstance(result, dict) else result

    wrapper = torch.nn.Sequential(network)
    wrapper.register_forward_hook(select_first_output)
    return wrapper.eval(), example


def export_model(name: str, directory: Path) -> Path:
    network, example = instantiate_model(MODELS[name])
    if MODELS[name].exports_eager_attention:
        network[0].set_attn_implementation("eager")
    path = directory / f"{name}.onnx"
    names = {"input_names": ["input"], "output_names": ["output"]}
    import_dependency("torch").onnx.export(network, (example,), path, opset_version=17, dynamo=False, **names)
    return path
