"""A family is a tuned kernel skeleton with its planner, and the YAML keys that specialise it. None names an op."""

from generator.families import contraction, copy, custom, loop, map, normalise, reduce, resample, scan, topk, window
from generator.families.base import Family

FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        contraction.ContractionFamily(),
        copy.CopyFamily(),
        custom.CustomFamily(),
        loop.LoopFamily(),
        map.MapFamily(),
        normalise.NormaliseFamily(),
        reduce.ReduceFamily(),
        resample.ResampleFamily(),
        scan.ScanFamily(),
        topk.TopkFamily(),
        window.WindowFamily(),
    )
}
