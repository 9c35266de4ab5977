"""Models the inner loops of the kernels that no machine at hand can time, and fails if one spills a register.

Usage: model_kernels.py BUILD_FOLDER...

Each folder is a CMake build, for x86-64 or for aarch64. The loops are cut from its object files and given to llvm-mca,
which assumes that every load hits the first cache. Requantization and the set-up of a tile are not included.
"""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

# Multiply-accumulates of one instruction, by its name and its first register.
MULTIPLIES = {
    r"sml?[au]ll?2?\s+v\d+\.8h": 8,
    r"sml?[au]ll?2?\s+v\d+\.4s": 4,
    r"sdot\s": 16,
    r"usmmla\s": 32,
    r"vpdpbusd.*%ymm": 32,
    r"vpdpwssd.*%ymm": 16,
    r"vpdpbusd.*%zmm": 64,
    r"vpdpwssd.*%zmm": 32,
}
STACK = re.compile(r"\[sp\b|\(%r[sb]p\).*%[xyz]mm|%[xyz]mm.*\(%r[sb]p\)|\(%rsp\)")
BRANCH = re.compile(r"(?:j\w+|b|b\.\w+|[ct]bn?z)\s.*?\b([0-9a-f]+) <")
ITERATIONS = 100


@dataclass(frozen=True)
class Loop:
    family: str
    title: str
    function: str  # a pattern for its demangled name
    peaks: dict[str, int]  # each core's multiply-accumulates per cycle with these instructions alone


BYTES = dict.fromkeys(["cortex-a53", "cortex-a55", "cortex-a72"], 8)
SHORTS = dict.fromkeys(BYTES, 4)
LOOPS = [
    Loop("neon", "dense 8-bit, depth 2 or more", r"ShortSums<true>, false, false>::run<3, 4>", BYTES),
    Loop("neon", "dense 8-bit, depth 0 or 1", r"ShortSums<false>, false, false>::run<3, 4>", BYTES),
    Loop("neon", "dense 16-bit", r"ShortLanes>, false, false>::run<4, 4>", SHORTS),
    Loop("neon", "dense 16-bit, sums past 32 bits", r"ShortLanes>, true, false>::run<4, 4>", SHORTS),
    Loop("neon", "depthwise 3 wide", r"SlidingTaps<3, 1>, 4>", SHORTS),
    Loop("neon", "depthwise 3 wide, stride 2", r"SlidingTaps<3, 2>, 4>", SHORTS),
    Loop("neon", "depthwise 5 wide", r"SlidingTaps<5, 1>, 4>", SHORTS),
    Loop("neon", "depthwise 5 wide, stride 2", r"SlidingTaps<5, 2>, 4>", SHORTS),
    Loop("neon", "depthwise 7 wide", r"SlidingTaps<7, 1>, 4>", SHORTS),
    Loop("neondot", "dense 8-bit", r"DotLanes>, false, false>::run<4, 4>", {"cortex-a55": 16}),
    Loop("neondot", "byte planes", r"DotLanes>, true, true>::run<4, 4>", {"cortex-a55": 16}),
    Loop("neoni8mm", "dense 8-bit", r"MatrixWords, false, false>::run<4, 4>", {"neoverse-n2": 64}),
    Loop("neoni8mm", "byte planes", r"MatrixWords, true, true>::run<4, 4>", {"neoverse-n2": 64}),
    Loop("avxvnni", "dense 8-bit", r"dot_bytes.*, false, false>::run<6, 2>", {"alderlake": 64}),
    Loop("avxvnni", "dense 16-bit", r"dot_shorts.*, false, false>::run<6, 2>", {"alderlake": 32}),
    Loop("avxvnni", "Winograd", r"SumStrip.*::run<6, 2>", {"alderlake": 32}),
    Loop("avx512vnni", "Winograd", r"SumStrip.*::run<6, 2>", {"icelake-server": 64}),
    Loop("avx512vnni", "dense 8-bit", r"dot_bytes.*, false, false>::run<6, 4>", {"icelake-server": 128}),
    Loop("avx512vnni", "dense 16-bit", r"dot_shorts.*, false, false>::run<6, 4>", {"icelake-server": 64}),
]


def output_of(*command: str | Path, stdin: str | None = None) -> str:
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def multiplies(instructions: list[str]) -> int:
    return sum(count for line in instructions for pattern, count in MULTIPLIES.items() if re.search(pattern, line))


def inner_loop(listing: str, function: str) -> list[str]:
    """Of the function's loops without a branch inside, the one that multiplies most."""
    loops = []
    for body in listing.split("\n\n"):
        if not re.search(function, body.partition("\n")[0]):
            continue
        lines = {int(at, 16): text for at, text in re.findall(r"^ *([0-9a-f]+):\t(.*)$", body, re.MULTILINE)}
        branches = {at: BRANCH.match(text) for at, text in lines.items()}
        for end, branch in branches.items():
            span = [at for at in lines if branch and int(branch[1], 16) <= at < end]
            if branch and span and not any(branches[at] for at in span):
                closing = lines[end][: branch.start(1)] + "top"
                loops.append([*(lines[at] for at in span), closing])
    if not any(map(multiplies, loops)):
        raise SystemExit(f"found no inner loop in a function like '{function}'")
    return max(loops, key=multiplies)


def cycles(instructions: list[str], triple: str, core: str) -> float:
    tool = shutil.which("llvm-mca-19") or "llvm-mca"
    options = [f"-mtriple={triple}", f"-mcpu={core}", f"-iterations={ITERATIONS}"]
    report = output_of(tool, *options, stdin="\n".join(["top:", *instructions]))
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS


def main(folders: list[str]) -> None:
    print(
        "| Family | Inner loop | Core | Cycles per MAC | At the peak | Share of the peak |\n|---|---|---|---|---|---|"
    )
    spills, modelled = [], False
    for loop in LOOPS:
        objects = [path for folder in folders for path in Path(folder).glob(f"**/kernels_{loop.family}.dir/**/*.o")]
        if not objects:
            continue
        triple = "aarch64-linux-gnu" if loop.family.startswith("neon") else "x86_64-linux-gnu"
        listing = output_of(f"{triple}-objdump", "--disassemble", "--demangle", "--no-show-raw-insn", *objects)
        instructions = inner_loop(listing, loop.function)
        spills += [f"{loop.family} {loop.title}: {line}" for line in instructions if STACK.search(line)]
        for core, peak in loop.peaks.items():
            cost, modelled = cycles(instructions, triple, core) / multiplies(instructions), True
            print(f"| {loop.family} | {loop.title} | {core} | {cost:.4f} | {1 / peak:.4f} | {1 / peak / cost:.0%} |")
    if spills or not modelled:
        raise SystemExit("\n".join(["these use the stack:", *spills]) if spills else __doc__)


if __name__ == "__main__":
    main(sys.argv[1:])
