"""From whole-slide pathology images to reproducible study results."""

__version__ = "0.5.0"
