// The mean and the histogram within each object; intensities.py has the layout. A warp takes one object, and a lane
// every 32nd of its runs.
#include "common.cuh"

constexpr int LEVELS = 32;

template <typename T>
__global__ void object_intensities(View<const T, 2> image, View<const i64, 1> edges, View<const i64, 1> runs,
                                   View<const i64, 1> firsts, View<const float, 1> step, View<double, 2> table) {
    __shared__ double sums[LEVELS];
    __shared__ int counts[LEVELS];
    const int k = blockIdx.x, lane = threadIdx.x, width = image.shape[1];
    const int end = k + 1 < firsts.shape[0] ? firsts(k + 1) : runs.shape[0];
    const auto each_value = [&](auto take) {
        for (int i = firsts(k) + lane; i < end; i += LEVELS) {
            const i64 edge = edges(runs(i));
            const int row = edge / (width + 1), x = edge % (width + 1), length = edges(runs(i) + 1) - edge;
            for (int n = 0; n < length; ++n) take(image(row, x + n));
        }
    };
    double own = 0, total = 0;
    i64 count = 0;
    each_value([&](T value) { own += value, ++count; });
    sums[lane] = own, counts[lane] = 0;
    count = warp_sum(count);
    __syncthreads();

    for (int other = 0; other < LEVELS; ++other) total += sums[other];
    const float mean = total / count, gain = 1 / step(0);
    each_value([&](T value) {
        const float level = (value - mean) * gain + (LEVELS / 2 + 0.5f);
        atomicAdd(&counts[level > 0 ? int(fminf(level, LEVELS - 1)) : 0], 1);
    });
    __syncthreads();
    table(k, lane) = counts[lane];
    if (lane == 0) table(k, LEVELS) = total / count;
}

typedef View<const i64, 1> Indices;
template __global__ void object_intensities(View<const u8, 2>, Indices, Indices, Indices, View<const float, 1>,
                                            View<double, 2>);
template __global__ void object_intensities(View<const u16, 2>, Indices, Indices, Indices, View<const float, 1>,
                                            View<double, 2>);
template __global__ void object_intensities(View<const float, 2>, Indices, Indices, Indices, View<const float, 1>,
                                            View<double, 2>);
