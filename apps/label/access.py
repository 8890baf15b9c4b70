"""What every route needs: the project, and who is asking."""

from fastapi import Depends
from monailabel.config import settings
from monailabel.endpoints.user.auth import RBAC, User
from monailabel.interfaces.utils.app import app_instance
from pydantic import BaseModel, Field

from calipers.apps.label.project import Project

USER = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_USER))
ANNOTATOR = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ANNOTATOR))
ADMIN = Depends(RBAC(settings.MONAI_LABEL_AUTH_ROLE_ADMIN))


class ClientOptions(BaseModel):
    client_id: str | None = Field(default=None, max_length=200)

    def name(self, user: User) -> str:
        return user.username if settings.MONAI_LABEL_AUTH_ENABLE else self.client_id or ""


def current_project() -> Project:
    return app_instance().project
