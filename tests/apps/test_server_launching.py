"""Other ways to start: MONAI Label's own command, and with authentication."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import jwt
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from label_server import Server, dice, running, voxels
from starlette.responses import Response

from calipers.apps.label.guard import MAX_UPLOAD_BYTES, Guard
from calipers.phantoms.fetal_head import random_head


def test_monai_labels_own_command_by_the_documented_recipe(tmp_path):
    picture, ellipse = random_head(0)
    for name in ("app", "studies"):
        (tmp_path / name).mkdir()
    cv2.imwrite(str(tmp_path / "studies/a.png"), picture)
    (tmp_path / "app/main.py").write_text("from calipers.apps.main import CalipersApp\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--conf task fetal-head --host 127.0.0.1 --port {port} --uvicorn_app calipers.apps.server:app"
    command = [sys.executable, "-m", "monailabel.main", "start_server", "--app", "app", "--studies", "studies"]
    server = Server("fetal-head", tmp_path / "studies")
    server.url, server.process = f"http://127.0.0.1:{port}", subprocess.Popen(command + options.split(), cwd=tmp_path)
    try:
        while server.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.2)
        assert dice(voxels(server.infer("fetal_head", "a")[0])[0], ellipse.mask(*picture.shape)) > 0.96
        assert server.request("GET", "/info/", headers={"Origin": "http://example.org"}).status_code == 403
    finally:
        server.close()


def test_with_authentication_only_signed_users_in_their_roles_are_served(tmp_path):
    key, other_key = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    pem = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)

    class Realm(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"public_key": "".join(pem.decode().splitlines()[1:-1])}).encode())

    def signed(by):
        claims = {"preferred_username": "annotator1", "realm_access": {"roles": ["monailabel-user"]}}
        return {"Authorization": f"Bearer {jwt.encode(claims, by, 'RS256')}", "Host": "labels.example.org"}

    with HTTPServer(("127.0.0.1", 0), Realm) as realm:
        threading.Thread(target=realm.serve_forever, daemon=True).start()
        env = {"MONAI_LABEL_AUTH_ENABLE": "true", "MONAI_LABEL_AUTH_REALM_URI": f"http://127.0.0.1:{realm.server_port}"}
        with running("fetal-head", tmp_path, env={**os.environ, **env, "no_proxy": "127.0.0.1"}) as server:
            assert server.client().auth_enabled()
            for path in ("/info/", "/datastore/", "/measurements.csv"):
                replies = [server.request("GET", path, headers=sent) for sent in ({}, signed(other_key), signed(key))]
                assert [reply.status_code for reply in replies] == [401, 401, 200]
            assert server.request("POST", "/train/fetal_head", headers=signed(key)).status_code == 403
        realm.shutdown()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--host", "0.0.0.0"], "Set up authentication"),
        (["--studies", "missing"], "does not exist"),
        (["--model", "left_ventricle"], "not for fetal-head"),
        (["--port", "BUSY"], "choose another with --port"),
    ],
)
def test_a_bad_start_names_its_cause(tmp_path, options, cause):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        options = [str(busy.getsockname()[1]) if option == "BUSY" else option for option in options]
        command = [sys.executable, "-m", "calipers", "serve", "fetal-head", "--studies", ".", *options]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert finished.returncode != 0
    assert cause in finished.stderr
    assert "Traceback" not in finished.stderr


@pytest.mark.parametrize(
    ("client", "length", "status"),
    [("::1", MAX_UPLOAD_BYTES, 200), ("::1", MAX_UPLOAD_BYTES + 1, 413), ("192.0.2.7", 1, 403)],
)
def test_the_guard_judges_the_caller_and_the_declared_size(client, length, status):
    headers = {b"host": b"[::1]:8000", b"content-type": b"multipart/form-data", b"content-length": b"%d" % length}
    scope = {"type": "http", "server": ("::1", 8000), "client": (client, 1), "headers": list(headers.items())}
    sent = []

    async def send(message):
        sent.append(message)

    asyncio.run(Guard(Response(), users_log_in=False)(scope, None, send))
    assert sent[0]["status"] == status
