"""A small Hub on loopback, in memory: as much of the HTTP API as uploading and loading by id use."""

import hashlib
import json
import re
from base64 import b64decode
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from huggingface_hub import RepoCard

WRITER, READER = "stand-in-writer", "stand-in-reader"  # the tokens of the user "me", who is in "my-team"
REPO = r"(?P<name>[^/]+/[^/]+)"
API = rf"/api/(?P<kind>model|dataset|space)s/{REPO}"


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    commits: list = field(default_factory=list)  # the paths that each one touched

    @property
    def commit(self):
        return digest(repr(sorted((name, digest(content)) for name, content in self.files.items())).encode())


def digest(content):
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class StandInHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.repos = {}  # by kind and id
        self.is_full = False
        self.has_paid_plan = True


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        address = urlsplit(self.path)
        self.query = parse_qs(address.query)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        routes = {
            "/api/whoami-v2": self.whoami,
            "/api/validate-yaml": self.validate_card,
            "/api/repos/create": self.create,
            rf"{API}(?:/revision/[^/]+)?": self.describe,
            rf"{API}/preupload/main": self.preupload,
            rf"{API}/commit/main": self.commit,
            rf"{API}/tree/[^/]+/?(?P<path>.*)": self.tree,
            rf"{API}/paths-info/[^/]+": self.paths_info,
            rf"/(?:(?P<kind>dataset|space)s/)?{REPO}/resolve/[^/]+/(?P<path>.+)": self.download,
        }
        for pattern, route in routes.items():
            if found := re.fullmatch(pattern, unquote(address.path)):
                parts = found.groupdict()
                if "name" in parts:
                    self.name = parts.pop("name")
                    self.repo = self.server.repos.get((parts.pop("kind") or "model", self.name))
                    if not self.repo or (self.repo.private and self.token not in (WRITER, READER)):
                        return self.refuse(404, "RepoNotFound")
                return route(**parts)
        return self.refuse(404, "EntryNotFound")

    do_GET = do_HEAD = do_POST = handle_any

    def whoami(self):
        if self.token not in (WRITER, READER):
            return self.refuse(401, "Invalid token")
        role = "write" if self.token == WRITER else "read"
        return self.reply({"name": "me", "orgs": [{"name": "my-team"}], "auth": {"accessToken": {"role": role}}})

    def validate_card(self):
        models = RepoCard(json.loads(self.body)["content"]).data.get("model-index") or []
        datasets = [result["dataset"]["type"] for model in models for result in model["results"]]
        errors = [{"message": name} for name in datasets if not re.fullmatch(r"([\w-]+/)?[\w.-]+", name, re.ASCII)]
        self.reply({"errors": errors}, 400 if errors else 200)

    def create(self):
        if self.token != WRITER:
            return self.refuse(403, "Forbidden")
        asked = json.loads(self.body)
        kind, name = asked.get("type", "model"), f"{asked['organization'] or 'me'}/{asked['name']}"
        if kind == "space" and not self.server.has_paid_plan:
            return self.refuse(402, "Payment required")
        status = 409 if (kind, name) in self.server.repos else 200
        self.server.repos.setdefault((kind, name), Repo(asked.get("visibility") == "private"))
        return self.reply({"url": f"{self.server.address}/{'' if kind == 'model' else kind + 's/'}{name}"}, status)

    def describe(self):
        files = [{"rfilename": name} for name in self.repo.files]
        self.reply({"id": self.name, "sha": self.repo.commit, "private": self.repo.private, "siblings": files})

    def preupload(self):
        files = json.loads(self.body)["files"]
        self.reply({"files": [{"path": it["path"], "uploadMode": "regular", "shouldIgnore": False} for it in files]})

    def commit(self):
        if self.token != WRITER or self.server.is_full:
            return self.refuse(403, "Storage limit reached")
        _, *lines = map(json.loads, self.body.splitlines())
        self.repo.commits.append([line["value"]["path"] for line in lines])
        for line in lines:
            if line["key"] == "file":
                self.repo.files[line["value"]["path"]] = b64decode(line["value"]["content"])
            elif line["key"] == "deletedFile":
                del self.repo.files[line["value"]["path"]]
        commit = self.repo.commit
        return self.reply({"commitUrl": f"{self.server.address}/{self.name}/commit/{commit}", "commitOid": commit})

    def entries(self):
        files = self.repo.files
        folders = {name[: slash.start()] for name in files for slash in re.finditer("/", name)}
        return [{"type": "directory", "path": name, "oid": "0" * 40} for name in folders] + [
            {"type": "file", "path": name, "size": len(content), "oid": digest(content)}
            for name, content in files.items()
        ]

    def tree(self, path):
        below = ".+" if self.query.get("recursive", [""])[0].lower() == "true" else "[^/]+"
        pattern = re.escape(path and f"{path}/") + below
        found = [entry for entry in self.entries() if re.fullmatch(pattern, entry["path"])]
        if found or not path:
            return self.reply(found)
        return self.refuse(404, "EntryNotFound")

    def paths_info(self):
        paths = parse_qs(self.body.decode())["paths"]
        self.reply([entry for entry in self.entries() if entry["path"] in paths])

    def download(self, path):
        headers = {"X-Repo-Commit": self.repo.commit}
        if path not in self.repo.files:
            return self.reply({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        return self.reply(self.repo.files[path], 200, headers | {"ETag": f'"{digest(self.repo.files[path])}"'})

    def refuse(self, status, cause):
        self.reply({"error": cause}, status, {"X-Error-Code": cause})

    def reply(self, content, status=200, headers=None):
        body = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(body),
            **(headers or {}),
        }.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
