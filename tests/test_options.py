from typing import Annotated, Literal

import pytest
from pydantic import PositiveFloat

import gpupath
from gpupath.options import NUMBERS, Options


class Example(Options):
    spacing_um: Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None, NUMBERS] = None
    diameter_um: PositiveFloat = 9.0
    polarity: Literal["dark", "bright"] | None = None


def test_a_choice_in_any_letter_case():
    assert Example.parse({"polarity": "Bright "}).polarity == "bright"


@pytest.mark.parametrize("text", ["1 0.4 0.4", "1,0.4,0.4", "(1, 0.4, 0.4)", "1 x 0,4 x 0,4", "1;0,4;0,4"])
def test_numbers_as_people_type_them(text):
    assert Example.parse({"spacing_um": text}).spacing_um == (1, 0.4, 0.4)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"diamter_um": 3}, "no option 'diamter_um'. Did you mean 'diameter_um'"),
        ({"diameter_um": -1}, "diameter_um is -1: input should be greater than 0"),
        ({"diameter_um": float("nan")}, "diameter_um is nan"),
        ({"spacing_um": "1,0,4,0,4"}, "spacing_um is"),
        ({"spacing_um": (1, 2)}, "spacing_um lacks a value"),
    ],
)
def test_a_bad_option_is_named(values, message):
    with pytest.raises(gpupath.Error, match=message):
        Example.parse(values)
