"""What wrapping needs of a torch module that stands for another library's model."""

from abc import ABC, abstractmethod
from pathlib import Path

from torch import Tensor, nn


class ForeignModule(nn.Module, ABC):
    name: str
    architecture: str

    @abstractmethod
    def original(self) -> nn.Module:
        """The model with nothing of ours in its place, to check this one against."""

    @abstractmethod
    def own_weights(self) -> dict[str, Tensor]:
        """In that library's form and order."""

    @abstractmethod
    def require_file_name(self, path: Path) -> None:
        """Raises unless `as_bytes` can write such a file."""

    @abstractmethod
    def as_bytes(self, path: Path) -> bytes:
        """A file that the library loads."""
