"""Patterns that the passes fuse."""

import numpy as np
from mnn_api import run_module

from scenarios.common import (
    TOLERANCES,
    ModuleModel,
    assert_close,
    make_normal,
    random,
)


def attend_with_left_padding(forward_type, mask_value):
    """Two layers, so that a NaN in a fully masked row would reach the real tokens. Scores go far below -16."""
    layer = """
        keys{0} = Transpose <perm = [0, 1, 3, 2]> ({0})
        negated{0} = Neg ({0})
        scores{0} = MatMul (negated{0}, keys{0})
        masked{0} = Add (scores{0}, bias)
        weights{0} = Softmax <axis = -1> (masked{0})
        {1} = MatMul (weights{0}, {0})"""
    model = ModuleModel(
        f"""decoder (float[2, 2, 8, 16] x, int32[2, 1, 1, 8] mask) => (float[2, 2, 8, 16] y) {{
            kept = Cast <to = 1> (mask)
            dropped = Sub (one, kept)
            padding_bias = Mul (dropped, mask_value)
            bias = Add (padding_bias, causal_bias)
            {layer.format("x", "hidden")}
            {layer.format("hidden", "y")}
        }}""",
        one=np.float32(1),
        mask_value=np.float32(mask_value),
        causal_bias=np.triu(np.full((8, 8), mask_value, np.float32), 1),
    )
    x = 1.25 + np.float32(random.integers(-1, 2, (2, 2, 8, 16))) / 16
    mask = np.int32([[1] * 8, [0] * 3 + [1] * 5]).reshape(2, 1, 1, 8)
    (expected,) = model.run_reference(x, mask)
    is_real = np.broadcast_to(mask.reshape(2, 1, 8, 1) == 1, x.shape)
    for precision in TOLERANCES:
        (actual,) = run_module(model.load(forward_type, precision), x, mask)
        assert np.isfinite(actual).all()
        assert_close(actual[is_real], expected[is_real], TOLERANCES[precision])


def mask_whole_rows(forward_type, causal_value, is_attention):
    """Under a causal mask, left padding masks every key of the first queries. Those must still not see later keys."""
    model = ModuleModel(
        f"""masks (float[1, 2, 16, 16] x, float[1, 1, 16, 16] causal, float[1, 1, 1, 16] padding)
                => (float[1, 2, 16, 16] y) {{
            keys = Transpose <perm = [0, 1, 3, 2]> (x)
            scores = {"MatMul (x, keys)" if is_attention else "Neg (x)"}
            earlier = Add (scores, causal)
            masked = Add (earlier, padding)
            weights = Softmax <axis = -1> (masked)
            y = {"MatMul (weights, x)" if is_attention else "Neg (weights)"}
        }}"""
    )
    causal = np.triu(np.full((1, 1, 16, 16), causal_value, np.float32), 1)
    padding = np.float32([np.finfo(np.float32).min] * 4 + [0] * 12).reshape(1, 1, 1, 16)
    model.check(model.load(forward_type, "low"), "low", make_normal(1, 2, 16, 16) / 2, causal, padding)


def read_promoted_tensor_in_fp16(forward_type):
    """The squares exceed fp16, and stay in fp32 for their root. Their other consumers must saturate them."""
    model = ModuleModel(
        """squares (float[4, 8] x) => (float[8, 8] y, float[4, 8] z) {
            squared = Mul (x, x)
            z = Sqrt (squared)
            transposed = Transpose (squared)
            negated = Neg (transposed)
            product = MatMul (negated, w)
            y = Sigmoid (product)
        }""",
        w=np.eye(4, 8, dtype=np.float32) / 2,
    )
    model.check(model.load(forward_type, "low"), "low", np.float32(random.uniform(200, 400, (4, 8))))


def attend_with_broadcast_mask(forward_type):
    """MNN lowers the addition of the mask to a While op, because it broadcasts over the heads and the queries."""
    model = ModuleModel(
        """attention (float[2, 3, 8, 16] q, float[2, 3, 24, 16] k, float[2, 3, 24, 16] v, float[2, 1, 1, 24] mask)
                => (float[2, 3, 8, 16] y) {
            keys = Transpose <perm = [0, 1, 3, 2]> (k)
            scores = MatMul (q, keys)
            scaled = Mul (scores, scale)
            masked = Add (scaled, mask)
            weights = Softmax <axis = -1> (masked)
            y = MatMul (weights, v)
        }""",
        scale=np.float32(0.25),
    )
    inputs = make_normal(2, 3, 8, 16), make_normal(2, 3, 24, 16), make_normal(2, 3, 24, 16), make_normal(2, 1, 1, 24)
    model.check(model.load(forward_type, "low"), "low", *inputs)


def run_large_gelu_layer(forward_type):
    """The GEMM is large enough for cuBLASLt. The softmaxes around it make graph segments."""
    before, after = ("\n".join(f"{name}{index + 1} = Softmax ({name}{index})" for index in range(6)) for name in "ab")
    model = ModuleModel(
        f"""layer (float[4096, 768] x, float[4, 8] a0) => (float[4096, 768] y, float[4, 8] b6) {{
            {before}
            product = MatMul (x, w)
            biased = Add (product, bias)
            scaled = Div (biased, root_two)
            error = Erf (scaled)
            shifted = Add (error, one)
            gated = Mul (biased, shifted)
            y = Mul (gated, half)
            b0 = Neg (a6)
            {after}
        }}""",
        w=make_normal(768, 768) / 16,
        bias=make_normal(768),
        root_two=np.float32(2**0.5),
        one=np.float32(1),
        half=np.float32(0.5),
    )
    for precision in ("normal", "low", "bf16"):
        module = model.load(forward_type, precision)
        for _ in range(3):
            model.check(module, precision, make_normal(4096, 768), make_normal(4, 8))
