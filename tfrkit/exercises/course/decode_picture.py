"""Decode an image that is not square."""

from tfrkit._util.tensorflow import tf
from tfrkit.exercises import mistakes
from tfrkit.exercises.comparisons import Case, require_results
from tfrkit.exercises.fixtures import photo, sized_record
from tfrkit.exercises.mistakes import KnownMistake
from tfrkit.exercises.trials import Trial


def decode_picture(record: tf.Tensor) -> tf.Tensor:
    number = tf.io.FixedLenFeature([], tf.int64)
    spec = {"image": tf.io.FixedLenFeature([], tf.string), "height": number, "width": number}
    parsed = tf.io.parse_single_example(record, spec)
    values = tf.io.decode_raw(parsed["image"], tf.uint8)
    return tf.reshape(values, [parsed["height"], parsed["width"], 3])


MISTAKES = [
    mistakes.sides_swapped({'"height"], parsed["width"': '"width"], parsed["height"'}),
    mistakes.unparsable_type({"tf.int64": "tf.int32"}),
    KnownMistake(
        "channels left out",
        "the shape in `tf.reshape` leaves out the axis of three channels",
        {", 3]": "]"},
        {'parsed["width"], 3]': "-1]"},
    ),
    KnownMistake(
        "not raw bytes",
        "the bytes are decoded as an image file. They are raw pixels, for `tf.io.decode_raw`",
        {'decode_raw(parsed["image"], tf.uint8)': 'decode_jpeg(parsed["image"])'},
    ),
]


def judge(trial: Trial) -> None:
    cases = []
    for number, (height, width) in enumerate([(48, 64), (60, 36), (40, 40)]):
        image = photo(number, height, width)
        given = f'A record with "height" {height}, "width" {width} and {image.size:,} bytes.'
        cases.append(Case(given, [tf.constant(sized_record(image))], image))
    require_results(trial, cases, "wrong pixels", check_types=True)
