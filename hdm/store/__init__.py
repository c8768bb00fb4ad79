"""The files that hdm writes, and the migrations of older ones. docs/formats.md describes them."""

from hdm.store.container import FORMAT_VERSION, read, write

__all__ = ["FORMAT_VERSION", "read", "write"]
