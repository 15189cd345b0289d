"""Training with FusedEmbeddingBags goes on from files, an earlier release's too."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.tensorflow.cpu.saved.write_training import BATCH, FOLDER, build, checkpoint, state

pytestmark = pytest.mark.filterwarnings("error:Skipping variable loading")
NAMES = ["model.keras", "model.weights.h5", "checkpoint"]


def save(model, path):
    writers = (model.save, model.save_weights, checkpoint(model).write)
    writers[NAMES.index(path.name)](str(path))


def restore(path, model):
    """Returns the model, and a check that nothing in the file was left over."""
    if path.name == "checkpoint":
        return model, checkpoint(model).read(str(path)).assert_consumed
    if path.name == "model.keras":
        return keras.models.load_model(path), lambda: None
    model.load_weights(path)
    return model, lambda: None


def accumulating():
    return build(keras.optimizers.Adam(0.05, gradient_accumulation_steps=3))


@pytest.mark.parametrize(
    ("name", "in_backward"), [*((name, False) for name in NAMES), ("model.weights.h5", True)]
)
def test_files_of_the_release_open_whole_and_train_on(name, in_backward):
    saved, following = np.load(FOLDER / "saved_and_next_state.npy")
    model, check = restore(FOLDER / name, build(update_in_backward=in_backward))
    check()
    assert model.layers[0].update_in_backward == in_backward
    np.testing.assert_array_equal(state(model), saved)
    model.train_on_batch(*BATCH)
    np.testing.assert_allclose(state(model), following, rtol=1e-5, atol=1e-8)


def test_a_file_keeps_the_choice_of_updating_in_the_backward_pass(tmp_path):
    build(update_in_backward=True).save(tmp_path / "model.keras")
    assert keras.models.load_model(tmp_path / "model.keras").layers[0].update_in_backward


@pytest.mark.parametrize("name", NAMES)
def test_an_unfinished_accumulation_is_saved(name, tmp_path):
    model, (ids, labels) = accumulating(), BATCH
    for _ in range(2):
        model.train_on_batch(ids[:1], labels[:1])
    save(model, tmp_path / name)
    restored, check = restore(tmp_path / name, accumulating())
    for each in (model, restored):
        each.train_on_batch(ids[1:], labels[1:])
    check()
    assert restored.layers[0]._step.numpy() == 1
    np.testing.assert_array_equal(state(restored), state(model))


def test_going_back_to_a_checkpoint_drops_the_rows_gathered_since(tmp_path):
    model, fresh, (ids, labels) = accumulating(), accumulating(), BATCH
    for _ in range(3):
        model.train_on_batch(ids, labels)
    save(model, tmp_path / "checkpoint")
    model.train_on_batch(ids[:1], labels[:1])
    for each in (model, fresh):
        restore(tmp_path / "checkpoint", each)
        for _ in range(3):
            each.train_on_batch(ids[1:], labels[1:])
    np.testing.assert_array_equal(state(model), state(fresh))
    restore(tmp_path / "checkpoint", accumulating())[1]()


def test_an_accumulation_without_its_rows_is_refused():
    model, other = accumulating(), accumulating()
    model.train_on_batch(*BATCH)
    other.optimizer.set_weights([each.numpy() for each in model.optimizer.variables])
    with pytest.raises(tf.errors.InvalidArgumentError, match="unfinished gradient accumulation"):
        other.train_on_batch(*BATCH)
