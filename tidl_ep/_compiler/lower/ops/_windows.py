"""The geometry of a convolution's kernel."""

from dataclasses import dataclass, replace

from ._layers import END


@dataclass(frozen=True)
class Axis:
    """How a kernel moves along one spatial axis."""

    taps: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def cropped_by(self, total: int, mode: str) -> "Axis":
        """The padding of a transposed convolution is cut from its result."""
        before = max(total, 0) // 2 if mode == "SAME_UPPER" else (max(total, 0) + 1) // 2
        return replace(self, before=before, after=max(total, 0) - before)

    def end_from(self, start: int) -> int:
        """The end of the slice that holds what the tap at that offset reads."""
        return start + 1 - self.span or END
