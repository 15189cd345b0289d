"""Stands in for the functions that torch's optimizers call once they have built their state."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsel import _profile
from sparsel._ops.autograd import is_observed, uncompiled
from sparsel._ops.tables.row_gradients import ADAGRAD, ADAM, RMSPROP, SGD, Rule, States, step_rows

from . import buffers

# Of a parameter with a dense gradient. Torch steps smaller ones about as fast, many in one call.
FEWEST_ELEMENTS = 1 << 14

_PLAIN_CLASSES = (Tensor, torch.nn.Parameter)
_SPECIAL = ("capturable", "differentiable")
_SCALING = ("grad_scale", "found_inf")
_Options = dict[str, Any]


class Plan(NamedTuple):
    """How to step one parameter. The rule may depend on the count of steps."""

    rule: Callable[[float], Rule]
    states: States
    steps: Tensor | None = None


class Optimizer(NamedTuple):
    module: str
    function: str
    # The names of its arguments: the lists with an item for each parameter, then all others.
    lists: str
    options: str
    # Gets the options, whether the gradient is sparse, and the parameter's item of each list of
    # states. None leaves the parameter to torch.
    plan: Callable[..., Plan | None]


def _common(method: int, sweeps: bool, rate: Any, options: _Options) -> Rule:
    sign, decay = -1.0 if options["maximize"] else 1.0, float(options.get("weight_decay", 0))
    sweeps = sweeps or decay != 0 or not math.isfinite(rate)
    return Rule(method, sweeps, float(rate), sign, decay, eps=float(options.get("eps", 0)))


def _sgd(options: _Options, is_sparse: bool, mean: Tensor | None) -> Plan | None:
    momentum = float(options["momentum"])
    rule = _common(SGD, momentum != 0, options["lr"], options)
    if (is_sparse and rule.sweeps) or (momentum != 0 and mean is None):
        return None
    if momentum != 0:
        gain = 1.0 - options["dampening"]
        rule = rule._replace(momentum=momentum, gain=gain, nesterov=bool(options["nesterov"]))
    return Plan(lambda _: rule, States(mean if momentum != 0 else None))


def _adagrad(options: _Options, is_sparse: bool, squares: Tensor, count: Tensor) -> Plan | None:
    if is_sparse and options["weight_decay"] != 0:
        return None
    sweeps = not is_sparse and options["eps"] < 1e-30  # An unread row may then get 0 / 0.

    def rule(step: float) -> Rule:
        rate = options["lr"] / (1 + (step - 1) * options["lr_decay"])
        return _common(ADAGRAD, sweeps, rate, options)

    return Plan(rule, States(squares=squares), count)


def _adam(
    options: _Options, is_sparse: bool, mean: Tensor, squares: Tensor, most: Tensor, count: Tensor
) -> Plan | None:
    rate, beta1, beta2 = (float(options[name]) for name in ("lr", "beta1", "beta2"))

    def rule(step: float) -> Rule:
        _, _, corrected, sign, decay, kept, eps, *_ = _common(
            ADAM, True, rate / (1 - beta1**step), options
        )
        if options.get("decoupled_weight_decay"):
            decay, kept = 0.0, 1 - rate * decay
        scale = (1 - beta2**step) ** -0.5
        return Rule(ADAM, True, corrected, sign, decay, kept, eps, 0.0, 1 - beta1, beta2, scale)

    states = States(mean, squares, most if options["amsgrad"] else None)
    return None if is_sparse else Plan(rule, states, count)


def _sparse_adam(
    options: _Options, is_sparse: bool, mean: Tensor, squares: Tensor, step: int
) -> Plan | None:
    beta1, beta2 = float(options["beta1"]), float(options["beta2"])
    rate = options["lr"] * math.sqrt(1 - beta2**step) / (1 - beta1**step)
    rule = _common(ADAM, False, rate, options)._replace(gain=1 - beta1, square_kept=beta2)
    return Plan(lambda _: rule, States(mean, squares)) if is_sparse and not rule.sweeps else None


def _rmsprop(
    options: _Options, is_sparse: bool, squares: Tensor, center: Tensor, mean: Tensor, count: Tensor
) -> Plan | None:
    momentum, alpha = float(options["momentum"]), float(options["alpha"])
    rule = _common(RMSPROP, True, options["lr"], options)
    rule = rule._replace(momentum=momentum, square_kept=alpha)
    states = States(
        mean if momentum > 0 else None, squares, center if options["centered"] else None
    )
    return None if is_sparse else Plan(lambda _: rule, states, count)


OPTIMIZERS = [
    Optimizer(
        "torch.optim.sgd",
        "sgd",
        "params d_p_list momentum_buffer_list",
        "has_sparse_grad foreach fused grad_scale found_inf weight_decay momentum lr dampening "
        "nesterov maximize",
        _sgd,
    ),
    Optimizer(
        "torch.optim.adagrad",
        "adagrad",
        "params grads state_sums state_steps",
        "fused grad_scale found_inf has_sparse_grad foreach differentiable has_complex lr "
        "weight_decay lr_decay eps maximize",
        _adagrad,
    ),
    Optimizer(
        "torch.optim.adam",
        "adam",
        "params grads exp_avgs exp_avg_sqs max_exp_avg_sqs state_steps",
        "foreach capturable differentiable fused grad_scale found_inf has_complex "
        "decoupled_weight_decay amsgrad beta1 beta2 lr weight_decay eps maximize",
        _adam,
    ),
    Optimizer(
        "torch.optim._functional",
        "sparse_adam",
        "params grads exp_avgs exp_avg_sqs state_steps",
        "eps beta1 beta2 lr maximize",
        _sparse_adam,
    ),
    Optimizer(
        "torch.optim.rmsprop",
        "rmsprop",
        "params grads square_avgs grad_avgs momentum_buffer_list state_steps",
        "foreach maximize differentiable capturable has_complex lr alpha eps weight_decay momentum "
        "centered",
        _rmsprop,
    ),
]


def step(optimizer: Optimizer, original: Callable[..., None], *lists: Any, **options: Any) -> None:
    if torch.compiler.is_compiling() or len(lists) != len(optimizer.lists.split()):
        return original(*lists, **options)
    large = [
        at
        for at, (weights, grad) in enumerate(zip(lists[0], lists[1], strict=False))
        if weights.is_cpu and (weights.numel() >= FEWEST_ELEMENTS or grad.is_sparse)
    ]
    if not large or _is_special(options):
        return original(*lists, **options)
    return uncompiled(_step_large, optimizer, original, large, lists, options)


def _is_special(options: _Options) -> bool:
    return (
        torch.is_grad_enabled()
        or is_observed()
        or torch._C._is_torch_function_mode_enabled()
        or any(options.get(name) for name in _SPECIAL)
        or any(options.get(name) is not None for name in _SCALING)
    )


def _step_large(
    optimizer: Optimizer,
    original: Callable[..., None],
    large: list[int],
    lists: tuple[list[Any], ...],
    options: _Options,
) -> None:
    count = len(lists[0])
    if any(len(each) not in (0, count) for each in lists):
        return original(*lists, **options)
    plans = {}
    for at in large:
        weights, grad = lists[0][at], lists[1][at]
        states = [each[at] if each else None for each in lists[2:]]
        plan = optimizer.plan(options, grad.is_sparse, *states)
        if plan is not None and _is_servable(weights, grad, plan):
            plans[at] = plan
    if not plans:
        return original(*lists, **options)

    if left := [at for at in range(count) if at not in plans]:
        shorter = [[each[at] for at in left] if each else each for each in lists]
        original(*shorter, **options)
        for at, made in zip(left, shorter[2], strict=False):  # SGD makes its momentum there.
            if lists[2][at] is None:
                lists[2][at] = made
    for at, plan in plans.items():
        _apply(lists[0][at], lists[1][at], plan)


def _is_servable(weights: Tensor, grad: Tensor, plan: Plan) -> bool:
    form = weights.shape, torch.float32, True
    for each in (weights, *plan.states):
        if each is not None and not (
            type(each) in _PLAIN_CLASSES
            and each.layout == torch.strided
            and (each.shape, each.dtype, each.is_cpu) == form
            and each.is_contiguous()
            and not each.is_inference()
        ):
            _profile.note("Torch steps the parameters that are not plain, contiguous float32.")
            return False
    if type(grad) is not Tensor or (grad.shape, grad.dtype, grad.is_cpu) != form:
        return False
    if grad.is_sparse:
        return (grad.sparse_dim(), grad.dense_dim()) == (1, 1) and grad.size(1) <= 1 << 24
    if grad.layout != torch.strided or not isinstance(plan.steps, Tensor | None):
        return False
    # Without state, torch too makes one pass.
    if any(each is not None for each in plan.states) or buffers.known_rows(grad) is not None:
        return True
    buffers.pause(weights)
    return False


def _apply(weights: Tensor, grad: Tensor, plan: Plan) -> None:
    ids: Tensor | None
    if grad.is_sparse:
        ids, values = grad._indices()[0], grad._values()
    elif (known := buffers.known_rows(grad)) is not None:
        ids, values = known
    else:
        ids, values = None, grad
        buffers.pause(weights)
    rule = plan.rule(0 if plan.steps is None else plan.steps.add_(1).item())
    step_rows(weights, plan.states, ids, values, rule)
    torch.autograd.graph.increment_version(
        [each for each in (weights, *plan.states) if each is not None]
    )
