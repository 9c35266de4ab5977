"""What each accelerator demands of a QDQ model. All take 8 bits, and one scale for each activation tensor."""

from dataclasses import dataclass

from ..read.source import Node, Value


@dataclass(frozen=True)
class Profile:
    # The operators that can read and write a zero point. None is all of them, and the model's inputs too.
    asymmetric: frozenset[str] | None = None
    power_of_two: bool = False  # every scale, also of weights
    transposed_by_channel: bool = True  # whether ConvTranspose may have a scale for each filter
    ti_scale_type: int | None = None  # the quantization_scale_type with which TI's compiler takes the file

    def allows_zero_point(self, value: Value) -> bool:
        return self.asymmetric is None or all(map(self._takes_zero_point, [value.producer, *value.consumers]))

    def _takes_zero_point(self, node: Node | None) -> bool:
        if node is None or node.op_type not in (self.asymmetric or ()):
            return False
        return node.op_type not in ("Gemm", "MatMul") or node.input(1).constant is not None


_TI_ASYMMETRIC = {
    "Conv",
    "Gemm",
    "MatMul",
    "Add",
    "Concat",
    "Softmax",
    "LayerNormalization",
    "Reshape",
    "Flatten",
    "Transpose",
}
_TI = Profile(frozenset(_TI_ASYMMETRIC), transposed_by_channel=False, ti_scale_type=4)
_TDA4VM = Profile(frozenset(), power_of_two=True, transposed_by_channel=False, ti_scale_type=1)

PROFILES = {
    "generic": Profile(),
    "symmetric": Profile(frozenset()),
    **dict.fromkeys(("am62a", "am67a", "am68a", "am69a"), _TI),
    **dict.fromkeys(("am68pa", "tda4vm"), _TDA4VM),
}
