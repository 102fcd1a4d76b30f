"""From whole-slide pathology images to reproducible study results."""

__version__ = "0.4.2"
