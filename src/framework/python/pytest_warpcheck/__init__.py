"""A pytest plugin: an error that warpcheck finds fails the test that caused it."""

import ctypes
import os
import shutil
import sys
from collections.abc import Generator
from ctypes import byref, c_char_p, c_int, c_uint, c_void_p
from pathlib import Path
from typing import Any

import pytest

CHANNEL = "WARPCHECK_CHANNEL"
Take = ctypes.CFUNCTYPE(None, c_char_p)
Wrapper = Generator[None, Any, None]


def is_checked() -> bool:
    return os.environ.get(CHANNEL, "none") != "none"


def find_launcher() -> str:
    beside = [folder / "bin" for folder in Path(__file__).resolve().parents[4:5]]
    folders = [*beside, Path(sys.executable).parent, *os.get_exec_path()]
    if launcher := shutil.which("warpcheck", path=os.pathsep.join(map(str, folders))):
        return launcher
    raise pytest.UsageError("--warpcheck needs the program warpcheck, which is not on the PATH")


def pytest_addoption(parser: pytest.Parser) -> None:
    words = "check CUDA code with warpcheck, whose options come from WARPCHECK_OPTIONS; a finding fails its test"
    parser.getgroup("warpcheck").addoption("--warpcheck", action="store_true", help=words)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper:
    """Starts again under warpcheck, before output is captured or any of the user's code has run."""
    if early_config.known_args_namespace.warpcheck and not is_checked():
        if list(early_config.invocation_params.args) != sys.argv[1:]:
            raise pytest.UsageError("--warpcheck cannot restart a script that calls pytest.main; run it with warpcheck")
        launcher = find_launcher()
        os.execv(launcher, [launcher, "--", sys.executable, *sys.orig_argv[1:]])
    yield


def pytest_configure(config: pytest.Config) -> None:
    if is_checked():
        config.pluginmanager.register(Checker(), "warpcheck-checker")
    elif config.getoption("warpcheck"):
        raise pytest.UsageError("--warpcheck came too late to restart pytest; run 'warpcheck python -m pytest'")


def wait_for_kernels(libraries: Path) -> None:
    try:
        ours = ctypes.CDLL(os.environ.get("WARPCHECK_RUNTIME") or f"{libraries}/libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return  # this process has not used CUDA
    has_pending = ctypes.CFUNCTYPE(ctypes.c_bool)(("warpcheck_has_pending_launches", ours))
    if not has_pending():
        return
    driver, context, devices, is_active = ctypes.CDLL("libcuda.so.1"), c_void_p(), c_int(), c_int()
    if not driver.cuCtxGetCurrent(byref(context)) and context:
        driver.cuCtxSynchronize()
    driver.cuDeviceGetCount(byref(devices))
    for device in range(devices.value):
        driver.cuDevicePrimaryCtxGetState(device, byref(c_uint()), byref(is_active))
        if is_active and has_pending() and not driver.cuDevicePrimaryCtxRetain(byref(context), device):
            driver.cuCtxPushCurrent_v2(context)
            driver.cuCtxSynchronize()
            driver.cuCtxPopCurrent_v2(byref(context))
            driver.cuDevicePrimaryCtxRelease_v2(device)


class Checker:
    def __init__(self) -> None:
        self.libraries = Path(os.environ["WARPCHECK_LIBRARIES"])
        folder = self.libraries if os.environ.get("WARPCHECK_RUNTIME") else self.libraries.parent
        self.take = ctypes.CDLL(f"{folder}/python/{__name__}/recent_errors.so").warpcheck_take_recent_errors

    def take_errors(self) -> str:
        wait_for_kernels(self.libraries)
        texts: list[bytes] = []
        self.take(Take(texts.append))
        return b"".join(texts).decode(errors="replace").rstrip()

    def judge(self, item: pytest.Item, phase: str, outcome: Any) -> None:
        if not (errors := self.take_errors()):
            return
        if outcome.excinfo and not isinstance(outcome.excinfo[1], pytest.skip.Exception):
            item.add_report_section(phase, "warpcheck", errors)
        else:
            outcome.force_exception(pytest.fail.Exception(errors, pytrace=False))

    def pytest_collection_finish(self) -> None:
        """What was found so far is no test's. And a pytest that a test starts may not find this plugin."""
        self.take_errors()
        plugins = os.environ.pop("PYTEST_PLUGINS", "").split(",")
        if others := [name for name in plugins if name and name != __name__]:
            os.environ["PYTEST_PLUGINS"] = ",".join(others)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Wrapper:
        self.judge(item, "setup", (yield))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Wrapper:
        self.judge(item, "call", (yield))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Wrapper:
        self.judge(item, "teardown", (yield))
