"""The public names, arguments and flags. They may be added to, but never changed."""

import dataclasses
import inspect
from importlib.metadata import version

import pytest
import typer.main

import crowdfield
from crowdfield.cli import app

READ = "stations items missing where wide sheet decimal dayfirst encoding"
FIT = (
    "value observer group lon lat x y crs time step timezone item first second winner "
    "features conditions sd precision "
    "reference model transform limits tolerance retired believe shared_error "
    "seed unit title"
)
SIGNATURES = {
    "fit": f"data * {FIT} progress client folder {READ} criterion labels",
    "read": f"paths * value observer item {READ}",
    "preview": "data **",
    "load": "path",
    "fetch": "place folder * since until quantity radius sources points progress",
    "refresh": "folder * progress",
    "evaluate": "data * by folds baselines split hours return_predictions **",
    "CrowdRegressor": "model scale limits",
    "Fit.predict": "self points level above observer",
    "Fit.performance": "self every * pollutant",
    "Fit.correct": "self readings * level **",
    "Fit.response": "self observer",
    "Fit.confusion": "self observer",
    "Fit.explain": "self item",
    "Fit.means": "self by * level above",
    "Fit.compare": "self a b * by paired level",
    "Fit.sample": "self points n * seed",
    "Fit.map": "self * resolution bounds time hours above features crs level every "
    "statistic before after control weather",
    "Fit.change": "self places * before after control weather hours features level",
    "Fit.by_wind": "self wind places * time hours features level",
    "Fit.average": "self areas * time hours above features level",
    "Fit.series": "self places * every statistic time hours above features level",
    "Fit.exceedances": "self places * above every statistic time hours features level",
    "Fit.suggest": "self n * candidates features",
    "Fit.update": "self readings * reference progress client folder **",
    "Fit.report": "self path * map features outline anonymous background tiles credit "
    "change wind by",
    "Fit.save": "self path",
    "Folder": "path",
    "Folder.fit": "self data * options progress **",
    "Folder.demo": "self * seed progress",
    "Folder.update": "self readings * options forget into progress **",
    "Folder.ask": "self question * out forget **",
    "Folder.map": "self * out output forget **",
    "Folder.report": "self out * output forget **",
    "Folder.load": "self",
    "kernels.matern": "smoothness length columns",
    "kernels.squared_exponential": "length columns",
    "kernels.constant": "variance",
    "kernels.linear": "columns",
    "kernels.white": "columns",
}
SETTINGS = {
    **dict.fromkeys(["Crowd", "GP", "HGP", "Trust"], "kernel solver"),
    **dict.fromkeys(["LOB", "NLOB"], "kernel solver slope offset noise"),
    **{"Pooled": "", "General": "eta reach", "Laplace": "variance", "Proximity": "matrix"},
}
DRAWING = "resolution bounds hours above every raster"
PERIODS = "out json time every hours above raster level sheet decimal dayfirst encoding forget"
CHANGE = "before after control weather"
CAUSES = "out json hours raster level plot sheet decimal dayfirst encoding forget"
PAGE = "outline anonymous background tiles credit"
TRUST = "reference retired believe"
FLAGS = {
    "demo": "out seed json quiet verbose",
    "fit": f"out scheduler json quiet verbose {FIT} criterion labels {READ} {DRAWING} {PAGE}",
    "update": f"out scheduler json quiet verbose {TRUST} labels forget {READ} {DRAWING} {PAGE}",
    "fetch": "since out until quantity radius sources points quiet",
    "refresh": "quiet",
    "app": "port browser",
    "check": "out json",
    "calibrate": f"out every pollutant json quiet verbose {FIT} criterion labels {READ}",
    "correct": f"out json level labels {READ} forget",
    "predict": "out json level above observer sheet decimal dayfirst encoding forget",
    "map": f"out output json time {DRAWING} statistic {CHANGE} level crs forget",
    "average": "out json time hours above raster level forget",
    "series": f"{PERIODS} statistic plot",
    "exceedances": f"{PERIODS} statistic",
    "change": f"{CHANGE} {CAUSES}",
    "wind": f"time kind {CAUSES}",
    "means": "by out json level above",
    "compare": "by paired out json level",
    "explain": "out json",
    "report": f"out output json time {DRAWING} {PAGE} {CHANGE} wind places by forget",
    "suggest": "n out json candidates raster forget",
    "evaluate": f"out json quiet by folds baselines split hours predictions "
    f"{FIT} criterion labels {READ}",
    "reproduce": "out seed quiet runs data",
}


def test_the_public_names():
    assert set(dir(crowdfield)) == {name.split(".")[0] for name in SIGNATURES} | {
        *("InputError", "models")
    }
    methods = {name.removeprefix("Fit.") for name in SIGNATURES if name.startswith("Fit.")}
    tables = {"observers", "faults", "readings", "items", "summary", "outputs", "readings_folder"}
    tables |= {"equations", "events", "unconfirmed", "effects", "grades"}
    assert {name for name in vars(crowdfield.Fit) if name[0] != "_"} == methods | tables | {"plot"}
    assert set(crowdfield.models.__all__) == set(SETTINGS)
    for name, settings in SETTINGS.items():
        fields = dataclasses.fields(getattr(crowdfield.models, name))
        assert {field.name for field in fields} >= set(settings.split())
    assert issubclass(crowdfield.InputError, ValueError)
    assert crowdfield.__version__ == version("crowdfield")


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_signatures(name):
    thing, words = crowdfield, []
    for part in name.split("."):
        thing = getattr(thing, part)
    for parameter in inspect.signature(thing).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
            words.append("*")
        words.append("**" if parameter.kind is parameter.VAR_KEYWORD else parameter.name)
    assert words == SIGNATURES[name].split()


def test_the_flags():
    commands = typer.main.get_command(app).commands
    assert set(commands) == set(FLAGS)
    for name, command in commands.items():
        spellings = (parameter.opts[0] for parameter in command.params)
        assert {s.lstrip("-") for s in spellings if s[0] == "-"} == set(
            FLAGS[name].replace("_", "-").split()
        )
        assert f"crowdfield {name}" in command.help
