"""One long job, in a process of its own. It reads the job from stdin, and writes lines of JSON."""

import json
import signal
import sys
from pathlib import Path
from typing import Any

import crowdfield
from crowdfield.app.projects import PUBLIC, Project


def say(text: str, kind: str = "stage") -> None:
    print(json.dumps({kind: text}), flush=True)


def fit(project: Project) -> None:
    given = project.inputs()
    options = {"above": given.pop("above")} if "above" in given else {}
    project.saved.fit(**given, options=options, progress=say)


def demo(project: Project) -> None:
    project.saved.demo(progress=say)


def update(project: Project, **trust: list[str]) -> None:
    """With the files that are waiting; or with none, to believe or retire observers."""
    waiting = {
        kind: [] if trust else project.files(f"new-{kind}") for kind in ("readings", "reference")
    }
    given: dict[str, Any] = {kind: files or None for kind, files in waiting.items()}
    given |= trust
    project.saved.update(**given, progress=say)
    for kind, files in waiting.items():
        for file in files:
            project.keep(file, kind, file.name)
    if trust and project.files("readings"):  # so that fitting afresh does not forget them
        kept = {name: [*project.choices.get(name, []), *ids] for name, ids in trust.items()}
        project.choose(project.choices | kept)


def fetch(project: Project, place: str, **keywords: Any) -> None:
    crowdfield.fetch(place, project.folder, progress=say, **keywords)
    refresh(project)


def refresh(project: Project) -> None:
    for problem in crowdfield.refresh(project.folder, progress=say).problems.values():
        say(problem, "warning")


def publish(project: Project) -> None:
    outputs = project.saved.load().outputs
    (project.folder / "exports").mkdir(exist_ok=True)
    for number, output in enumerate(outputs):
        say(f"Writing the public page on {output}")
        page = project.folder / (f"exports/public-{number + 1}.html" if number else PUBLIC)
        project.saved.report(page, output=output, anonymous=True)


def export(project: Project) -> None:
    exports = project.folder / "exports"
    exports.mkdir(exist_ok=True)
    say("Writing the list of visits")
    project.saved.ask("check", out=exports / "visits.geojson")
    say("Writing the map")
    project.saved.map(out=exports / "map.nc")
    project.saved.map(out=exports / "map.png", output=project.saved.load().outputs[0])


JOBS = {each.__name__: each for each in (fit, demo, update, fetch, refresh, publish, export)}


def main() -> None:
    # Cancelling unwinds the stack, so that a folder drops its half-written files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    job = json.load(sys.stdin)
    project = Project("", Path(job.pop("folder")))
    try:
        JOBS[job.pop("job")](project, **job)
    except crowdfield.InputError as error:
        say(str(error), "problem")
    except KeyboardInterrupt:
        sys.exit(1)


if __name__ == "__main__":
    main()
