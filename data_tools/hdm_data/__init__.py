"""Readers of data files: files in, arrays out."""

from hdm_data.dataset import DataError, Dataset
from hdm_data.discovery import read, splits

__all__ = ["DataError", "Dataset", "read", "splits"]
