"""What `train` takes as a study, in every pipeline."""

import pandas as pd
import pytest

import gpupath


@pytest.mark.parametrize("name", gpupath.PIPELINES)
@pytest.mark.parametrize("study", [None, [], ["a.tif"], pd.DataFrame({"path": ["a.tif"]})])
def test_what_is_no_manifest_is_refused(name, study):
    with pytest.raises(gpupath.Error, match="Give the path of a manifest"):
        getattr(gpupath, name).train(study, "cpu")
