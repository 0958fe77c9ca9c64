"""What the question parser tells apart."""

from enum import IntEnum


class Kind(IntEnum):
    COUNT = 0  # How many dogs are there?
    EXISTS = 1  # Is there a cup or a bowl?
    SIDE = 2  # Is the cup to the left of the bowl?
    EITHER_OR = 3  # Is the car red, blue or green?
    ATTRIBUTE = 4  # What color is the car? The answer describes the subject.
    OBJECT = 5  # What is the man holding? The answer is itself a visible thing.
    SCENE = 6  # What room is this?
    UNRELATED = 7  # What is the capital of France?


class Scope(IntEnum):
    """Whether finding the targets settles a question that counts them or asks if they exist."""

    PLAIN = 0  # How many dogs are in the picture?
    RESTRICTED = 1  # How many dogs are asleep? Is there a red car?
    NOT_A_THING = 2  # How many years old is he? Is there any danger?


class Side(IntEnum):
    """What a question about sides asks: the first four are answered yes or no, the last two with a side."""

    LEFT = 0
    RIGHT = 1
    TOP = 2
    BOTTOM = 3
    LEFT_OR_RIGHT = 4
    TOP_OR_BOTTOM = 5


class Role(IntEnum):
    NONE = 0
    SUBJECT = 1  # the premise that the question is about
    REFERENCE = 2  # the premise that the subject is to the left or right of
    PREMISE = 3  # any other thing that is taken for granted
    TARGET = 4  # a thing that is asked for
    MODIFIER = 5  # an adjective before any of those


class Alternative(IntEnum):
    """Apart from the roles, since "the cat" of "Which is bigger, the cat or the dog?" is a premise as well."""

    OUTSIDE = 0
    FIRST_WORD = 1
    LATER_WORD = 2
