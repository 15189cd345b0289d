"""Corrects what TensorFlow and Keras assume of any device that is not the CPU."""

import functools
import importlib
import os
from types import ModuleType
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction


def adapt_to_device() -> None:
    _always_fall_back()
    _let_it_be_hidden()
    _run_eager_operators_directly()
    _compile_for_the_cpu()
    os.register_at_fork(after_in_child=_leave_the_device)
    keras = importlib.import_module("keras")
    if keras.backend.backend() == "tensorflow":
        # That settles "auto", and the True that a model has stored on another GPU.
        keras.src.trainers.trainer.model_supports_jit = lambda model: False
        backend = keras.src.backend
        _convolve_as_on_the_cpu(getattr(backend, "ops", backend).nn)  # It has moved in Keras 3.


def _always_fall_back() -> None:
    """By default, soft placement stays off for good if TensorFlow starts up inside a trace."""
    if context.context()._soft_device_placement is None:
        tf.config.set_soft_device_placement(True)


def _let_it_be_hidden() -> None:
    """TensorFlow counts the visible devices of each kind, and takes no count to mean all."""
    state = context.context()
    state._config = state._config or tf.compat.v1.ConfigProto()
    state._config.device_count["SPARSEL"] = 0


def _run_eager_operators_directly() -> None:
    """TensorFlow would wrap each in a function, and send it its int32 inputs from the CPU.

    All of those functions send under the same keys, so threads would get one another's tensors.
    """
    choose = pywrap_tfe.TFE_ContextOptionsSetRunEagerOpAsFunction
    pywrap_tfe.TFE_ContextOptionsSetRunEagerOpAsFunction = lambda options, _: choose(options, False)


def _compile_for_the_cpu() -> None:
    """XLA does not know the device. graph/rewrites/repairs.cpp moves the calls inside graphs."""
    call = AtomicFunction.call_flat

    @functools.wraps(call)
    def call_flat(function: Any, *arguments: Any) -> Any:
        compiles = function.cached_definition.attr.get("_XlaMustCompile")
        if compiles is not None and compiles.b and tf.executing_eagerly():
            with tf.device("/CPU:0"):
                return call(function, *arguments)
        return call(function, *arguments)

    AtomicFunction.call_flat = call_flat


def _leave_the_device() -> None:
    """A forked child cannot use a device that has started, so its operators go to the CPU."""
    state = context.context()
    if state._initialized:
        cpu = tf.DeviceSpec.from_string(state.list_logical_devices("CPU")[0].name)
        state._set_device(cpu.to_string(), cpu)


def _convolve_as_on_the_cpu(nn: ModuleType) -> None:
    """Convolutions fall back, so they need Keras's ways around the limits of the CPU's kernels."""
    convolve = nn.conv

    # One of those ways is XLA, which cannot read a variable on another device.
    @functools.wraps(convolve)
    def conv(inputs: Any, kernel: Any, *arguments: Any, **keywords: Any) -> Any:
        inputs, kernel = tf.convert_to_tensor(inputs), tf.convert_to_tensor(kernel)
        return convolve(inputs, kernel, *arguments, **keywords)

    vars(nn).update(conv=conv, _cpu_only=lambda: True)
