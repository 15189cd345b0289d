"""Makes TensorFlow's sparse and embedding work faster on the CPU. Importing it switches it on."""

from sparsel_tensorflow import _plugin

_plugin.switch_on()
