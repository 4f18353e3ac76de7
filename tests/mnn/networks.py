"""Small networks in the forms that exporters give them. Each has the input x, and outputs y and z."""

import re

import numpy as np
from onnx_builder import OnnxModel

# Each entry has the type of x, two shapes for it, and the nodes.
# A name such as w_8_3_3_3 denotes seeded weights of that shape. A letter after the w distinguishes equal shapes.
NETWORKS = {
    "residual": (
        "float[N, 3, H, W]",
        [(1, 3, 17, 15), (2, 3, 9, 12)],
        """
        stem = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (x, w_12_3_3_3, w_12)
        [activated] a = Relu (stem)
        b = Conv <group = 12, pads = [1, 1, 1, 1]> (a, w_12_1_3_3, wb_12)
        c = Tanh (b)
        d = Conv (c, w_12_12_1_1, wc_12)
        e = Add (d, a)
        z = Relu (e)
        left = Conv (z, w_16_12_1_1, w_16)
        right = Conv (z, wb_16_12_1_1, wb_16)
        gate = Mul (left, right)
        grouped = Conv <group = 4, pads = [1, 1, 1, 1]> (gate, w_16_4_3_3)
        f = Sigmoid (grouped)
        partial = Add (f, left)
        g = Sub (partial, right)
        up = ConvTranspose <strides = [2, 2]> (g, w_16_5_2_2, w_5)
        pooled = GlobalAveragePool (up)
        flat = Flatten (pooled)
        y = Gemm (flat, w_5_7, w_7)
        """,
    ),
    # A concatenation, a scale before a convolution, a group between transposes, and a decomposed norm.
    "dense_block": (
        "float[N, 8, H, W]",
        [(1, 8, 9, 7), (2, 8, 3, 4)],
        """
        one = Constant <value = float {1}> ()
        first = Conv (x, w_16_8_1_1, w_16)
        second = Conv <pads = [1, 1, 1, 1]> (x, w_8_8_3_3, w_8)
        joined = Concat <axis = 1> (first, second)
        scaled = Mul (joined, w_1_24_1_1)
        active = Relu (scaled)
        mixed = Conv (active, w_8_24_1_1, wb_8)
        pixels = Transpose <perm = [0, 2, 3, 1]> (mixed)
        sine = Sin (pixels)
        cosine = Cos (sine)
        product = Mul (cosine, pixels)
        planes = Transpose <perm = [0, 3, 1, 2]> (product)
        y = Conv <pads = [1, 1, 1, 1]> (planes, wb_8_8_3_3, wc_8)
        magnitudes = Abs (x)
        mean = ReduceMean <axes = [3]> (magnitudes)
        divisor = Add (mean, one)
        z = Div (x, divisor)
        """,
    ),
    "transformer": (
        "float[N, L, 32]",
        [(2, 70, 32), (1, 5, 32)],
        """
        heads = Constant <value = int64[4] {0, 0, 2, 16}> ()
        merged_heads = Constant <value = int64[3] {0, 0, 32}> ()
        half = Constant <value = float {0.5}> ()
        three = Constant <value = float {3}> ()
        inner = Constant <value = int64[2] {1, 2}> ()
        n = LayerNormalization (x, w_32, wb_32)
        q0 = MatMul (n, wq_32_32)
        k0 = MatMul (n, wk_32_32)
        v0 = MatMul (n, wv_32_32)
        q1 = Reshape (q0, heads)
        k1 = Reshape (k0, heads)
        v1 = Reshape (v0, heads)
        q2 = Transpose <perm = [0, 2, 1, 3]> (q1)
        k = Transpose <perm = [0, 2, 3, 1]> (k1)
        v = Transpose <perm = [0, 2, 1, 3]> (v1)
        q = Mul (q2, half)
        s0 = MatMul (q, k)
        s1 = Div (s0, three)
        m0 = ReduceMin <axes = [2], keepdims = 0> (x)
        mask = Unsqueeze (m0, inner)
        s = Add (s1, mask)
        [weights] p = Softmax (s)
        o0 = MatMul (p, v)
        o1 = Transpose <perm = [0, 2, 1, 3]> (o0)
        o = Reshape (o1, merged_heads)
        projected = MatMul (o, wo_32_32)
        z = Add (projected, x)
        wide = MatMul (z, w_32_72)
        hidden = Tanh (wide)
        back = MatMul (hidden, w_72_32)
        y = Add (back, z)
        """,
    ),
    # One head, with a head dimension above 64 and no mask.
    "attention": (
        "float[N, L, 72]",
        [(3, 136, 72), (1, 8, 72)],
        """
        [queries] q = Tanh (x)
        same = Cast <to = 1> (x)
        z = Neg (same)
        k = Transpose <perm = [0, 2, 1]> (q)
        s = MatMul (q, k)
        p = Softmax (s)
        y = MatMul (p, z)
        """,
    ),
    # One GEMM computes queries, keys and values, as in PyTorch's MultiheadAttention.
    "packed_qkv": (
        "float[L, 32]",
        [(19, 32), (3, 32)],
        """
        thirds = Constant <value = int64[3] {0, 3, 16}> ()
        heads = Constant <value = int64[3] {-1, 2, 8}> ()
        all = MatMul (x, w_32_48)
        split = Reshape (all, thirds)
        stack = Transpose <perm = [1, 0, 2]> (split)
        q0, k0, v0 = Split (stack)
        q1 = Reshape (q0, heads)
        k1 = Reshape (k0, heads)
        v1 = Reshape (v0, heads)
        q = Transpose <perm = [1, 0, 2]> (q1)
        k = Transpose <perm = [1, 2, 0]> (k1)
        v = Transpose <perm = [1, 0, 2]> (v1)
        s = MatMul (q, k)
        p = Softmax (s)
        y = MatMul (p, v)
        z = Neg (x)
        """,
    ),
    # Its body depends on the counter, and has enough launches for a device graph.
    "loop": (
        "float[N, 6]",
        [(4, 6), (2, 6)],
        """
        count = Constant <value = int64 {4}> ()
        always = Constant <value = bool {1}> ()
        y = Loop <body = step (int64 index, bool active, float[N, 6] state) => (bool again, float[N, 6] next) {
            again = Identity (active)
            position = Cast <to = 1> (index)
            a = Mul (state, position)
            b = Softmax <axis = 0> (a)
            c = Softmax <axis = 1> (b)
            d = Softmax <axis = 0> (c)
            e = Softmax <axis = 1> (d)
            f = Softmax <axis = 0> (e)
            g = Add (f, b)
            next = Add (g, state)
        }> (count, always, x)
        z = Neg (x)
        """,
    ),
    # MNN's converter crashes on an LSTM that names fewer than three outputs. Exporters name all three.
    "recurrent": (
        "float[5, 3, 10]",
        [(5, 3, 10), (1, 3, 10)],
        """
        both, last2, cell2 = LSTM <hidden_size = 6, direction = "bidirectional"> (x, w_2_24_10, w_2_24_6, w_2_48)
        [broadcast_gemm] z = MatMul (both, w_4_1_2_6_8)
        y, last, cell = LSTM <hidden_size = 8> (x, w_1_32_10, w_1_32_8, w_1_64, , w_1_3_8, wb_1_3_8)
        """,
    ),
}


def build_network(name, directory):
    input_type, _, body = NETWORKS[name]
    random, weights = np.random.default_rng(0), {}
    for weight_name in sorted(set(re.findall(r"\bw[a-z]?(?:_\d+)+", body))):
        shape = [int(extent) for extent in weight_name.split("_")[1:]]
        values = random.normal(size=shape) / np.sqrt(np.prod(shape) / max(shape[0], 1) + 1)
        weights[weight_name] = values.astype(np.float32)
    return OnnxModel(f"net ({input_type} x) => (float[] y, float[] z) {{ {body} }}", directory, **weights)


def create_network_inputs(name):
    """Returns a large input and a small one."""
    random = np.random.default_rng(1)
    return [random.normal(size=shape).astype(np.float32) for shape in NETWORKS[name][1]]
