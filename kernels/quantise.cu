// Values to bytes; quantise.py describes the mapping.
#include "common.cuh"

__global__ void quantise(View<const float, 1> values, View<const float, 1> window, View<u8, 1> greys) {
    const int i = global_x();
    if (i >= values.shape[0]) return;
    const float low = window(0), gain = 256.0f / (window(1) > low ? window(1) - low : 1.0f);
    greys(i) = u8(clamp((values(i) - low) * gain, 0.0f, 255.0f));
}
