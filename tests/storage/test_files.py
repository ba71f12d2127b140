"""Writing is atomic, and a damaged file gives a fit or a DataError."""

import io
import json
import os
import pickle
import stat
import zipfile
from functools import reduce
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from stored_kinds import fit_of, members

import mvglm
from mvglm.storage import archive

SAVED = Path(__file__).parents[1] / "saved"
FILES = [
    SAVED / name
    for name in (
        "format1_clusters.pickle",
        "format1_pandas3.pickle",
        "format2_clusters.pickle",
        "format2_separated.mvglm",
        "format2_mixed.mvglm",
        "format2_pandas3_with_data.mvglm",
    )
]
ARCHIVES = [path for path in FILES if path.suffix == ".mvglm"]
pytestmark = pytest.mark.filterwarnings(
    "ignore::RuntimeWarning"
)  # of a fit whose numbers are noise


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "fit"


def opened(path, content):
    """The fit, or None if it is refused."""
    path.write_bytes(content)
    try:
        fit = mvglm.load(path)
    except mvglm.DataError:
        return None
    assert isinstance(fit, mvglm.Results)
    return fit


def zipped(contents, **options):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", **options) as written:
        for name, content in contents.items():
            written.writestr(name, content)
    return stream.getvalue()


@pytest.mark.parametrize("source", FILES, ids=lambda path: path.name)
@settings(max_examples=80)
@given(seed=st.integers(0, 2**32), kind=st.sampled_from(["bit", "bytes", "cut", "gap", "repeat"]))
def test_damaged_bytes(source, scratch, seed, kind):
    rng, content = np.random.default_rng(seed), bytearray(source.read_bytes())
    at, length = rng.integers(len(content)), rng.integers(1, 40)
    content[at : at + {"bit": 1, "cut": len(content), "repeat": 0}.get(kind, length)] = {
        "bit": bytes([content[at] ^ 1 << rng.integers(8)]),
        "bytes": rng.bytes(length),
        "repeat": content[at : at + length],
    }.get(kind, b"")
    fit = opened(scratch, content)
    if fit is not None and source in ARCHIVES:  # their checksums leave no wrong number
        assert str(fit) == str(mvglm.load(source))


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


@pytest.mark.parametrize("source", ARCHIVES, ids=lambda path: path.name)
@settings(max_examples=80)
@given(seed=st.integers(0, 2**32))
def test_an_edited_document(source, scratch, seed):
    rng, contents = np.random.default_rng(seed), members(source)
    document = json.loads(contents["fit.json"])
    every = list(places(document))
    (node, key), (other, other_key) = (every[i] for i in rng.integers(len(every), size=2))
    values = [None, -1, 10**12, 0.5, "x", [], {}, json.loads(json.dumps(other[other_key]))]
    node[key] = values[rng.integers(len(values))]
    fit = opened(scratch, zipped(contents | {"fit.json": json.dumps(document)}))
    assert fit is None or fit.summary().title in str(fit)


def array_file(array, shape=None):
    np.save(stream := io.BytesIO(), array)
    content, old = stream.getvalue(), f"{array.shape}, }}".encode()
    new = old if shape is None else f"{shape}, }}".encode()
    return content.replace(old.ljust(len(new)), new)


def with_first_array(content):
    return zipped(members(ARCHIVES[0]) | {"arrays/0.npy": content})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: b"", "not a saved fit"),
        (lambda: b"y,x\n1,2\n", "not a saved fit"),
        (lambda: pickle.dumps({"a": 1}), "holds a dict"),
        (lambda: pickle.dumps(fit_of("baseline")[0].model), "holds a BaselineCategory"),
        (lambda: FILES[0].read_bytes()[:100], "cut short"),
        (lambda: ARCHIVES[0].read_bytes()[:-100], "cut short"),
        (lambda: b"\x80\x04Nr\xff\xff\xff\x7f.", "holds a NoneType"),  # an index of two billion
        (lambda: b"\x80\x04})" + b"\x85" * 10**6 + b"Ns.", "nested too deeply"),
        (lambda: b"\x80\x04})" + b"2\x86" * 60 + b"Ns.", "nested too deeply"),
        (lambda: pickle.dumps(reduce(lambda inner, _: [inner, inner], range(60), [])), "unfolds"),
        (lambda: pickle.dumps(range(10**10)), "too long"),
        (lambda: b"\x80\x05\x96" + (3 * 10**9).to_bytes(8, "little") + b".", "cut short"),
        (lambda: zipped({"fit.json": '{"format_version": 3}'}), "Upgrade mvglm"),
        (lambda: zipped({"fit.json": "[" * 10**5}), "damaged"),
        (lambda: zipped({"fit.json": " " * 10**7}, compression=8), "unpacks to more"),
        (lambda: with_first_array(array_file(np.zeros(1), (10**13,))), "damaged"),
        (lambda: with_first_array(array_file(np.array([os.getcwd]))), "damaged"),
    ],
)
def test_what_is_no_saved_fit(content, cause, scratch):
    scratch.write_bytes(content())
    with pytest.raises(mvglm.DataError, match=cause):
        mvglm.load(scratch)


@pytest.mark.parametrize("limit", ["MAX_SAVED_BYTES", "MAX_SAVED_TEXT"])
def test_past_the_limit_nothing_is_read_or_written(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, limit, 1000)
    with pytest.raises(mvglm.DataError, match="limit is 1,000"):
        mvglm.load(ARCHIVES[0])
    with pytest.raises(mvglm.DataError, match="limit is 1,000"):
        fit_of("baseline")[0].save(tmp_path / "fit")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_alone(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    (path := tmp_path / "fit").write_text("old")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        fit_of("baseline")[0].save(path)
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["fit"])


def test_a_private_file_stays_private_and_a_link_a_link(tmp_path):
    (path := tmp_path / "fit").touch(0o600)
    (link := tmp_path / "link").symlink_to(path)
    fit_of("baseline")[0].save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert mvglm.load(path).converged


def test_a_wrong_path_is_named(tmp_path):
    for call in (mvglm.load, fit_of("baseline")[0].save):
        with pytest.raises(FileNotFoundError, match=r"absent.fit'"):
            call(tmp_path / "absent" / "fit")


def test_other_programs_read_the_estimates_as_the_manual_says(tmp_path):
    fit = fit_of("baseline")[0]
    fit.save(path := tmp_path / "fit")
    with np.load(path) as arrays:
        stored = json.loads(arrays["fit.json"], parse_constant=pytest.fail)["fit"]
        to_public, theta = arrays[stored["to_public"]["v"]], arrays[stored["optimum"]["theta"]["v"]]
        covariance = to_public @ arrays[stored["covariance"]["v"]] @ to_public.T
    np.testing.assert_allclose(to_public @ theta, fit.params[stored["labels"]])
    np.testing.assert_allclose(covariance, fit.cov_params(), atol=1e-12)
