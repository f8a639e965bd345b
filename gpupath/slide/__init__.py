"""Tiles of a stained smear: a slide-map, its objects, and a ranked stage list of the cells that are fit for PWS."""

from gpupath.learn.selection import effect_size
from gpupath.slide.acquisition import Plan
from gpupath.slide.analysis import analyze
from gpupath.slide.check import self_check
from gpupath.slide.examples import label_objects
from gpupath.slide.features import FEATURES
from gpupath.slide.objects import detect_objects, measure_objects
from gpupath.slide.reading import companions, read
from gpupath.slide.registration import register_tiles
from gpupath.slide.results import label_region, outlines, reopen, write_positions
from gpupath.slide.scan import plan_scan
from gpupath.slide.selector import Selector, fit
from gpupath.slide.settings import NAME, Facts, Settings, Simulation, Training
from gpupath.slide.simulator import simulate
from gpupath.slide.slidemap import SlideMap
from gpupath.slide.tiles import Tiles
from gpupath.slide.training import evaluate, train
from gpupath.slide.travel import travel_order

UNUSED_IN_TRAINING = ("overview", "crops")

__all__ = [
    "FEATURES",
    "NAME",
    "UNUSED_IN_TRAINING",
    "Facts",
    "Plan",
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
    "reopen",
    "self_check",
    "simulate",
    "train",
    "travel_order",
    "write_positions",
]
