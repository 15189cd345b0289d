"""Which kernels are loaded for each vendor's torch, and what is said where there are none."""

import pytest
import torch

from sparsel import _native
from sparsel._check import verdicts
from sparsel._ops import backends, native

ROCM = {"hip": "6.4.1"}
CUDA = {"cuda": "12.8"}
CARD, OTHER_CARD = verdicts.Card("H100", "13000"), verdicts.Card("T4", "13000")


really_load = native.load


@pytest.fixture
def load(monkeypatch, tmp_path):
    """Loads as under a torch with these versions, where the `built` libraries are empty files."""

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def load(versions, built=(), forced="", loadable=True, cards=(CARD,)):
        for name in ("sparsel_torch", *(f"sparsel_torch_{each}" for each in built)):
            (tmp_path / name).touch()
        (tmp_path / "libsparsel_gpu.so").touch()
        verdicts.build_of.cache_clear()
        monkeypatch.setattr(verdicts, "cards", lambda _: cards)
        for name in ("cuda", "hip"):
            monkeypatch.setattr(torch.version, name, versions.get(name))
        if "musa" in versions:
            monkeypatch.setattr(torch, "musa", object(), raising=False)

        def load_library(path):
            if not loadable and path.name != "sparsel_torch":
                really_load(path)

        _native.instruction_set()
        monkeypatch.setattr(native, "load", load_library)
        monkeypatch.setattr(_native, "library_path", lambda name: tmp_path / name)
        monkeypatch.setattr(backends, "_FORCED", forced)
        monkeypatch.setattr(backends, "_CHOICES", backends._load())

    return load


@pytest.mark.parametrize(
    ("versions", "device_type", "name"),
    [(CUDA, "cuda", "cuda"), (ROCM, "cuda", "hip6"), ({"musa": "4"}, "musa", "musa")],
)
def test_each_torch_gets_its_own_library(load, versions, device_type, name):
    load(versions, built=["cuda", "hip5", "hip6", "musa"], forced="gpu")
    choice = backends.explain(device_type)
    assert (choice.backend, choice.remedy) == ("gpu", None)
    assert choice.library.name == f"sparsel_torch_{name}"


def test_kernels_wait_for_a_check(load):
    load(CUDA, built=["cuda"])
    assert backends.explain("cuda")[:3] == (
        "portable",
        "its kernels for cuda have not passed on this card and driver",
        "run `sparsel check`",
    )
    assert list(backends.native_libraries()) == ["CPU"]
    assert backends.gpu_libraries() == {}


@pytest.fixture
def checked(load, monkeypatch):
    """`graph` has passed on CARD, and `tables` has failed. Gives the families in use."""
    load(CUDA, built=["cuda"])
    for family, has_passed in (("graph", True), ("tables", False)):
        verdicts.record(backends.explain("cuda").library, CARD, family, has_passed)
    monkeypatch.setattr(native, "has_kernel", lambda *_: True)
    monkeypatch.setattr(backends, "_FAMILY_OF_KERNEL", {each: each for each in verdicts.FAMILIES})

    def served(**options):
        load(CUDA, built=["cuda"], **options)
        return [each for each in verdicts.FAMILIES if "CUDA" in backends.native_libraries(each)]

    return served


def test_only_the_families_that_passed_are_used(checked):
    assert checked() == checked(cards=[CARD, CARD]) == ["graph"]
    choice = backends.explain("cuda")
    assert (choice.backend, choice.remedy) == ("gpu", "run `sparsel check`")
    assert choice.reason.startswith("its segments, neighbors, sampling, jagged, tables kernels")
    assert not backends.may_displace("CUDA")
    assert checked(forced="gpu") == list(verdicts.FAMILIES)


@pytest.mark.parametrize(
    "cards", [[OTHER_CARD], [CARD, OTHER_CARD], [CARD._replace(driver="1")], []]
)
def test_a_pass_holds_for_one_card_and_driver(checked, cards):
    assert checked(cards=cards) == []


def test_a_pass_holds_for_one_build(checked, tmp_path):
    (tmp_path / "libsparsel_gpu.so").write_text("rebuilt")
    assert checked() == []


def test_a_users_failure_overrules_our_pass(checked, monkeypatch):
    monkeypatch.setitem(verdicts.PASSED_FOR_ALL, "cuda", ("jagged", "tables"))
    assert checked() == ["graph", "jagged"]


def test_a_cpu_torch_loads_no_gpu_library(load):
    load({}, built=["cuda"])
    assert list(backends.native_libraries()) == ["CPU"]


def test_kernels_for_another_rocm_are_left_alone(load):
    load(ROCM, built=["hip5", "cuda"])
    assert backends.explain("cuda")[:3] == (
        "portable",
        "sparsel was built without hip6 kernels",
        "reinstall sparsel from source with SPARSEL_GPU=hip",
    )


@pytest.mark.parametrize(("machine", "has_wheel"), [("x86_64", True), ("aarch64", False)])
def test_the_cuda_wheel_is_offered_where_there_is_one(load, monkeypatch, machine, has_wheel):
    monkeypatch.setattr("platform.machine", lambda: machine)
    load(CUDA, built=[])
    assert ("make wheels ARGS=--cuda" in backends.explain("cuda").remedy) == has_wheel


def test_a_library_that_does_not_load_leaves_the_card_to_portable(load):
    load(CUDA, built=["cuda"], loadable=False)
    assert backends.backend_name("cuda") == "portable"
    assert "file too short" in backends.explain("cuda").reason


@pytest.mark.parametrize(("forced", "displaces"), [("", False), ("cpu", False), ("gpu", True)])
def test_gpu_kernels_displace_others_only_on_request(load, forced, displaces):
    load(CUDA, built=["cuda"], forced=forced)
    assert backends.may_displace("CUDA") == displaces
    assert not backends.may_displace("PrivateUse1")


@pytest.mark.parametrize(
    ("versions", "forced", "why"),
    [
        ({}, "gpu", "torch was built without CUDA"),
        (CUDA, "gpu", "sparsel was built without cuda kernels"),
        ({}, "gpu-emulator", "libboost-context-dev"),
        ({}, "cuda", "must be one of"),
    ],
)
def test_a_forced_back_end_that_is_missing_is_an_error(load, versions, forced, why):
    with pytest.raises(ValueError, match=f"SPARSEL_BACKEND is '{forced}', but .*{why}"):
        load(versions, forced=forced)
