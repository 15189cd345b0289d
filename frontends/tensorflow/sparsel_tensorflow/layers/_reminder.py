"""Tells a program that its tables get gradients, but never reach an optimizer."""

import warnings

# More batches than a program would gather by hand before its first step.
_PATIENCE = 100


class Reminder:
    """It only warns, as a program that trains other variables on purpose looks the same."""

    def __init__(self, layer_name: str) -> None:
        self._name = layer_name
        self._gradients = 0
        self._is_dismissed = False

    def count_gradient(self) -> None:
        self._gradients += 1
        if self._gradients >= _PATIENCE:
            self.remind()

    def dismiss(self) -> None:
        self._is_dismissed = True

    def remind(self) -> None:
        if self._gradients and not self._is_dismissed:
            self.dismiss()
            warnings.warn(
                f"the tables of {self._name} have not learned: gradients went through them, but no "
                "optimizer was given those. Pass the layer's trainable_variables and their "
                "gradients to a Keras optimizer's apply(), or make it with "
                "update_in_backward=True. If they should not learn, set its trainable to False.",
                stacklevel=3,
            )
