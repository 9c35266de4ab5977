"""Sizes that are settled at run time, named so that they can be recognised again and cancelled.

A size is an int. An unknown one is a code from a range that no real size reaches, so arrays of sizes are plain int64
arrays, which any operator that only moves data can work on. A code stands for a product such as 12 x batch x height.
"""

from collections import Counter
from collections.abc import Iterable

_FIRST_CODE = 0x5A5A << 44

_Product = tuple[int, tuple[int, ...]]  # a factor, and the codes of independent unknowns in rising order


class Sizes:
    def __init__(self) -> None:
        self._products: list[_Product] = []
        self._codes: dict[_Product, int] = {}

    def is_unknown(self, size: int) -> bool:
        return 0 <= size - _FIRST_CODE < len(self._products)

    def new(self) -> int:
        return self._encode((1, (_FIRST_CODE + len(self._products),)))

    def product(self, sizes: Iterable[int]) -> int:
        factor, unknowns = 1, list[int]()
        for size in sizes:
            its_factor, its_unknowns = self._decode(size)
            factor *= its_factor
            unknowns += its_unknowns
        return self._encode((factor, tuple(sorted(unknowns))))

    def quotient(self, dividend: int, divisor: int) -> int:
        """A new unknown, unless the division provably leaves no remainder."""
        (factor, above), (by, below) = self._decode(dividend), self._decode(divisor)
        if by == 0 or factor % by or Counter(below) - Counter(above):
            return self.new()
        return self._encode((factor // by, tuple(sorted((Counter(above) - Counter(below)).elements()))))

    def factors(self, size: int) -> tuple[int, ...]:
        """A number, followed by the unknowns that it is multiplied by."""
        factor, unknowns = self._decode(size)
        return factor, *unknowns

    def _decode(self, size: int) -> _Product:
        return self._products[size - _FIRST_CODE] if self.is_unknown(size) else (size, ())

    def _encode(self, product: _Product) -> int:
        if not product[0] or not product[1]:
            return product[0]
        if product not in self._codes:
            self._codes[product] = _FIRST_CODE + len(self._products)
            self._products.append(product)
        return self._codes[product]
