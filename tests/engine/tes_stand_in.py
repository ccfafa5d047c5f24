"""A TES server on the loopback address, which runs executors as plain processes.

With `strict`, every request and answer is checked against `pydantic-tes`, whose models are
generated from GA4GH's published OpenAPI schema.
"""

import json
import os
import signal
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PATH = "/ga4gh/tes/v1/tasks"
UNDER_WAY = ("QUEUED", "RUNNING")


class StandIn(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, *, execute=True, strict=True):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}{PATH.removesuffix('/tasks')}"
        self.execute, self.strict = execute, strict
        self.tasks, self.processes = {}, {}
        self.authorization = None  # the header that it demands
        self.largest_page = 2047
        self.before = self.after = lambda method, path: None  # may give a status to answer with
        self.created = lambda task: None
        self.violations = []
        self.lock = threading.RLock()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        for task in list(self.tasks.values()):
            self.cancel(task)
        assert not self.violations

    def handle_error(self, request, client_address):
        """A client that is killed drops its connections."""

    def check(self, model, message):
        if self.strict:
            from pydantictes import models

            try:
                getattr(models, model).model_validate_json(
                    json.dumps(message), strict=True, extra="forbid"
                )
            except ValueError as error:
                self.violations.append(str(error))
        return message

    def answer(self, method, path, query, body):
        if not path.startswith(PATH):
            return None
        task_id, _, verb = path.removeprefix(PATH).lstrip("/").partition(":")
        view = query.get("view", "MINIMAL")
        if (method, task_id) == ("POST", ""):
            return self.check("TesCreateTaskResponse", {"id": self.create(json.loads(body))})
        if (method, task_id) == ("GET", ""):
            return self.page(query, view)
        if task := self.tasks.get(task_id):
            if (method, verb) == ("POST", "cancel"):
                self.cancel(task)
                return self.check("TesCancelTaskResponse", {})
            if (method, verb) == ("GET", ""):
                return self.view(task, view)
        return None

    def create(self, task):
        self.check("TesTask", task)
        task |= {"id": f"task-{len(self.tasks)}", "state": "QUEUED"}
        self.tasks[task["id"]] = task
        self.created(task)
        if self.execute and task["state"] == "QUEUED":
            threading.Thread(target=self.run, args=(task,), daemon=True).start()
        return task["id"]

    def page(self, query, view):
        start, size = int(query.get("page_token", 0)), int(query.get("page_size", 256))
        if size >= 2048:
            self.violations.append("page_size must be less than 2048")
        end = start + min(size, self.largest_page)
        found = [
            t for t in self.tasks.values() if t["name"].startswith(query.get("name_prefix", ""))
        ]
        page = {"tasks": [self.view(task, view) for task in found[start:end]]}
        page |= {"next_page_token": str(end)} if found[end:] else {}
        return page if view == "MINIMAL" else self.check("TesListTasksResponse", page)

    def view(self, task, view):
        """The schema demands executors of every task, and yet says that MINIMAL has none."""
        self.check("TesTask", task)
        if view == "MINIMAL":
            return {"id": task["id"], "state": task["state"]}
        if view == "FULL" or "logs" not in task:
            return task
        codes = [{"exit_code": log["exit_code"]} for log in task["logs"][0]["logs"]]
        return task | {"logs": [{"logs": codes, "outputs": []}]}

    def run(self, task):
        logs = []
        for executor in task["executors"]:
            with self.lock:
                if task["state"] not in UNDER_WAY:
                    return
                task["state"] = "RUNNING"
                process = self.processes[task["id"]] = subprocess.Popen(
                    executor["command"],
                    env={"PATH": os.defpath, **executor.get("env", {})},
                    cwd=executor.get("workdir"),
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
                logs.append(log := {"exit_code": 0, "stdout": "", "stderr": ""})
                task["logs"] = [{"logs": logs, "outputs": []}]
            with process:
                for line in process.stdout:
                    log["stdout"] += line.decode()
                log["stderr"] = process.stderr.read().decode()
            log["exit_code"] = process.returncode
            if process.returncode:
                break
        with self.lock:
            if task["state"] == "RUNNING":
                task["state"] = "EXECUTOR_ERROR" if process.returncode else "COMPLETE"

    def cancel(self, task):
        with self.lock:
            if task["state"] in UNDER_WAY:
                task["state"] = "CANCELED"
                if process := self.processes.get(task["id"]):
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, data = server.before(self.command, url.path), "{}"
        if server.authorization not in (None, self.headers.get("Authorization")):
            status = 401
        if not status:
            with server.lock:
                answer = server.answer(self.command, url.path, dict(parse_qsl(url.query)), body)
                data = json.dumps(answer or {})
            status = server.after(self.command, url.path) or (404 if answer is None else 200)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
