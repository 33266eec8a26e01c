"""The model file: a NumPy ``.npz`` archive of plain arrays under a JSON header, with no pickle."""

from subspan.storage.archive import ModelFile, open_model, write_model

__all__ = ["ModelFile", "open_model", "write_model"]
