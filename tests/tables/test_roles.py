import subprocess
import sys

import geopandas
import numpy as np
import pandas as pd
import polars
import pytest
from pandas.testing import assert_frame_equal

from crowdfield.errors import InputError
from crowdfield.tables import combine, prepare, prepare_more, prepare_points, prepare_reference

UTM = "EPSG:32632"


def as_points(table):
    geometry = geopandas.points_from_xy(table["lon"], table["lat"], crs=4326)
    return geopandas.GeoDataFrame(table.drop(columns=["lon", "lat"]), geometry=geometry)


def test_usual_names_are_recognised_and_noted(base):
    names = ["Station ID", "Timestamp", "Longitude (deg)", "LATITUDE", "pm25"]
    [readings] = prepare(base.set_axis(names, axis=1))
    assert_frame_equal(readings.used, prepare(base)[0].used)
    assert "observer = 'Station ID'" in readings.notes[0]


@pytest.mark.parametrize(
    ("extra", "keywords", "message"),
    [
        ({"station": "a"}, {}, "could be the observer: 'sensor_id', 'station'"),
        ({}, {"value": "vaule"}, "no column 'vaule' for value. Did you mean 'value'"),
        ({}, {"features": "lon", "lon": "lon"}, "both lon and features"),
        ({}, {"features": "z*"}, "No column matches 'z"),
        ({"kind": "urban"}, {"features": "kind"}, "Row 0, column 'kind': 'urban' is not a number"),
        ({}, {"lon": None, "time": None}, "Nothing says what"),
        ({}, {"timezone": "Mars/Olympus"}, "not a time zone"),
        ({}, {"crs": UTM}, "cannot describe lon and lat"),
        ({"a": 1, "b": 1}, {"sd": "a", "precision": "b"}, "not both"),
        ({"time": 3}, {}, r"--time none"),
    ],
)
def test_doubtful_roles_are_errors(base, extra, keywords, message):
    with pytest.raises(InputError, match=message):
        prepare(base.assign(**extra), **keywords)


def test_a_named_column_gets_no_second_role(base):
    roles = prepare(base.assign(f1=1, f2=2), features=["lon", "lat", "f*"])[0].roles
    assert (roles.features, roles.place) == (("lon", "lat", "f1", "f2"), None)
    roles = prepare(base.assign(e=1.0, n=2.0), x="e", y="n", crs=UTM)[0].roles
    assert (roles.place, roles.crs, roles.geographic) == (("e", "n"), UTM, False)


def test_each_output_is_screened_alone(base):
    first, second = prepare(base.assign(b=base["value"].shift()), value=["value", "b"])
    assert (len(first.used), len(second.used)) == (2880, 2879)


def test_compound_ids_do_not_collide():
    table = pd.DataFrame({"a": ["1/2", "1", "1"], "b": ["3", "2/3", "A"], "item": 7, "value": 1})
    used = prepare(table, observer=["a", "b"])[0].used
    assert used["observer"].nunique() == 3
    assert (used["observer"][2], used["item"][2]) == ("1/A", 7)


def test_other_kinds_of_table(base):
    expected = prepare(base)[0].used
    assert_frame_equal(prepare(as_points(base))[0].used, expected)
    assert_frame_equal(prepare(polars.from_pandas(base))[0].used, expected)
    [projected] = prepare(as_points(base).to_crs(UTM))
    assert projected.roles.crs == UTM
    assert projected.used["y"].between(5.3e6, 5.4e6).all()


def test_the_callers_table_is_left_alone(base):
    before = base.copy()
    prepare(base, missing=base["value"][0], where="value>10")
    assert_frame_equal(base, before)


def test_references_and_points_come_into_the_crowds_system(base):
    [crowd] = prepare(as_points(base).to_crs(UTM))
    official = base.drop(columns="sensor_id").rename(columns={"lon": "Longitude", "value": "pm"})
    reference = prepare_reference(official, crowd.roles).used
    np.testing.assert_allclose(reference[["x", "y"]], crowd.used[["x", "y"]])
    assert reference["observer"].nunique() == 40
    points = prepare_points(as_points(base).iloc[[9, 3]].drop(columns="time"), crowd.roles)
    assert_frame_equal(points, crowd.used.loc[[9, 3], ["x", "y"]])


def test_a_bad_point_is_named(base):
    points = pd.DataFrame({"lon": [11, 11], "lat": [48, None]}, ["home", "work"])
    with pytest.raises(InputError, match="Row work, column 'lat'"):
        prepare_points(points, prepare(base)[0].roles)


def test_ratings_need_an_item_or_its_features():
    table = pd.DataFrame({"task": [1, 2], "rater": "a", "score": [3, 4], "f": [0.1, 0.2]})
    roles = prepare(table, features="f")[0].roles
    assert list(prepare_points(table[["task"]], roles)) == ["item"]
    assert list(prepare_points(table[["f"]], roles)) == ["feature:f"]
    with pytest.raises(InputError, match="Row 1"):
        prepare_points(pd.DataFrame({"task": [1, None], "f": np.nan}), roles)
    gold = prepare_reference(pd.DataFrame({"task": [2], "truth": [5], "fold": [1]}), roles).used
    assert gold[["item", "value"]].to_numpy().tolist() == [[2, 5]]


@pytest.mark.parametrize("time", ["time", None])
def test_rows_sent_twice_count_once(base, time):
    [old] = prepare(base[:72], time=time)
    both = combine(old, prepare_more(base[:200], old.roles))
    assert both.status.value_counts().to_dict() == {"used": 200, "repeat": 72}
    assert_frame_equal(both.used.reset_index(drop=True), prepare(base[:200], time=time)[0].used)


def test_ids_from_a_file_find_those_of_a_table(save):
    [old] = prepare(pd.DataFrame({"item": [1, 2], "rater": 7, "score": 3}))
    both = combine(old, prepare_more(save("Item,Rater,Score\n2,7,3\n1,7,4\n"), old.roles))
    assert list(both.status) == ["used", "used", "repeat", "used"]
    assert list(both.used["observer"].cat.categories) == [7]


def test_a_plain_file_loads_no_heavy_library(save):
    script = (
        "import sys; from crowdfield.tables import prepare; prepare(sys.argv[1]);"
        "print({'pyproj', 'rasterio', 'shapely', 'python_calamine'} & set(sys.modules))"
    )
    path = save("lon,lat,value\n1,2,3\n")
    assert subprocess.check_output([sys.executable, "-c", script, path]).strip() == b"set()"


def test_roles_may_be_in_the_index(base):
    indexed = base.set_index(["sensor_id", "time"])
    assert_frame_equal(prepare(indexed)[0].used, prepare(base)[0].used)


def test_features_are_not_taken_for_the_raters_of_a_wide_table():
    table = pd.DataFrame({"item": ["q"], "f1": 1, "f2": 2, "f3": 3, "quality": 4})
    assert list(prepare(table, features="f*")[0].used["value"]) == [4]
    wide = table.assign(ann=1, bo=2, cy=3).drop(columns="quality")
    [readings] = prepare(wide, features="f*")
    assert list(prepare_more(wide, readings.roles).used["observer"]) == ["ann", "bo", "cy"]
