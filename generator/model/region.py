"""What MNN lowers data movement to: a copy's regions, and a loop's commands."""

from typing import NamedTuple

Triple = tuple[int, int, int]


class Region(NamedTuple):
    """Copies `size` elements along three axes. Offsets and strides count elements of the dense tensors."""

    input: int
    source_offset: int
    source_stride: Triple
    target_offset: int
    target_stride: Triple
    size: Triple


class View(NamedTuple):
    """An operand of a command. In iteration `i` it starts at `offset + step * i`, or `offset + step * indices[i]`."""

    tensor: int  # an input's index; the index after the last input is the output
    offset: int
    stride: Triple
    step: int = 0
    indices: int = -1  # an input's index, or -1


class Command(NamedTuple):
    """Writes its first view: a copy of the second, or a binary `operation` of the other two."""

    size: Triple
    views: tuple[View, ...]
    operation: str = ""
    fuse: str = ""  # a binary operation that combines the old value with the new
