"""How an FBGEMM operator is served: one call of `serve` for each.

We take over the CPU, and a GPU if SPARSEL_BACKEND asks. Otherwise a device is ours only if nobody
else has a kernel for it.
"""

import contextlib
import functools
import re
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from sparsel import _profile, _takeover
from sparsel._ops import backends, native
from sparsel._ops.errors import reported_as
from sparsel._ops.library import KERNELS, Kernel, guarded
from sparsel._ops.routes import last_route

from . import _original
from ._autograd import autograd_kernel
from ._recording import is_being_saved

Function = Callable[..., Any]

_OTHER_DEVICES = ("CUDA", "XPU", "MPS", "HPU", "XLA", "PrivateUse1")
# Later ones make a RuntimeError of a native kernel's ValueError, unless Python restores it.
_KEEPS_VALUE_ERRORS = torch.__version__ < "2.15"


class Declined(Exception):
    """Raised, before anything has changed, to hand a call to the original. Its text says why."""


@dataclass(frozen=True)
class Support:
    """An operator's row in the support table."""

    dtypes: str
    gradients: str = ""  # The arguments that get one.
    backends: str = "cpu, gpu, portable"


SUPPORT: dict[str, Support] = {}
SUPPLIED: dict[str, str] = {}
"""The operators of `supply`, each with its arguments that get a gradient."""

_original.load()
_definitions = torch.library.Library("fbgemm", "FRAGMENT")
_installers: list[Callable[[], None]] = []
_installed = contextlib.ExitStack()


def serve(
    schema: str,
    function: Function,
    *,
    support: Support,
    fake: Function | None = None,
    autograd: Function | None = None,
    error: type[Exception] = RuntimeError,
) -> None:
    """Makes an FBGEMM operator a name for `function`. `schema` is used only if it lacks one.

    If that is a kernel of ours, it takes the same arguments, and no Python runs on a back end that
    has it. Any other function runs on the device's key or, without `fake`, stands for the operators
    that it calls. `autograd` runs on the Autograd key, which inference mode skips.

    Each gets all of the arguments, by position, and may raise `Declined`. Bad input raises `error`.
    """
    operator, kernel = _Operator(schema, support, error), KERNELS.get(function)
    if kernel is not None:
        operator.serve_kernel(function, kernel, autograd)
    elif fake is not None:
        if operator.claim(fake):
            autograd = autograd and operator.unless_saved(autograd)
            _install(functools.partial(operator.install, function, autograd))
    elif operator.claim() and not operator.has_kernel("CompositeImplicitAutograd"):
        key = "CompositeImplicitAutograd" if operator.is_ours else "CompositeExplicitAutograd"
        _definitions.impl(operator.name, operator.filled(function), key)


def supply(
    schema: str,
    function: Function,
    *,
    fake: Function | None = None,
    autograd: Function | None = None,
    gradients: str = "",
) -> None:
    """Provides an operator that is no faster than FBGEMM's, so only where that has none.

    The arguments are those of `serve`. Beside an fbgemm_gpu, at most the CPU gets a kernel.
    """
    operator = _Operator(schema)
    SUPPLIED[operator.name] = gradients
    if operator.is_ours:
        operator.claim(fake)
        key = "CompositeImplicitAutograd" if fake is None else "CompositeExplicitAutograd"
        _definitions.impl(operator.name, operator.plain(function), key)
        if autograd is not None:
            _definitions.impl(operator.name, operator.plain(autograd), "Autograd")
    elif not operator.runs_on_cpu() and operator.claim(fake):
        _definitions.impl(operator.name, operator.plain(function), "CPU")


def count_others(pattern: str, why: str) -> None:
    """Has `--profile` list the original's differentiable operators that match and are not ours."""

    def decline(*_: Any) -> None:
        raise Declined(why)

    for qualified in torch._C._dispatch_get_all_op_names() if _profile.is_on() else []:
        name = qualified.removeprefix("fbgemm::")
        if re.fullmatch(pattern, name) and name not in SUPPORT:
            _register(name, {"AutogradCPU": _defined(name).route(decline, "AutogradCPU")})


def check_first(name: str, check: Function) -> None:
    """Has `check` refuse the calls that would crash one of the original's CPU operators."""

    def decline(*args: Any) -> None:
        check(*args)
        raise Declined("sparsel only checks its arguments")

    if _is_defined(name) and not _takeover.disabled("fbgemm"):
        operator = _defined(name)
        _install(lambda: _register(name, {"CPU": operator.route(decline, "CPU")}))


def has_autograd(name: str) -> bool:
    """Whether the original has gradients for this operator on every device."""
    return _is_defined(name) and _has_kernel(name, "Autograd")


@contextlib.contextmanager
def originals() -> Iterator[None]:
    """Gives the operators back for a while, to compare results. For one thread only."""
    _installed.close()
    try:
        yield
    finally:
        for installer in _installers:
            installer()


def _install(installer: Callable[[], None]) -> None:
    _installers.append(installer)
    installer()


@contextlib.contextmanager
def _replacing() -> Iterator[torch.library.Library]:
    """A library for kernels that `originals` gives back."""
    library = torch.library.Library("fbgemm", "IMPL")
    _installed.callback(library._destroy)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Torch warns, once, that a kernel is being replaced.
        yield library


def _register(name: str, routes: dict[str, Function]) -> None:
    with _replacing() as library:
        for key, route in routes.items():
            library.impl(name, route, key, with_keyset=True, allow_override=True)


def _counted(called_as: str, backend: str, function: Function) -> Function:
    def call(*args: Any) -> Any:
        start = time.perf_counter()
        result = function(*args)
        route = last_route() if backend == "portable" else backend
        _profile.count_kernel(called_as, route, time.perf_counter() - start)
        return result

    return call if _profile.is_on() else function


def _is_defined(name: str) -> bool:
    try:
        torch._C._get_schema(f"fbgemm::{name}", "")
    except RuntimeError:
        return False
    return True


def _defined(name: str) -> "_Operator":
    """One of the original's operators, under its own schema."""
    return _Operator(str(torch._C._get_schema(f"fbgemm::{name}", "")).removeprefix("fbgemm::"))


def _has_kernel(name: str, key: str) -> bool:
    return torch._C._dispatch_has_kernel_for_dispatch_key(f"fbgemm::{name}", key)


class _Operator:
    def __init__(
        self, schema: str, support: Support | None = None, error: type[Exception] = RuntimeError
    ) -> None:
        self._error = error
        self._text = schema
        self._schema = torch._C.parse_schema(f"fbgemm::{schema}")
        self._defaults = tuple(argument.default_value for argument in self._schema.arguments)
        self.qualified = self._schema.name
        self.name = self.qualified.removeprefix("fbgemm::")
        self.is_ours = not _is_defined(self.name)
        self.has_kernel = functools.partial(_has_kernel, self.name)
        self._is_composite = not self.is_ours and self.has_kernel("CompositeExplicitAutograd")
        if support is not None:
            SUPPORT[self.name] = support

    def claim(self, fake: Function | None = None) -> bool:
        """Gives the operator the schema and the shapes it lacks, if we may serve it."""
        if self.is_ours:
            # TorchScript would drop a call whose schema admits to no effect.
            is_silent = not self._schema.returns and not self._schema.is_mutable
            analysis = "CONSERVATIVE" if is_silent else ""
            _definitions.define(self._text, analysis, tags=[torch.Tag.pt2_compliant_tag])
        elif _takeover.disabled("fbgemm"):
            return False
        elif str(torch._C._get_schema(self.qualified, "")) != str(self._schema):
            _profile.note(f"fbgemm.{self.name} was left as it is: its schema is not the known one.")
            return False
        if fake is not None and not self.has_kernel("Meta"):
            self._register_fake(fake, _definitions)
        return True

    def filled(self, function: Function) -> Function:
        """The dispatcher leaves out the last arguments if they have their default values."""
        return lambda *args: function(*args, *self._defaults[len(args) :])

    def plain(self, function: Function) -> Function:
        """A kernel that never declines, and raises the kind of error that FBGEMM does."""
        filled = self.filled(function)

        def call(*args: Any) -> Any:
            try:
                return filled(*args)
            except (IndexError, ValueError) as error:
                raise self._error(f"{self.name}: {error}") from error

        return call

    def runs_on_cpu(self) -> bool:
        computed = torch._C._dispatch_has_computed_kernel_for_dispatch_key(self.qualified, "CPU")
        return computed or self.has_kernel("AutogradCPU")

    def serve_kernel(self, call: Function, kernel: Kernel, autograd: Function | None) -> None:
        has_fake = not self.is_ours and self.has_kernel("Meta")
        if not self.claim(kernel.shapes):
            return
        if has_fake:  # The original's does not know the shapes of the calls that only we serve.
            _install(functools.partial(self.replace_fake, kernel.shapes))
        if self._error is not RuntimeError and not _KEEPS_VALUE_ERRORS:
            _install(functools.partial(self.install, reported_as(self.name, call), autograd))
            return
        names = [argument.name for argument in self._schema.arguments]
        portable = _counted(
            self.name, "portable", guarded(self.name, kernel.without_native(), names)
        )
        _install(functools.partial(self.install, portable, autograd, kernel.name))

    def install(self, kernel: Function, autograd: Function | None, native_name: str = "") -> None:
        libraries = backends.native_libraries(native_name)
        displaced = {"CPU", *filter(backends.may_displace, backends.native_libraries())}
        direct = [key for key in libraries if key in displaced or self._is_free(key)]
        others = [device for device in _OTHER_DEVICES if device not in {*displaced, *direct}]
        taken = [device for device in others if self.has_kernel(device)]
        routes = {}
        for device in displaced:
            if torch._C._dispatch_has_computed_kernel_for_dispatch_key(self.qualified, device):
                # Under a native kernel too, as torch's one warning can be silenced only from here.
                routes[device] = self.route(kernel, device)
        if not self.has_kernel("CompositeExplicitAutograd"):
            routes["CompositeExplicitAutograd"] = self.route(kernel, None)
        if autograd is not None and self.is_ours:
            routes["Autograd"] = self.route(autograd, None)
        elif autograd is not None:
            for device in {*displaced, *direct}:
                routes[f"Autograd{device}"] = self.route(autograd, f"Autograd{device}")
            for device in others:
                if device not in taken and not self.has_kernel(key := f"Autograd{device}"):
                    routes[key] = self.route(self._unless_taken(device, autograd), key)
        if _profile.is_on():
            for device in taken:
                routes[device] = self.route(self._unless_taken(device, kernel), device)
        _register(self.name, routes)
        for device in direct:
            self._install_native(device, libraries[device], native_name)

    def replace_fake(self, fake: Function) -> None:
        with _replacing() as library:
            handle = self._register_fake(fake, library)
        _installed.callback(handle.destroy)

    def _register_fake(self, fake: Function, library: torch.library.Library) -> Any:
        # `register_fake` would insist on the one module that FBGEMM's C++ names for its fakes.
        fakes = torch._library.simple_registry.singleton.find(self.qualified).fake_impl
        return fakes.register(self.filled(fake), __name__, library, allow_override=True)

    def _is_free(self, device: str) -> bool:
        """Whether the original has no kernel for it, not even one for all devices."""
        return not self._is_composite and not self.has_kernel(device)

    def _install_native(self, device: str, library: Path, kernel: str) -> None:
        hides_kind = self._error is RuntimeError
        _installed.callback(native.register(library, kernel, self._schema, device, hides_kind))
        if _profile.is_on():
            boxed = torch.library.get_kernel(self.qualified, device).call_boxed
            backend = backends.backend_name("cpu") if device == "CPU" else "gpu"
            _register(self.name, {device: _counted(f"fbgemm.{self.name}", backend, boxed)})

    def unless_saved(self, autograd: Function) -> Function:
        """A graph records what an Autograd kernel calls, and a saved one must load without us."""
        as_one_call = autograd_kernel(self.name, autograd)

        def call(*args: Any) -> Any:
            if not is_being_saved():
                return autograd(*args)
            if self.is_ours:
                return as_one_call(*args)
            raise Declined("the program is being exported")

        return call

    def _unless_taken(self, device: str, function: Function) -> Function:
        def call(*args: Any) -> Any:
            if self.has_kernel(device):  # A vendor's package may be imported after us.
                raise Declined("the device has a kernel of its own")
            return function(*args)

        return call

    def route(self, function: Function, key: str | None) -> Function:
        """Calls `function`, and if that declines, what `key` leads to now."""
        defaults, original = self._defaults, None
        if key and torch._C._dispatch_has_computed_kernel_for_dispatch_key(self.qualified, key):
            original = torch.library.get_kernel(self.qualified, key)
        # Torch's stand-in for a missing Autograd kernel leads on to the device's, which counts.
        is_counted = key is not None and (self.has_kernel(key) or self.has_kernel("Autograd"))
        called_as = f"fbgemm.{self.name}"

        def call(keys: Any, *args: Any) -> Any:
            try:
                return function(*args, *defaults[len(args) :])
            except (IndexError, ValueError) as error:
                raise self._error(str(error)) from error
            except Declined as declined:
                why = str(declined)
            if original is None:
                raise NotImplementedError(
                    f"{self.name}: sparsel does not serve this call, because {why}, "
                    "and no fbgemm_gpu has a kernel to take it"
                )
            start = time.perf_counter()
            result = original.call_boxed(keys, *args)
            if is_counted:
                _profile.count_original(called_as, why, time.perf_counter() - start)
            return result

        return call
