// A filter along one axis, with a thread for each voxel; blur.py has the definition.
#include "common.cuh"

__device__ __forceinline__ int mirrored(int index, int size) {
    while (index < 0 || index >= size) index = index < 0 ? -1 - index : 2 * size - 1 - index;
    return index;
}

__global__ void blur_axis(View<const float, 3> image, View<const float, 1> taps, int axis, View<float, 3> blurred) {
    const int z = global_z(), y = global_y(), x = global_x(), reach = taps.shape[0] / 2;
    if (y >= image.shape[1] || x >= image.shape[2]) return;
    float total = 0;
    for (int k = -reach; k <= reach; ++k) {
        total += taps(k + reach) * image(axis == 0 ? mirrored(z + k, image.shape[0]) : z,
                                         axis == 1 ? mirrored(y + k, image.shape[1]) : y,
                                         axis == 2 ? mirrored(x + k, image.shape[2]) : x);
    }
    blurred(z, y, x) = total;
}
