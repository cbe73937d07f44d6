"""A stand-in for the few parts of mlir-aie that a host runtime builds on.

It has the newest signatures, or with STAND_IN=march those of March 2026.
"""

import os

NEWEST = os.environ.get("STAND_IN") != "march"
