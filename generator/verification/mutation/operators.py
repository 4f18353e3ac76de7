"""The mutation operators, each of which finds its sites by regular expression."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import PurePosixPath

from generator.support.files import compute_digest
from generator.verification.mutation.call_graph import CppDefinition

# Bounds that are known only at run time. Constants begin with a capital, or with k and a capital.
_BOUND = r"(?!k?[A-Z])[\w.]*(?i:end|count|length|size|extent|items|rows|columns|height|tail|perBlock|\.m|\.n)\b"
_STRIDE = r"(?:\w+(?:\[\w+\])?\.)*\w*(?i:stride|pitch|step|inside|innerSize)(?:\.value|\[\w+\])?(?![\w.(\[<])"
_OFFSET = r"\w*(?i:offset|rowStart|first|source|target|item|index|element|point|pixel|row|run|rowPitch|rowLanes)"
_GLOBAL = r"(?:block|arams\.|[oO]ffset|get\w+\()"  # unlike an index within a block, it grows with the tensor
_ACCUMULATOR = r"[\w.]*(?i:total|sum|accumulators)(?:\[\w+\])*"
_STORE = r"(?:\w[\w.<>\[\](), ]*\.)?(?:store\w*|write\w*|applyEpilogue|endStep|set|atomicAdd)(?:<.*>)?\("
_ELEMENT = r"(?:output|target|\w*artials|static_cast<.*\*>\(.*\)|params\.\w+)\[.*\] = "
_STATEMENT = r"OPGEN_TRY|(?!static_assert)[a-z][\w.:>\[\]-]*(?:\(| [-+*/|&]?= )"  # a call or an assignment
_ADDITION = r'(?<!") \+(?= (?![^;]*(?:"|string\(|format\w+\()))'  # not a concatenation
_SUBTRACTION = r" -(?= (?![\w.>-]*(?:begin|data)\b))"  # not of two iterators

# Mutants of the operator "half" call this. Values of other types pass unchanged.
PRELUDE = """#include <cuda_fp16.h>
template <typename T> T throughHalf(T value) { return value; }
inline float throughHalf(float value) { return __half2float(__float2half_rn(value)); }
"""


@dataclass(frozen=True)
class MutationOperator:
    name: str
    rewrites: tuple[tuple[str, str], ...]  # patterns within a line, and their replacements
    may_overrun: bool = False  # its only effect may be an out-of-bounds read, which only the sanitizers detect


KERNEL_OPERATORS = (
    MutationOperator("past", ((rf" < (?={_BOUND})", " <= "), (rf" >= (?={_BOUND})", " > ")), may_overrun=True),
    MutationOperator("short", ((rf" (<|>=) (?={_BOUND})", r" + 1 \1 "),)),
    MutationOperator("barrier", ((r"(?:__syncthreads|cpAsyncWait<.*>)\(\);", ";"),)),
    MutationOperator("stride", ((rf"(?<= \* )({_STRIDE})", r"(\1 + 1)"),), may_overrun=True),
    MutationOperator("narrow", ((rf"\b(uint32_t {_OFFSET} = )([^;\n]*{_GLOBAL}[^;\n]*);", r"\1uint16_t(\2);"),)),
    MutationOperator(
        "half",
        (
            (rf"\b({_ACCUMULATOR}) \+= ([^;]+);", r"\1 = throughHalf(\1 + (\2));"),
            (r"(?:(?<== )|(?<=return )|(?<=  ))((?:fmaf|\w+::combine|\w+::step)\([^;]*\));", r"throughHalf(\1);"),
        ),
    ),
    MutationOperator(
        "start",
        (
            (r"\b\w+::start\(\)", r"decltype(\g<0>){7}"),
            (rf"(?<= )({_ACCUMULATOR}|centre|result|localCount) = (?:0|\{{\}});", r"\1 = {1};"),
            (r"-FLT_MAX|-INFINITY|INT32_MIN(?=;)", "0.0f"),
            (r"(?<=for \()((?:uint32_t|int) \w+) = 0(?=; \w+ < [a-z][\w.]*[a-z]\b)(?!; \w+ < k[A-Z])", r"\1 = 1"),
        ),
    ),
    MutationOperator("unwritten", ((rf"^( +)(?={_STORE}|{_ELEMENT})", r"\1if (false) "),)),
)

# clang-format surrounds a binary operator with whitespace, unlike a template bracket, a pointer or a reference.
PLANNER_OPERATORS = (
    MutationOperator("boundary", ((r" ([<>])(?=\s)", r" \1="), (r" ([<>])=(?=\s)", r" \1"))),
    MutationOperator("negation", ((r" ==(?=\s)", " !="), (r" !=(?=\s)", " =="))),
    MutationOperator("connector", ((r" &&(?=\s)", " ||"), (r" \|\|(?=\s)", " &&"))),
    MutationOperator("arithmetic", ((_ADDITION, " -"), (rf"{_SUBTRACTION}| \*(?= )", " +"), (" /(?= )", " *"))),
    MutationOperator("deletion", ((rf"(?<![^;{{}}\s]\n)^( +)(?={_STATEMENT})", r"\1if (false) "),)),
)


@dataclass(frozen=True)
class Mutant:
    name: str  # FILE.DEFINITION.OPERATOR.NUMBER
    operator: MutationOperator
    definition: CppDefinition
    file_text: str  # after the mutation
    line: str


def generate_mutants(definitions: Iterable[CppDefinition], operators: Sequence[MutationOperator]) -> dict[str, Mutant]:
    mutants = {}
    counts: Counter[str] = Counter()
    for definition, operator in product(sorted(definitions, key=lambda each: (each.path, each.start)), operators):
        text = definition.file_text
        prefix = f"{PurePosixPath(definition.path).stem}.{definition.name}.{operator.name}"
        for start, end, replacement in sorted(
            (definition.start + match.start(), definition.start + match.end(), match.expand(template))
            for pattern, template in operator.rewrites
            for match in re.finditer(pattern, definition.code, re.MULTILINE)
        ):
            counts[prefix] += 1
            name = f"{prefix}.{counts[prefix]}"
            mutated = text[:start] + replacement + text[end:]
            line = mutated[text.rfind("\n", 0, start) + 1 :].partition("\n")[0].strip()
            mutants[name] = Mutant(name, operator, definition, mutated, line)
    return mutants


def sample_mutants(families: Mapping[Mutant, str], count: int | None, seed: int) -> list[Mutant]:
    """Samples the keys of `families`, stratified by family and operator. Added sites change the sample little."""
    counts: Counter[tuple[str, str]] = Counter()
    ranks = {}
    for mutant in sorted(families, key=lambda each: compute_digest(f"{seed} {each.name}".encode())):
        ranks[mutant] = counts[families[mutant], mutant.operator.name]
        counts[families[mutant], mutant.operator.name] += 1
    return sorted(sorted(ranks, key=ranks.__getitem__)[:count], key=lambda mutant: mutant.name)
