# mypy: allow-subclassing-any
"""The zoo's architectures that torchvision and transformers lack. Importing this module needs PyTorch."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


def _create_conv_unit(inputs: int, outputs: int, activation: nn.Module, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation)


_create_relu_unit = partial(_create_conv_unit, activation=nn.ReLU())
_create_silu_unit = partial(_create_conv_unit, activation=nn.SiLU())


def _create_pair(create_unit: Callable[[int, int], nn.Module], inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(create_unit(inputs, outputs), create_unit(outputs, outputs))


def _create_mlp(width: int, hidden_width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden_width), nn.GELU(), nn.Linear(hidden_width, width))


class _Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class _Lambda(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.forward = function


class _SelfAttention(nn.Module):
    def __init__(self, width: int, head_count: int, is_causal: bool = False) -> None:
        super().__init__()
        self.head_count, self.is_causal = head_count, is_causal
        self.input_projection, self.output_projection = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, length, width = tokens.shape
        head_shape = (batch, length, self.head_count, width // self.head_count)
        operands = [each.reshape(head_shape).transpose(1, 2) for each in self.input_projection(tokens).chunk(3, -1)]
        heads = functional.scaled_dot_product_attention(*operands, is_causal=self.is_causal)
        return self.output_projection(heads.transpose(1, 2).reshape(batch, length, width))


class _UNetLevel(nn.Module):
    """The encoder and the decoder of one resolution, around the `level_count - 1` lower ones."""

    def __init__(self, inputs: int, width: int, level_count: int) -> None:
        super().__init__()
        create_pair = partial(_create_pair, _create_relu_unit)
        lower = _UNetLevel(width, 2 * width, level_count - 1) if level_count > 1 else create_pair(width, 2 * width)
        self.encoder, self.decoder = create_pair(inputs, width), create_pair(2 * width, width)
        self.lower = nn.Sequential(nn.MaxPool2d(2), lower, nn.ConvTranspose2d(2 * width, width, 2, stride=2))

    def forward(self, x: Tensor) -> Tensor:
        skip = self.encoder(x)
        return self.decoder(torch.cat([self.lower(skip), skip], 1))


def create_unet() -> nn.Module:
    return nn.Sequential(_UNetLevel(3, 32, level_count=4), nn.Conv2d(32, 4, 1))


class _CrossStageBlock(nn.Module):
    """Passes half of the channels through `depth` residual pairs, and concatenates every intermediate result."""

    def __init__(self, inputs: int, outputs: int, depth: int) -> None:
        super().__init__()
        half = outputs // 2
        self.entry = _create_silu_unit(inputs, outputs, kernel=1)
        self.pairs = nn.ModuleList(_Residual(_create_pair(_create_silu_unit, half, half)) for _ in range(depth))
        self.exit = _create_silu_unit(outputs + depth * half, outputs, kernel=1)

    def forward(self, x: Tensor) -> Tensor:
        branches = [*self.entry(x).chunk(2, 1)]
        for pair in self.pairs:
            branches.append(pair(branches[-1]))
        return self.exit(torch.cat(branches, 1))


class Detector(nn.Module):
    """A one-stage detector with a top-down feature pyramid, and 84 values for each position at three scales."""

    def __init__(self) -> None:
        super().__init__()

        def create_stage(inputs: int, depth: int) -> nn.Module:
            block = _CrossStageBlock(2 * inputs, 2 * inputs, depth)
            return nn.Sequential(_create_silu_unit(inputs, 2 * inputs, stride=2), block)

        def create_head(inputs: int) -> nn.Module:
            return nn.Sequential(_create_pair(_create_silu_unit, inputs, 128), nn.Conv2d(128, 84, 1), nn.Flatten(2))

        self.to_fine = nn.Sequential(_create_silu_unit(3, 32, stride=2), create_stage(32, 1), create_stage(64, 2))
        self.to_medium, self.to_coarse = create_stage(128, 2), create_stage(256, 2)
        self.upsample = nn.Upsample(scale_factor=2)
        self.merge_medium, self.merge_fine = _CrossStageBlock(768, 256, 1), _CrossStageBlock(384, 128, 1)
        self.heads = nn.ModuleList(map(create_head, (512, 256, 128)))

    def forward(self, image: Tensor) -> Tensor:
        fine = self.to_fine(image)
        medium = self.to_medium(fine)
        coarse = self.to_coarse(medium)
        medium = self.merge_medium(torch.cat([self.upsample(coarse), medium], 1))
        fine = self.merge_fine(torch.cat([self.upsample(medium), fine], 1))
        predictions = [head(level) for head, level in zip(self.heads, (coarse, medium, fine), strict=True)]
        return torch.cat(predictions, 2).sigmoid()


def create_upscaler() -> nn.Module:
    """Fourfold super-resolution: 16 convolutions with PReLU, and a pixel shuffle."""
    units = [nn.Sequential(nn.Conv2d(inputs, 64, 3, padding=1), nn.PReLU(64)) for inputs in [3] + 15 * [64]]
    return nn.Sequential(*units, nn.Conv2d(64, 3 * 16, 3, padding=1), nn.PixelShuffle(4))


def _apply_geglu(x: Tensor) -> Tensor:
    values, gates = x.chunk(2, -1)
    return values * functional.gelu(gates)


class _DiffusionBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()

        def create_unit() -> nn.Module:
            return nn.Sequential(nn.GroupNorm(32, width), nn.SiLU(), nn.Conv2d(width, width, 3, padding=1))

        feed_forward = (nn.Linear(width, 8 * width), _Lambda(_apply_geglu), nn.Linear(4 * width, width))
        self.convolutions = _Residual(create_unit(), create_unit())
        self.transformer = nn.Sequential(
            _Residual(nn.LayerNorm(width), _SelfAttention(width, 8)), _Residual(nn.LayerNorm(width), *feed_forward)
        )

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.convolutions(x).flatten(2).transpose(1, 2)
        return self.transformer(tokens).transpose(1, 2).reshape(*x.shape)


def create_diffusion() -> nn.Module:
    """Two blocks of the U-Net of a latent diffusion model."""
    return nn.Sequential(nn.Conv2d(4, 640, 3, padding=1), _DiffusionBlock(640), _DiffusionBlock(640))


class _RecurrentNetwork(nn.Module):
    """torch.compile breaks its graph at the recurrent layer, and would not resume it inside a Sequential."""

    def __init__(self, encoder: nn.Module, recurrent: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder, self.recurrent, self.head = encoder, recurrent, head

    def forward(self, x: Tensor) -> Tensor:
        states, _ = self.recurrent(self.encoder(x).permute(2, 0, 1))
        return self.head(states)


def create_crnn() -> nn.Module:
    """Text recognition: convolutions, two bidirectional LSTM layers along the width, and 6,625 characters."""
    units = (_create_relu_unit(1, 64, stride=2), _create_relu_unit(64, 128, stride=2), _create_relu_unit(128, 256))
    encoder = nn.Sequential(*units, _Lambda(lambda features: features.mean(2)))
    return _RecurrentNetwork(encoder, nn.LSTM(256, 256, num_layers=2, bidirectional=True), nn.Linear(512, 6625))


class TextDecoder(nn.Module):
    """Six layers of GPT-2's shape with causal attention, and the logits of the last token."""

    def __init__(self, length: int, width: int = 768, vocabulary_size: int = 50257) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, width)
        self.positions = nn.Parameter(torch.randn(length, width))
        self.layers = nn.Sequential()
        for _ in range(6):
            self.layers.append(_Residual(nn.LayerNorm(width), _SelfAttention(width, 12, is_causal=True)))
            self.layers.append(_Residual(nn.LayerNorm(width), _create_mlp(width, 4 * width)))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, vocabulary_size, bias=False))

    def forward(self, token_ids: Tensor) -> Tensor:
        return self.head(self.layers(self.embedding(token_ids) + self.positions)[:, -1])


def create_mlp_mixer() -> nn.Module:
    """Mixer-S/16, on 196 patches."""
    transpose = _Lambda(lambda x: x.transpose(1, 2))
    network = nn.Sequential(nn.Conv2d(3, 512, 16, stride=16), nn.Flatten(2), transpose)
    for _ in range(8):
        network.append(_Residual(nn.LayerNorm(512), transpose, _create_mlp(196, 256), transpose))
        network.append(_Residual(nn.LayerNorm(512), _create_mlp(512, 2048)))
    return network.extend([nn.LayerNorm(512), _Lambda(lambda x: x.mean(1)), nn.Linear(512, 1000)])


def create_style_transfer() -> nn.Module:
    """An image transformation network with reflection padding and instance normalization."""

    def create_convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        return nn.Sequential(nn.ReflectionPad2d(kernel // 2), nn.Conv2d(inputs, outputs, kernel, stride))

    def create_unit(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
        norm = nn.InstanceNorm2d(outputs, affine=True)
        return nn.Sequential(create_convolution(inputs, outputs, kernel, stride), norm, nn.ReLU())

    return nn.Sequential(
        create_unit(3, 32, kernel=9),
        *(create_unit(*widths, stride=2) for widths in pairwise((32, 64, 128))),
        *(_Residual(create_unit(128, 128), create_unit(128, 128)[:-1]) for _ in range(5)),
        *(nn.Sequential(nn.Upsample(scale_factor=2), create_unit(*widths)) for widths in pairwise((128, 64, 32))),
        create_convolution(32, 3, kernel=9),
    )


def create_speech_gru() -> nn.Module:
    """Speech recognition: a strided convolution of 80 mel bands, three bidirectional GRU layers, and 29 characters."""
    encoder = nn.Sequential(nn.Conv1d(80, 256, 11, stride=2, padding=5), nn.Hardtanh(0, 20))
    head = nn.Sequential(nn.Linear(768, 29), nn.LogSoftmax(-1))
    return _RecurrentNetwork(encoder, nn.GRU(256, 384, num_layers=3, bidirectional=True), head)
