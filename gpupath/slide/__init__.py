"""Tiles of a stained smear: a slide-map, its objects, and a ranked stage list of the cells that are fit for PWS."""

from gpupath.learn.selection import effect_size
from gpupath.slide.acquisition import Plan
from gpupath.slide.analysis import analyze
from gpupath.slide.check import self_check
from gpupath.slide.examples import label_objects
from gpupath.slide.exports import EXPORTS
from gpupath.slide.measure.features import FEATURES
from gpupath.slide.objects import detect_objects, measure_objects
from gpupath.slide.reading import companions, read
from gpupath.slide.results import Result, label_region, outlines, reopen, write_positions
from gpupath.slide.scan import plan_scan
from gpupath.slide.select.selector import Selector, fit
from gpupath.slide.select.travel import travel_order
from gpupath.slide.settings import NAME, Choices, Facts, PerSpecimen, Settings, Simulation, Training
from gpupath.slide.simulation.rig import rehearsal, scene
from gpupath.slide.simulation.study import simulate
from gpupath.slide.stitch.registration import register_tiles
from gpupath.slide.stitch.slidemap import SlideMap
from gpupath.slide.stitch.tiles import Tiles
from gpupath.slide.training import evaluate, train

UNUSED_IN_TRAINING = ("overview", "crops")

__all__ = [
    "EXPORTS",
    "FEATURES",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Choices",
    "Facts",
    "PerSpecimen",
    "Plan",
    "Result",
    "Selector",
    "Settings",
    "Simulation",
    "SlideMap",
    "Tiles",
    "Training",
    "analyze",
    "companions",
    "detect_objects",
    "effect_size",
    "evaluate",
    "fit",
    "label_objects",
    "label_region",
    "measure_objects",
    "outlines",
    "plan_scan",
    "read",
    "register_tiles",
    "rehearsal",
    "reopen",
    "scene",
    "self_check",
    "simulate",
    "train",
    "travel_order",
    "write_positions",
]
