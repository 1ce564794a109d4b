"""A model hub on loopback, with the three routes that `huggingface_hub` downloads by."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from huggingface_hub import constants

_API = re.compile(r"/api/(models|datasets)/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+))?")
_FILE = re.compile(r"/(?:(datasets)/)?([^/]+/[^/]+)/(resolve)/([^/]+)/(.+)")


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def _reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(body)}).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        path, hub = urlsplit(self.path).path, self.server
        if not (match := _API.fullmatch(path) or _FILE.fullmatch(path)):
            return self._reply(404)
        kind, name, route, revision, *file = (part and unquote(part) for part in match.groups())
        if (revisions := hub.repositories.get(f"{kind or 'models'}/{name}")) is None:
            return self._reply(404, X_Error_Code="RepoNotFound")
        if (found := revisions.get(revision or "main")) is None:
            return self._reply(404, X_Error_Code="RevisionNotFound")
        commit, files = found
        ids = {name: hashlib.sha1(data).hexdigest() for name, data in files.items()}
        if route == "tree":
            rows = [{"type": "file", "path": n, "size": len(files[n]), "oid": ids[n]} for n in ids]
            return self._reply(200, json.dumps(rows).encode())
        if route != "resolve":
            return self._reply(200, json.dumps({"id": name, "sha": commit}).encode())
        if file[0] not in files:
            return self._reply(404, X_Error_Code="EntryNotFound", X_Repo_Commit=commit)
        hub.downloaded += file * (self.command == "GET")
        return self._reply(200, files[file[0]], X_Repo_Commit=commit, ETag=f'"{ids[file[0]]}"')

    def do_HEAD(self):
        self.do_GET()


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.repositories, self.downloaded = {}, []

    def push(self, repository, files, branch="main"):
        """Makes a commit of a folder, or of paths or bytes by name, and returns its hash."""
        if isinstance(files, Path):
            files = {str(p.relative_to(files)): p for p in files.rglob("*") if p.is_file()}
        files = {n: f.read_bytes() if isinstance(f, Path) else f for n, f in files.items()}
        revisions = self.repositories.setdefault(repository, {})
        commit = hashlib.sha1(f"{repository} {len(revisions)}".encode()).hexdigest()
        revisions[branch] = revisions[commit] = commit, files
        return commit


@contextmanager
def serving(monkeypatch, home):
    """Points the real client at a new hub: in child processes, and in this one, where the client
    has read its variables already. No token of the user's is sent."""
    with Hub() as hub:
        url = f"http://127.0.0.1:{hub.server_port}"
        switches = {"HF_HUB_DISABLE_TELEMETRY": True, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True}
        shared = switches | {"HF_HUB_OFFLINE": False, "HF_HUB_CACHE": str(home / "hub")}
        for name, value in (shared | {"HF_ENDPOINT": url, "HF_HOME": home}).items():
            monkeypatch.setenv(name, str(value))
        template = url + "/{repo_id}/resolve/{revision}/{filename}"
        shared |= {"ENDPOINT": url, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        for name, value in shared.items():
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        yield hub
        hub.shutdown()
