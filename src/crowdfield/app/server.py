"""The app's addresses, and what each does."""

import inspect
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

import crowdfield
from crowdfield import InputError
from crowdfield.app.commands import command
from crowdfield.app.guard import Guard
from crowdfield.app.jobs import Job
from crowdfield.app.projects import KINDS, PUBLIC, Missing, Project, Workspace
from crowdfield.app.questions import QUESTIONS, summaries

MOST_UPLOAD = 500 * 10**6  # bytes in one file
# What the page may set. None of these names a file, so a fit reads only its project's own.
_CHOICES = {
    *("value", "observer", "item", "time", "lon", "lat", "x", "y", "first", "second", "winner"),
    *("conditions", "group", "criterion", "transform", "crs", "timezone", "unit", "title", "above"),
    *("sheet", "decimal", "dayfirst", "encoding", "missing", "labels", "believe", "retired"),
}
_JOBS = {
    "fit": (),
    "demo": (),
    "update": ("believe", "retired"),
    "fetch": ("place", "since", "quantity", "radius"),
    "refresh": (),
    "publish": (),
    "export": (),
}


class App:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.jobs: dict[str, Job] = {}

    def home(self, _: Request) -> Response:
        listed = [
            {"name": name, "folder": each.folder.name, "fitted": each.fitted}
            for name, each in self.workspace.projects().items()
        ]
        folder = str(self.workspace.folder)
        return JSONResponse({"folder": folder, "projects": listed, "mostUpload": MOST_UPLOAD})

    async def create(self, request: Request) -> Response:
        given = await _body(request, {"name"})
        return JSONResponse({"name": self.workspace.create(str(given.get("name", ""))).name})

    def state(self, request: Request) -> Response:
        project = self._project(request)
        job = self.jobs.get(project.name)
        job_state = job and job.state()  # first, so that an ended job's files are seen
        downloads = project.downloads()
        return JSONResponse(
            {
                "folder": str(project.folder),
                "fitted": project.fitted,
                "fetched": project.fetched,
                "choices": project.choices,
                "files": {kind: [each.name for each in project.files(kind)] for kind in KINDS},
                "downloads": {name: file.stat().st_mtime for name, file in downloads.items()},
                "outputs": list(summaries(project).values()) if project.fitted else [],
                "job": job_state,
            }
        )

    async def upload(self, request: Request) -> Response:
        project = self._idle(request)
        kind, name = request.path_params["kind"], request.query_params.get("name", "")
        if kind in ("stations", "items") and project.files(kind):
            raise InputError(f"There can be only one table of {kind}. Remove the other first.")
        with tempfile.TemporaryDirectory(prefix=".upload-", dir=project.folder) as scratch:
            draft = Path(scratch, "file")
            with draft.open("wb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
                    if file.tell() > MOST_UPLOAD:
                        raise InputError(
                            f"{name} is over the limit of {MOST_UPLOAD // 10**6} MB. Compress it, "
                            "or split it."
                        )
            project.keep(draft, kind, name)
        return JSONResponse({})

    def remove(self, request: Request) -> Response:
        for file in self._idle(request).files(request.path_params["kind"]):
            if file.name == request.query_params.get("name"):
                file.unlink()
        return JSONResponse({})

    async def choose(self, request: Request) -> Response:
        self._idle(request).choose(await _body(request, _CHOICES))
        return JSONResponse({})

    def preview(self, request: Request) -> Response:
        project = self._project(request)
        given = project.inputs()
        given.pop("above", None)
        return JSONResponse(crowdfield.preview(**given) | {"command": _command(project, "fit", {})})

    async def start(self, request: Request) -> Response:
        name = request.path_params["job"]
        if name not in _JOBS:
            raise Missing(name)
        keywords = await _body(request, set(_JOBS[name]))
        project = self._idle(request)
        self.jobs[project.name] = Job(
            name, project.folder, keywords, _command(project, name, keywords)
        )
        return JSONResponse({})

    def cancel(self, request: Request) -> Response:
        if job := self.jobs.get(self._project(request).name):
            job.cancel()
        return JSONResponse({})

    async def ask(self, request: Request) -> Response:
        project = self._project(request)
        if request.path_params["question"] not in QUESTIONS:
            raise Missing(request.path_params["question"])
        question: Callable[..., Any] = QUESTIONS[request.path_params["question"]]
        given = await _body(request, set(list(inspect.signature(question).parameters)[1:]))
        return JSONResponse(await run_in_threadpool(question, project, **given))

    def file(self, request: Request) -> Response:
        name = request.path_params["file"]
        if (path := self._project(request).downloads().get(name)) is None:
            raise Missing(name)
        shown = path.suffix == ".html" and "download" not in request.query_params
        return FileResponse(path, filename=None if shown else name)

    @asynccontextmanager
    async def lifespan(self, _: Starlette) -> AsyncIterator[None]:
        yield
        for job in self.jobs.values():
            job.cancel()

    def _project(self, request: Request) -> Project:
        return self.workspace[request.path_params["project"]]

    def _idle(self, request: Request) -> Project:
        project = self._project(request)
        if project.name in self.jobs and self.jobs[project.name].running:
            raise InputError("This project is busy. Wait for it, or cancel what it is doing.")
        return project


def application(workspace: Workspace, port: int) -> Starlette:
    app = App(workspace)
    of_project = [
        Route("/", app.state),
        Route("/files/{kind}", app.upload, methods=["PUT"]),
        Route("/files/{kind}", app.remove, methods=["DELETE"]),
        Route("/choices", app.choose, methods=["PUT"]),
        Route("/preview", app.preview),
        Route("/jobs/{job}", app.start, methods=["POST"]),
        Route("/job", app.cancel, methods=["DELETE"]),
        Route("/ask/{question}", app.ask, methods=["POST"]),
        Route("/results/{file}", app.file),
    ]
    return Starlette(
        routes=[
            Route("/projects", app.home),
            Route("/projects", app.create, methods=["POST"]),
            Mount("/projects/{project}", routes=of_project),
            Mount("/", StaticFiles(packages=[("crowdfield.app", "static")], html=True)),
        ],
        middleware=[Middleware(Guard, port=port)],
        exception_handlers={
            InputError: lambda _, error: JSONResponse({"problem": str(error)}, 400),
            Missing: lambda *_: JSONResponse({"problem": "There is no such project or file."}, 404),
        },
        lifespan=app.lifespan,
    )


async def _body(request: Request, allowed: set[str]) -> dict[str, Any]:
    try:
        given = await request.json()
    except ValueError:
        given = None
    if not isinstance(given, dict) or not given.keys() <= allowed:
        raise InputError(f"Send a JSON object with any of: {', '.join(sorted(allowed))}.")
    return given


def _command(project: Project, job: str, keywords: dict[str, Any]) -> str:
    results = project.results
    match job:
        case "fit":
            given = project.inputs()
            return command("fit", *given.pop("data"), **given, out=results)
        case "update" if not keywords:
            reference = project.files("new-reference")
            return command("update", results, *project.files("new-readings"), reference=reference)
        case "update":
            return command("update", results, **keywords)
        case "fetch":
            given = dict(keywords)
            first = command("fetch", given.pop("place", ""), **given, out=project.folder)
            return f"{first}\n{command('refresh', project.folder)}"
        case "refresh":
            return command("refresh", project.folder)
        case "publish":
            return command("report", results, anonymous=True, out=project.folder / PUBLIC)
        case "export":
            return command("map", results, out=project.folder / "exports" / "map.nc")
    return command("demo", out=results)
