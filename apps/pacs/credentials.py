"""The archive's credentials, which come from the environment and appear in no message."""

import os
import subprocess
import threading

from requests import PreparedRequest
from requests.auth import AuthBase, HTTPBasicAuth

from calipers.errors import CalipersError

TOKEN_COMMAND = "CALIPERS_DICOMWEB_TOKEN_COMMAND"
_COMMAND_SECONDS = 60


class Token(AuthBase):
    """A bearer token. With a `command` that prints one, it is fetched when first needed, and again once it expires."""

    def __init__(self, token: str = "", command: str = "") -> None:
        self._token, self._command = token.strip(), command
        self._lock = threading.Lock()

    def __call__(self, request: PreparedRequest) -> PreparedRequest:
        with self._lock:
            self._token = self._token or self._printed()
            request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def expire(self, refused: PreparedRequest) -> bool:
        """Drop the token that a request carried. Returns whether another can be had."""
        with self._lock:
            if self._command and refused.headers.get("Authorization") == f"Bearer {self._token}":
                self._token = ""
        return bool(self._command)

    def _printed(self) -> str:
        try:
            ended = subprocess.run(
                self._command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=_COMMAND_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise CalipersError(f"{TOKEN_COMMAND} printed no token within {_COMMAND_SECONDS} s") from None
        if ended.returncode or len(words := ended.stdout.decode("latin-1").split()) != 1:
            raise CalipersError(
                f"{TOKEN_COMMAND} must print a token and nothing else; its status was {ended.returncode}"
            )
        return words[0]


def from_environment() -> AuthBase | None:
    if command := os.environ.get(TOKEN_COMMAND):
        return Token(command=command)
    if token := os.environ.get("CALIPERS_DICOMWEB_TOKEN", "").strip():
        return Token(token)
    if user := os.environ.get("MONAI_LABEL_DICOMWEB_USERNAME"):
        return HTTPBasicAuth(user.encode(), os.environ.get("MONAI_LABEL_DICOMWEB_PASSWORD", "").encode())
    return None
