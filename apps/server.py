"""MONAI Label's web application, made importable. `CalipersApp` secures it when it starts."""

import contextlib
import io

with contextlib.redirect_stdout(io.StringIO()):  # it announces an open CORS policy, which we remove
    from monailabel.app import app

__all__ = ["app"]
