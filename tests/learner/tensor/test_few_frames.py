import numpy as np

from streamcl import Classifier


def test_an_image_network_that_is_shown_classes_in_turn_does_not_answer_with_the_last():
    random = np.random.default_rng(0)
    scene, marks = random.normal(size=(12, 12)), np.eye(12)[::2, :, None] * np.ones(12)

    def frames(labels):
        return scene + 3 * marks[labels] + 0.5 * random.normal(size=(len(labels), 12, 12))

    model, shown = Classifier(network="conv", input_shape=(12, 12)), np.repeat(np.arange(6), 8)
    model.learn_many(frames(shown), shown)
    assert np.mean(model.predict_many(frames(shown)) == shown) > 0.8
