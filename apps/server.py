"""The web application for MONAI Label's own command, as `--uvicorn_app`. `CalipersApp` secures it when it starts."""

from calipers.upstream import monai_label_web_app

app = monai_label_web_app()
