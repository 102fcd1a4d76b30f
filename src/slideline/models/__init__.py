"""Networks, training, export, runtimes and model cards."""

import os
from pathlib import Path

# Read when TensorFlow loads. Without oneDNN, bfloat16 crawls. With it but without AVX-512, a batch of one image does.
_CPU = Path("/proc/cpuinfo")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0" if _CPU.exists() and "avx512" not in _CPU.read_text() else "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
