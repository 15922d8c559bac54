"""docs/compatibility.md's lists of functions and variables, against what the library does."""

import ctypes
import re
from pathlib import Path

import pytest
from test_library import LIBRARY, NCCL_SYMBOLS

PAGE = (Path(__file__).resolve().parents[2] / "docs/compatibility.md").read_text()
SUCCESS, INVALID_ARGUMENT, INVALID_USAGE = 0, 4, 5
nccl = ctypes.CDLL(LIBRARY)
nccl.ncclGetLastError.restype = ctypes.c_char_p


class Encryption(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("magic", ctypes.c_uint),
        ("version", ctypes.c_uint),
        ("mode", ctypes.c_int),
        ("psk", ctypes.c_char_p),
    )


def encryption(mode):
    return ctypes.byref(Encryption(ctypes.sizeof(Encryption), 0xCAFEBEEF, 23203, mode, b"key"))


def listed(status, pattern):
    """The names in the second column of the table rows that start with `status`."""
    rows = re.findall(rf"^\| {status} \|(.*?)\|", PAGE, re.MULTILINE)
    return [name for row in rows for name in re.findall(rf"`({pattern})`", row)]


SUPPORTED, REFUSED = listed("(?:supported|ignored)", r"nccl\w+"), listed("refused", r"nccl\w+")


def call_with_nothing(name):
    """Zeros for every argument, enough of them to fill a unique id passed by value."""
    if name in ("ncclGroupEnd", "ncclGroupSimulateEnd"):
        nccl.ncclGroupStart()
    result = nccl[name](*[None] * 32)
    if name.startswith("ncclGroup"):
        nccl.ncclGroupEnd()
    return result


def test_every_function_is_listed_once():
    assert sorted(SUPPORTED + REFUSED) == sorted(name for name in NCCL_SYMBOLS if name.startswith("nccl"))


def test_no_function_listed_as_supported_refuses():
    assert [name for name in SUPPORTED if call_with_nothing(name) == INVALID_USAGE] == []


def test_each_function_listed_as_refused_fails_and_says_so():
    for name in REFUSED:
        result = nccl[name](encryption(1)) if name == "ncclSetEncryption" else call_with_nothing(name)
        assert result == INVALID_USAGE, name
        assert name in nccl.ncclGetLastError(None).decode()


def test_no_ranks_meet_while_encryption_is_asked_for(monkeypatch):
    monkeypatch.setenv("TUTTI_BACKEND", "host")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    pair, alone, child = (ctypes.c_void_p * 2)(), (ctypes.c_void_p * 1)(), ctypes.c_void_p()
    assert nccl.ncclSetEncryption(encryption(1)) == INVALID_USAGE
    assert (nccl.ncclCommInitAll(pair, 2, None), list(pair)) == (INVALID_USAGE, [None, None])
    assert b"asked for encryption" in nccl.ncclGetLastError(None)
    assert nccl.ncclCommInitAll(alone, 1, None) == SUCCESS
    assert nccl.ncclCommSplit(ctypes.c_void_p(alone[0]), 0, 0, ctypes.byref(child), None) == INVALID_USAGE

    assert nccl.ncclSetEncryption(encryption(0)) == SUCCESS
    assert nccl.ncclCommInitAll(pair, 2, None) == SUCCESS
    assert [nccl.ncclCommDestroy(ctypes.c_void_p(comm)) for comm in (*pair, *alone)] == [SUCCESS] * 3


def parameter_keys():
    keys, count = ctypes.POINTER(ctypes.c_char_p)(), ctypes.c_int()
    assert nccl.ncclParamGetAllParameterKeys(ctypes.byref(keys), ctypes.byref(count)) == SUCCESS
    return [key.decode() for key in keys[: count.value]]


def test_the_variables_listed_as_read_are_those_of_the_settings_table():
    assert sorted(listed("(?:supported|partly|warning)", r"NCCL_\w+")) == sorted(
        key for key in parameter_keys() if key.startswith("NCCL_")
    )


def test_the_variables_listed_as_ignored_may_hold_anything(monkeypatch, capfd):
    ignored = listed("ignored", r"NCCL_\w+")
    assert "NCCL_ALGO" in ignored
    assert not set(ignored) & set(parameter_keys())
    for name in ignored:
        monkeypatch.setenv(name, "^;:not a value")
    monkeypatch.setenv("TUTTI_BACKEND", "host")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    comm = ctypes.c_void_p()
    assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == SUCCESS
    assert nccl.ncclCommDestroy(comm) == SUCCESS
    assert capfd.readouterr().err == ""


def bind(key):
    handle = ctypes.c_void_p()
    assert nccl.ncclParamBind(ctypes.byref(handle), key) == SUCCESS
    return handle


@pytest.mark.parametrize("suffix", ["I16", "I32", "I64", "U8", "U16", "U32", "U64"])
def test_an_integer_getter_gives_the_value_in_effect(monkeypatch, suffix):
    value = getattr(ctypes, f"c_{'u' * (suffix[0] == 'U')}int{suffix[1:]}")()
    monkeypatch.setenv("NCCL_MAX_CTAS", "200")
    assert (nccl[f"ncclParamGet{suffix}"](bind(b"NCCL_MAX_CTAS"), ctypes.byref(value)), value.value) == (SUCCESS, 200)


def test_an_integer_getter_refuses_what_does_not_fit(monkeypatch):
    value = ctypes.c_int8()
    assert (nccl.ncclParamGetI8(bind(b"NCCL_IB_TIMEOUT"), ctypes.byref(value)), value.value) == (SUCCESS, 20)
    monkeypatch.setenv("NCCL_MAX_CTAS", "200")
    assert nccl.ncclParamGetI8(bind(b"NCCL_MAX_CTAS"), ctypes.byref(value)) == INVALID_ARGUMENT
    assert b"from -128 to 127" in nccl.ncclGetLastError(None)
    assert nccl.ncclParamGetI8(ctypes.byref(value), ctypes.byref(value)) == INVALID_ARGUMENT


def test_text_getters_give_the_text_and_write_no_further_than_asked(monkeypatch):
    monkeypatch.setenv("NCCL_HOSTID", "node7")
    text, length, raw = ctypes.c_char_p(), ctypes.c_int(), ctypes.create_string_buffer(b"........")
    assert (nccl.ncclParamGetStr(bind(b"NCCL_HOSTID"), ctypes.byref(text)), text.value) == (SUCCESS, b"node7")
    assert nccl.ncclParamGetParameter(b"NCCL_HOSTID", ctypes.byref(text), ctypes.byref(length)) == SUCCESS
    assert (text.value, length.value) == (b"node7", 5)
    assert nccl.ncclParamGetParameter(b"NCCL_ALGO", ctypes.byref(text), ctypes.byref(length)) == INVALID_ARGUMENT
    assert (nccl.ncclParamGet(bind(b"NCCL_HOSTID"), raw, 5, ctypes.byref(length)), raw.value) == (
        INVALID_ARGUMENT,
        b"........",
    )
    assert (nccl.ncclParamGet(bind(b"NCCL_HOSTID"), raw, 6, ctypes.byref(length)), raw.raw) == (SUCCESS, b"node7\0..\0")


def test_the_dump_says_where_each_value_came_from(monkeypatch, capfd):
    monkeypatch.setenv("NCCL_HOSTID", "node\n7")
    nccl.ncclParamDumpAll()
    assert 'tutti: NCCL_HOSTID="node\\n7" (the environment)\n' in capfd.readouterr().err


def reported_version():
    version = ctypes.c_int()
    return nccl.ncclGetVersion(ctypes.byref(version)), version.value


@pytest.mark.parametrize(("written", "code"), [("", 23207), ("2.30.4", 23004), (" 22809 ", 22809), ("2.9.0", 20900)])
def test_the_reported_version_can_be_set_whatever_else_is_wrong(monkeypatch, written, code):
    monkeypatch.setenv("TUTTI_NCCL_VERSION", written)
    monkeypatch.setenv("TUTTI_BACKEND", "abacus")
    assert reported_version() == (SUCCESS, code)


@pytest.mark.parametrize("written", ["2.30", "2.30.7.1", "2.30.100", "2.8.4", "3.0.0", "2.-1.7", "new", "2..30.7"])
def test_a_version_that_is_no_release_is_refused(monkeypatch, written):
    monkeypatch.setenv("TUTTI_NCCL_VERSION", written)
    assert reported_version() == (INVALID_ARGUMENT, 0)
    assert b"such as 2.30.7" in nccl.ncclGetLastError(None)
