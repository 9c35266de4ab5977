"""The CPUs that the option target_cpu names. A target steers the quantizer's choices, and never a kernel's result."""

from difflib import get_close_matches
from typing import NamedTuple

from .. import _engine


class Cpu(NamedTuple):
    family: str  # of kernels
    gigahertz: float
    pace: float = 1.0  # beside the core for which the family's rates are stated

    def milliseconds(self, cycles: float) -> float:
        return cycles / self.gigahertz / self.pace / 1e6


DEFAULT_CPU = "avx2"  # for estimates, whatever CPU compiles
# Artifacts without a target meet CPUs with a dot product and without, so the quantizer weighs one of each.
DEFAULT_FAMILIES = ("avx2", "avx512vnni")

_IN_ORDER = 0.6  # a Cortex-A53 beside an A72, or an A55 beside an A76, by their multiply pipes
_BOARDS = {
    **dict.fromkeys(("tda4vm", "tda4vl", "tda4vh", "am68pa", "am68a", "am69a"), Cpu("neon", 2.0)),
    **dict.fromkeys(("j721e", "j721s2", "j784s4"), Cpu("neon", 2.0)),
    **dict.fromkeys(("am62", "am62a", "am67a", "j722s", "rpi3"), Cpu("neon", 1.4, _IN_ORDER)),
    "imx8mp": Cpu("neon", 1.8, _IN_ORDER),
    "imx93": Cpu("neondot", 1.7, _IN_ORDER),
    "rpi4": Cpu("neon", 1.8),
    **dict.fromkeys(("rpi5", "rk3588"), Cpu("neondot", 2.4)),
}
CPUS = {name: Cpu(name, 2.0 if name.startswith("neon") else 3.0) for name in _engine.known_families()} | _BOARDS


def cpu_named(name: str | None) -> Cpu:
    key = (name or DEFAULT_CPU).lower()
    if key not in CPUS:
        near = "".join(f"did you mean '{match}'? Otherwise " for match in get_close_matches(key, CPUS, 1))
        raise _engine.Error(f"option 'target_cpu' is '{name}'; {near}choose from {', '.join(CPUS)}")
    return CPUS[key]
