"""Workarounds for faults in the libraries that we build on, each with its reason."""

from __future__ import annotations

import os
import sys
from functools import partial
from types import SimpleNamespace


def let_monai_label_import() -> None:
    """MONAI Label 0.8.5 imports pydicom-seg, which needs a module that pydicom 3 merged into `pydicom.uid`."""
    import pydicom.uid

    sys.modules.setdefault("pydicom._storage_sopclass_uids", pydicom.uid)


def let_monai_label_start_jobs() -> None:
    """MONAI Label 0.8.5 reads PYTHONPATH before each job, and the job never starts if it is unset."""
    os.environ.setdefault("PYTHONPATH", "")


def let_monai_label_verify_tokens() -> None:
    """MONAI Label 0.8.5 names no algorithm to PyJWT 2, which then rejects every token. Keycloak signs with RS256."""
    import jwt
    from monailabel.endpoints.user import auth

    auth.jwt = SimpleNamespace(decode=partial(jwt.decode, algorithms=["RS256"]))
