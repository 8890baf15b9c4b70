"""The file that MONAI Label loads from an app's folder."""

from calipers.apps.app import CalipersApp

__all__ = ["CalipersApp"]
