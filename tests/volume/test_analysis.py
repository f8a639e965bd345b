from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tifffile
from scipy import ndimage

import gpupath
from gpupath import Error, report, volume
from gpupath.device import CPU, DeviceError, to_host
from gpupath.io.annotations import write_label_image
from gpupath.io.images.stacks import write_stack
from gpupath.pipeline.quality import saturated_share
from gpupath.volume.simulation.tissue import SPACING_UM
from gpupath.volume.specimen import Specimen

SPACING = (1.25, 0.8, 0.8)


@pytest.fixture(scope="module")
def tissue():
    return volume.simulate_stack(7, (32, 80, 96), spacing_um=SPACING)


@pytest.fixture(scope="module")
def result(tissue):
    return analyze(tissue.image)


def analyze(image, device="cpu", **options):
    return volume.analyze(
        image, device=device, **{"spacing_um": SPACING, "diameter_um": 9, "polarity": "dark", **options}
    )


def test_without_a_model_everything_is_measured_and_no_class_is_given(tissue, result):
    assert result.verdict == gpupath.Verdict()
    assert len(result.objects) == pytest.approx(tissue.nuclei.max(), rel=0.15)
    assert len(result.features) == 32 and np.isfinite(list(result.features.values())).all()
    assert {name: array.shape for name, array in result.arrays.items()} == dict.fromkeys(
        ["image", "supervoxels", "nuclei"], tissue.image.shape
    )


def test_a_path_a_stack_and_an_array_give_one_result_which_survives_saving(tissue, result, tmp_path):
    path = tmp_path / "stack.ome.tif"
    write_stack(path, tissue.image, SPACING, bit_depth=12, simulated=True)
    analyze(path).save(tmp_path / "result.h5")
    for other in (gpupath.load(tmp_path / "result.h5"), analyze(volume.read(path))):
        pd.testing.assert_frame_equal(other.objects, result.objects)
        assert other.provenance["checksum"] == result.provenance["checksum"] is not None
        assert other.provenance["simulated"] and other.facts["bit_depth"] == 12


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a * 16,
        lambda a: a.astype(np.float32),
        lambda a: a.astype(np.int16) - 2048,
        lambda a: a.astype(">u2"),
        lambda a: np.pad(a, 1)[1:-1, 1:-1, 1:-1],
    ],
    ids=["shifted", "float", "signed", "big-endian", "view"],
)
def test_type_scale_and_layout_change_nothing(tissue, result, form):
    other = analyze(form(tissue.image))
    assert other.verdict == result.verdict and other.features == result.features


@pytest.mark.parametrize(
    ("top", "dtype", "bit_depth", "saturated"),
    [
        (4095, "u2", 12, True),
        (4095, "u2", None, True),
        (4095, "u2", 16, False),
        (4094, "u2", 12, False),
        (65520, "u2", 12, True),
        (65520, "u2", None, True),
        (4096, "u2", None, False),
        (4095, "f4", None, True),
        (1, "f4", None, True),
        (2047, "i2", 12, True),
        (127, "i1", None, True),
        (200, "u1", None, False),
    ],
)
def test_saturation_is_judged_against_the_sensor(top, dtype, bit_depth, saturated):
    assert saturated_share(np.array([0, 0, 0, top], dtype), bit_depth) == 0.25 * saturated


def test_a_saturated_stack_is_indeterminate(tissue):
    verdict = analyze((tissue.image * 80).clip(max=4095)).verdict
    assert verdict.label == "indeterminate" and verdict.reasons[0].startswith("saturated")


@pytest.mark.parametrize("photons", [0, 40])
def test_an_empty_stack_is_indeterminate(rng, photons):
    found = analyze(rng.poisson(photons, (16, 48, 48)).astype(np.uint16))
    assert found.objects.empty and found.verdict.reasons == ("empty: no nuclei were found",)


def test_a_nucleus_poor_stack_is_indeterminate(tissue):
    verdict = analyze(tissue.image[:, :40, :40]).verdict
    assert verdict.label == "indeterminate" and verdict.reasons[0].startswith("too few nuclei")


def test_a_stack_that_is_thinner_than_its_nuclei_is_told_so(tissue):
    assert "take a deeper stack" in analyze(tissue.image[14:17], min_nuclei=3).verdict.reasons[0]


def test_a_correction_does_not_clear_wrong_settings(tissue):
    wrong = analyze(tissue.image, diameter_um=20, min_nuclei=2)
    assert wrong.verdict.reasons[0].startswith("wrong settings")
    assert volume.revise(wrong, wrong.nuclei, device="cpu").verdict.reasons[0] == wrong.verdict.reasons[0]
    assert not volume.revise(wrong, tissue.nuclei, device="cpu").verdict.reasons


def test_nuclei_in_one_plane_are_indeterminate():
    labels = np.zeros((6, 40, 40), np.int32)
    labels[2:4, 2:38, 2:38] = np.kron(np.arange(1, 17).reshape(4, 4), np.pad(np.ones((3, 3), int), 3))
    assert analyze(labels * 0.0, nuclei=labels).verdict.reasons[0].startswith("no arrangement")


def test_an_incomplete_recording_stays_indeterminate_after_revision(tissue):
    first = analyze(Specimen(tissue.image, SPACING, rejections=("incomplete: 32 of 40 planes",)), nuclei=tissue.nuclei)
    assert (
        first.verdict.reasons == volume.revise(first, tissue.nuclei).verdict.reasons == ("incomplete: 32 of 40 planes",)
    )


def test_given_nuclei_are_measured_as_they_are(tissue, tmp_path):
    labels = tissue.nuclei * 3001
    write_label_image(tmp_path / "nuclei.tif", labels, SPACING)
    for given in (labels, tmp_path / "nuclei.tif"):
        pd.testing.assert_frame_equal(
            analyze(tissue.image, nuclei=given).objects, volume.measure_nuclei(labels, SPACING, {"": tissue.image})
        )


def test_revising_keeps_the_stack_and_changes_the_nuclei(result, tmp_path):
    result.save(tmp_path / "result.h5")
    corrected = np.where(result.arrays["nuclei"] == 2, 0, result.arrays["nuclei"])
    revised = volume.revise(gpupath.load(tmp_path / "result.h5"), corrected, device="cpu")
    assert set(result.objects["id"]) - set(revised.objects["id"]) == {2}
    assert revised.provenance["checksum"] == result.provenance["checksum"] and revised.facts["nuclei"] == "given"
    np.testing.assert_array_equal(revised.arrays["supervoxels"], result.arrays["supervoxels"])


def test_a_single_plane_has_the_28_statistics(tissue):
    found = analyze(tissue.image[16], spacing_um=SPACING[1:], min_nuclei=2)
    assert len(found.features) == 28 and "area_um2" in found.objects and len(found.objects) > 2


def test_colour_is_analysed_like_its_grey(tissue, result):
    found = analyze(np.stack([tissue.image] * 3, axis=-1))
    assert len(found.objects) == pytest.approx(len(result.objects), abs=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"spacing_um": None}, "no voxel size"),
        ({"spacing_um": (1, 1)}, "three positive numbers"),
        ({"spacing_um": (1, 0, 1)}, "spacing_um"),
        ({"channel": 1}, "chooses from a file"),
        ({"nuclei": np.zeros((2, 2, 2), int)}, r"shape \(2, 2, 2\)"),
        ({"diametre_um": 9}, "diameter_um"),
        ({"image": np.zeros((2, 3, 4, 5))}, r"\(2, 3, 4, 5\)"),
        ({"image": [1, 2]}, r"shape \(2,\)"),
        ({"image": [[1, 2], [3]]}, "do not make one array"),
        ({"image": {}}, "is a dict"),
        ({"image": np.zeros((40, 50, 3))}, "colour plane"),
        ({"image": np.full((4, 5, 6), np.nan)}, "120 NaN"),
        ({"image": np.full((4, 5, 6), np.nan), "nuclei": np.zeros((4, 5, 6), int)}, "120 NaN"),
    ],
)
def test_bad_input_is_refused_with_its_cause(change, message):
    with pytest.raises(Error, match=message):
        analyze(**{"image": np.zeros((4, 5, 6)), **change})


def test_a_stack_that_cannot_fit_is_refused_before_any_allocation():
    with pytest.raises(DeviceError, match="needs 24,000,000,000,000 bytes"):
        analyze(np.broadcast_to(np.uint8(0), (10_000,) * 3))


def test_another_pipelines_result_cannot_be_revised(result):
    with pytest.raises(Error, match="slide result"):
        volume.revise(replace(result, pipeline="slide"), result.arrays["nuclei"])


def test_the_gpu_passes_the_self_check(gpu):
    expected = volume.self_check(CPU)
    assert expected["nuclei"].max() > 5
    for step, output in volume.self_check(gpu).items():
        assert (output == expected[step]).mean() > 0.999, step


def test_pixels_cross_to_the_gpu_once_and_never_return(stand_in):
    image = volume.simulate_stack(7, (28, 128, 128)).image
    found = analyze(image, "cuda", spacing_um=SPACING_UM)
    traffic = replace(stand_in.traffic)
    assert image.nbytes <= traffic.uploaded < 1.05 * image.nbytes
    assert traffic.downloaded < image.size / 2  # tables of candidates and nuclei: less than any image would be
    assert traffic.waits <= 9

    expected = analyze(image, spacing_um=SPACING_UM)
    assert (to_host(found.arrays["nuclei"]) == expected.arrays["nuclei"]).mean() > 0.999
    np.testing.assert_allclose(found.objects["volume_um3"], expected.objects["volume_um3"], rtol=0.01)


def test_an_image_and_nuclei_on_the_gpu_stay_there(stand_in, tissue, tmp_path):
    image, labels = stand_in.upload(tissue.image), stand_in.upload(tissue.nuclei)
    before = stand_in.traffic.uploaded
    found = analyze(image, "cuda", nuclei=labels)
    assert (
        stand_in.traffic.uploaded - before < 1_000
        and stand_in.traffic.downloaded < 1000 * len(found.objects) + tissue.image.nbytes / 20
    )
    assert found.features == analyze(tissue.image, nuclei=tissue.nuclei).features
    report.write(found, tmp_path / "page.html")
    assert stand_in.traffic.downloaded < tissue.image.nbytes  # the report fetches a few planes


def test_lists_are_analysed_as_their_arrays(tissue):
    image, nuclei = tissue.image[:8], tissue.nuclei[:8]
    listed = analyze(image.tolist(), nuclei=nuclei.tolist())
    pd.testing.assert_frame_equal(listed.objects, analyze(image, nuclei=nuclei).objects)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "i8"])
def test_each_nucleus_has_its_intensity_and_entropy(gpu, rng, dtype):
    labels, image = np.kron(np.array([[[7, 0], [2, 900]]]), np.ones((3, 20, 21), int)), rng.poisson(40, (3, 40, 42))
    image[labels == 2], image[labels == 7] = 9, np.resize([10, 30], 1260)
    table = volume.measure_nuclei(labels, SPACING, {"": image.astype(dtype), "twice": 2 * image})
    np.testing.assert_allclose(table["intensity"], ndimage.mean(image, labels, [2, 7, 900]))
    np.testing.assert_allclose(table["entropy"][:2], [0, 1])
    np.testing.assert_allclose(table[["intensity_twice", "entropy_twice"]], table[["intensity", "entropy"]] * [2, 1])
    there = volume.measure_nuclei(gpu.upload(labels), SPACING, {"": image.astype(dtype), "twice": 2 * image})
    pd.testing.assert_frame_equal(there, table)


def test_other_channels_are_measured_on_request_and_enter_no_statistic(tissue, result, tmp_path):
    channels, metadata = (
        np.stack([tissue.image, 3 * tissue.image]),
        {"axes": "CZYX", "Channel": {"Name": ["CARS", "SHG"]}},
    )
    tifffile.imwrite(tmp_path / "two.ome.tif", channels, metadata=metadata)
    found = analyze(tmp_path / "two.ome.tif", channel="CARS", measure_channels=["SHG", 0])
    np.testing.assert_allclose(found.objects["intensity_SHG"], 3 * found.objects["intensity_0"])
    assert found.features == result.features
    with pytest.raises(Error, match="measure_channels chooses from a file"):
        analyze(tissue.image, measure_channels=[1])


def test_a_segmenter_takes_the_place_of_finding_nuclei(tissue):
    found = analyze(tissue.image, segmenter=lambda image, spacing_um: tissue.nuclei * (spacing_um == SPACING))
    assert found.features == analyze(tissue.image, nuclei=tissue.nuclei).features
    assert found.settings["segmenter"].endswith("<lambda>") and found.supervoxels is None
    plane = analyze(tissue.image[9], settings=volume.Settings(segmenter=lambda image, _: tissue.nuclei[9] + 0 * image))
    np.testing.assert_array_equal(plane.nuclei[0], tissue.nuclei[9])


@pytest.mark.parametrize(
    ("segmenter", "message"),
    [
        ("cellpose", "module:name"),
        ("no_such_module:find", "cannot be imported"),
        (lambda image, spacing_um: 1 / 0, "failed: ZeroDivisionError"),
        (lambda image, spacing_um: image[1:], "the stack's shape"),
    ],
)
def test_a_faulty_segmenter_is_named(tissue, segmenter, message):
    with pytest.raises(Error, match=message):
        analyze(tissue.image, segmenter=segmenter)


def test_a_result_offers_its_counted_nuclei_and_its_middle_plane(tissue, result):
    assert result.measurements["volume_um3"].mean() == pytest.approx(result.features["volume_um3_mean"])
    assert len(result.measurements) < len(result.objects) and not {"id", "x_um"} & set(result.measurements)
    np.testing.assert_array_equal(result.preview(), tissue.image[16])
    plane = analyze(tissue.image[9], nuclei=tissue.nuclei[9])
    assert "area_um2" in plane.measurements and plane.preview().shape == (80, 96)
    assert analyze(tissue.image, nuclei=0 * tissue.nuclei).measurements.empty


def test_droplets_do_not_pass_for_nuclei_under_the_wrong_polarity():
    image, _, spacing_um = volume.simulate_stack(977, (36, 112, 112), spacing_um=(1, 0.6, 0.6))
    (reason,) = volume.analyze(image, None, "cpu", spacing_um=spacing_um, polarity="bright").verdict.reasons
    assert reason.startswith("wrong settings") and reason.endswith("polarity=dark")
    assert not volume.analyze(image, None, "cpu", spacing_um=spacing_um, polarity="dark").verdict.reasons
