"""Benchmarks. Importing this holds every library to one thread, so it must come first."""

import os

for _library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "RAYON"):
    os.environ[f"{_library}_NUM_THREADS"] = "1"
os.environ.setdefault("CT2_PACKED_GEMM", "1")
