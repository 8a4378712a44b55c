"""What the checks conclude from an answer's stages."""

from tfrkit import tf
from tfrkit.exercises import stage_facts

Dataset = tf.data.Dataset


def test_a_shuffle_of_records_counts_although_they_are_zipped_with_batches_of_seeds():
    seeded = Dataset.zip(Dataset.random(0).batch(2), Dataset.range(50))
    assert stage_facts.shuffle_buffer(seeded.shuffle(50)).holds == 50
    assert stage_facts.shuffle_buffer(Dataset.range(50).batch(5).shuffle(50)).holds == 0
