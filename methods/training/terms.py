"""A method's own terms on their way to its curves."""

from collections import defaultdict

from torch import Tensor

VALIDATION = "validation"


class PendingTerms:
    """Values stay on their device until a curve gets its next point, so that no step waits for the host."""

    def __init__(self) -> None:
        self._values: dict[str, list[Tensor | float]] = defaultdict(list)

    def add(self, name: str, value: Tensor | float) -> None:
        if name == VALIDATION:
            raise ValueError(
                f"log_terms: '{VALIDATION}' is reserved for the curve of the validation score. Choose another name"
            )
        if isinstance(value, Tensor) and value.numel() != 1:
            raise ValueError(f"log_terms: '{name}' must be one number, not a tensor of shape {tuple(value.shape)}")
        self._values[name].append(value.detach().reshape(()) if isinstance(value, Tensor) else float(value))

    def means(self) -> dict[str, float]:
        """Of each term's values since the last call."""
        pending, self._values = self._values, defaultdict(list)
        return {name: float(sum(values)) / len(values) for name, values in pending.items()}
