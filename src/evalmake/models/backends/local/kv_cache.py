"""The KV cache of generation: the keys and values of each running sequence, one row for each."""

from torch import Tensor


class KVCache:
    """Each layer has one tensor of keys and one of values, shaped [rows, heads, columns, head size]."""

    def __init__(self) -> None:
        self.rows = 0
        self.columns = 0
        """The tokens that a row can hold. A change of `rows` or `columns` takes effect in `layer`."""
        self._keys: dict[int, Tensor] = {}
        self._values: dict[int, Tensor] = {}

    def layer(self, layer: int, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """The layer's cached keys and values. `key` and `value` give the heads, head size, dtype and device.

        Resizing one layer at a time means that the old cache and the new one are never both in memory whole.
        """
        self._keys[layer] = self._resized(self._keys.get(layer), key)
        self._values[layer] = self._resized(self._values.get(layer), value)
        return self._keys[layer], self._values[layer]

    def copy_row(self, source: int, target: int, length: int) -> None:
        for tensor in (*self._keys.values(), *self._values.values()):
            tensor[target, :, :length] = tensor[source, :, :length]

    def _resized(self, old: Tensor | None, like: Tensor) -> Tensor:
        shape = (self.rows, like.shape[1], self.columns, like.shape[2])
        if old is not None and old.shape == shape:
            return old
        new = like.new_zeros(shape)
        if old is not None:
            overlap = tuple(slice(min(sizes)) for sizes in zip(shape, old.shape, strict=True))
            new[overlap] = old[overlap]
        return new
