// Between an image and its bins, with a thread for each voxel of the output; bins.py has the definitions.
#include "common.cuh"

// Large bins make few threads, so each starts several loads before it adds them up in the twin's order.
constexpr int IN_FLIGHT = 16;

template <typename T>
__global__ void mean_bins(View<const T, 4> image, View<const float, 1> limits, int dz, int dy, int dx,
                          View<float, 4> means) {
    const float low = limits(0), span = limits(1);
    const int z = global_z(), y = global_y(), x = global_x();
    if (y >= means.shape[1] || x >= means.shape[2]) return;
    for (int channel = 0; channel < means.shape[3]; ++channel) {
        float total = 0;
        for (int k = 0; k < dx; ++k) {
            float column = 0;
            for (int left = dz * dy, plane = 0, row = 0; left > 0; left -= IN_FLIGHT) {
                T values[IN_FLIGHT];
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; ++i) {
                    if (i >= left) break;
                    values[i] = image(z * dz + plane, y * dy + row, x * dx + k, channel);
                    if (++row == dy) row = 0, ++plane;
                }
#pragma unroll
                for (int i = 0; i < IN_FLIGHT; ++i) {
                    if (i >= left) break;
                    column += (values[i] - low) / span;
                }
            }
            total += column;
        }
        means(z, y, x, channel) = total / float(dz * dy * dx);
    }
}

template __global__ void mean_bins(View<const u8, 4>, View<const float, 1>, int, int, int, View<float, 4>);
template __global__ void mean_bins(View<const u16, 4>, View<const float, 1>, int, int, int, View<float, 4>);
template __global__ void mean_bins(View<const float, 4>, View<const float, 1>, int, int, int, View<float, 4>);

__global__ void repeat_bins(View<const int, 3> small, int dz, int dy, int dx, View<int, 3> large) {
    const int z = global_z(), y = global_y(), x = global_x();
    if (y >= large.shape[1] || x >= large.shape[2]) return;
    const int* count = small.shape;
    large(z, y, x) = small(min(z / dz, count[0] - 1), min(y / dy, count[1] - 1), min(x / dx, count[2] - 1));
}
