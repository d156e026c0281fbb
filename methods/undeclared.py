"""What a task holds in place of the features that its method has not asked for."""

from typing import Any, NoReturn

from mnar.datasets.errors import InputError


class UndeclaredFeatures:
    """A stand-in for features, any use of which raises an error that says how to ask for them.

    With None in its place, a method could train without its features and nobody would notice.
    """

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        """Raise an InputError that says the plugin must ask for features before it reads them."""
        raise InputError(
            "This plugin reads features without asking for them. Set needs_features = True on its class, "
            "or uses_features = True on a method that can do without them."
        )

    __array__ = __getitem__ = __iter__ = __len__ = __contains__ = __float__ = __neg__ = __gt__ = __lt__ = _refuse
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = __radd__ = __rsub__ = __rmul__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):  # libraries ask for such names to learn what an object is
            raise AttributeError(name)
        self._refuse()

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as None, so that no model file depends on this class."""
        return type(None), ()
